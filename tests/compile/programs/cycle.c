// The loop's variables rotate, and its exits are critical edges.
#include <stdio.h>

__attribute__((noinline)) long rotate(long a, long b, long c, int turns) {
  while (turns-- > 0) {
    long first = a;
    a = b * 3;
    b = c;
    c = first;
    if (a > 1000)
      break;
  }
  return a * 1000000 + b * 1000 + c;
}

int main(void) {
  for (int turns = 0; turns < 30; turns += 3)
    printf("%ld\n", rotate(1, 2, 3, turns));
}
