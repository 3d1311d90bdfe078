// Constructs that constrain an allocator, each with more values live across it than fit.
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#define OPAQUE __attribute__((noinline))
#define EACH(step) \
  step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9) step(10) step(11) \
  step(12) step(13) step(14) step(15)
#define LOAD(n) unsigned long v##n = source + n;
#define MIX(n) sum = sum * 31 + v##n;

static volatile unsigned long source = 7;

#if defined(__x86_64__)
#define JUMP_IF_ODD "mov %1, %0; test $1, %1; jnz %l2"
#elif defined(__aarch64__)
#define JUMP_IF_ODD "mov %0, %1; tbnz %1, 0, %l2"
#else
#define JUMP_IF_ODD "andi %0, %1, 1; bnez %0, %l2"
#endif

OPAQUE unsigned long asm_goto(unsigned long input) {
  unsigned long sum;
  EACH(LOAD)
  asm goto(JUMP_IF_ODD : "=&r"(sum) : "r"(input) : "cc" : odd);
  sum += 100;
odd:
  EACH(MIX)
  return sum;
}

OPAQUE unsigned long computed_goto(const unsigned char *code) {
  static void *const steps[] = {&&stop, &&add, &&swap, &&call};
  unsigned long sum = 0;
  EACH(LOAD)
  goto *steps[*code++];
add:
  v0 += v1 + v15;
  goto *steps[*code++];
swap:
  sum = v0, v0 = v1, v1 = sum;
  goto *steps[*code++];
call:
  v2 += asm_goto(v0);
  goto *steps[*code++];
stop:
  EACH(MIX)
  return sum;
}

static jmp_buf landing;
OPAQUE static void leap(void) { longjmp(landing, 1); }

OPAQUE unsigned long returns_twice(void) {
  unsigned long sum = 0;
  EACH(LOAD)
  if (!setjmp(landing)) {
    EACH(LOAD)
    source = asm_goto(1) % 100;
    EACH(MIX)
    source = sum % 100;
    leap();
  }
  sum = 1;
  EACH(MIX)
  return sum;
}

OPAQUE long double varargs(int count, ...) {
  va_list args;
  va_start(args, count);
  long double product = 1, last;
  for (int i = 0; i < count; i++) {
    last = va_arg(args, double);
    product = product * last + asm_goto(va_arg(args, int)) % 8;
  }
  va_end(args);
  return count ? product - last : 0;
}

typedef int Lanes __attribute__((vector_size(16)));

OPAQUE int narrow_and_wide(unsigned char byte, unsigned short half, unsigned word) {
  static atomic_uint counter;
  Lanes lanes = {byte, half, (int)word, (int)source};
  unsigned expected = atomic_fetch_add(&counter, byte) + byte;
  lanes = lanes * lanes + (int)(asm_goto(half) % 16);
  atomic_compare_exchange_strong(&counter, &expected, (word >> (byte & 7)) / (half | 1));
  return (lanes[0] ^ lanes[1] ^ lanes[2] ^ lanes[3]) + counter + byte / 3 + (half >> 8);
}

int main(void) {
  printf("%lu %lu\n", asm_goto(2), asm_goto(3));
  printf("%lu\n", computed_goto((const unsigned char *)"\1\2\3\1\1\3\2"));
  printf("%lu\n", returns_twice());
  printf("%.3Lf\n", varargs(3, 1.5, 1, 2.25, 2, 4.0, 3));
  printf("%d\n", narrow_and_wide(200, 4000, 30000));
}
