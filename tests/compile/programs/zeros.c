// The first zero is the count of vector arguments: `$eax = MOV32r0 implicit-def $al`. The others
// are recomputed from it, into other registers, while a result is in rax.
#include <stdio.h>

int main(int count, char **arguments) {
  int written = printf("%d\n", count), total = 0;
  for (int i = 0; i < written; i++)
    total += printf("%d %d\n", i, total);
  printf("%d\n", total);
}
