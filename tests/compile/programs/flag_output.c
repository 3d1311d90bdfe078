// The flag output becomes a SETCC after the `asm goto`, in the same LLVM block. Its result takes the
// register of a value that is live only into the label.
int printf(const char *, ...);
volatile unsigned long input[14] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13)
#define LOAD(n) unsigned long v##n = input[n];
#define STORE(n) input[n] = v##n * 3;

__attribute__((noinline)) int branch(unsigned long selector) {
  EACH(LOAD)
  _Bool is_negative;
  __asm__ goto("test %1, %1; jz %l2" : "=@ccs"(is_negative) : "r"(selector) : : zero);
  return is_negative;
zero:
  EACH(STORE)
  return 2;
}

int main(void) {
  for (long selector = -1; selector < 2; selector++)
    printf("%d\n", branch(selector));
  for (int index = 0; index < 14; index++)
    printf("%lu\n", input[index]);
}
