// regcert 0.1.0 made the files here, which are never regenerated:
//   regcert compile --certificates . clang-22 --target=ARCH-linux-gnu -O1 -c source.c -o ARCH.o
int first, second;

__attribute__((noinline)) static int square(int x) { return x * x; }

int count_steps(unsigned x) {
  int count = 0;
  for (; x > 1; count++)
    x = x & 1 ? 3 * x + 1 : x / 2;
  return count;
}

int call_static(int x) { return square(x) + 1; }
int subtract(void) { return first - second; }
