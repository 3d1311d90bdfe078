/* Values that cross `__builtin_setjmp`, and more that are live when the program jumps back. */
void *buffer[5];
volatile long input[4] = {1, 2, 3, 4};
__attribute__((noinline)) void jump(void **target) { __builtin_longjmp(target, 1); }
__attribute__((noinline)) long add_inputs(long base) {
  long first = input[0], second = input[1];
  if (__builtin_setjmp(buffer))
    return base + first + second;
  input[2] = first * second;
  jump(buffer);
  return -1;
}
int main(void) { return add_inputs(input[3]) != 7; }
