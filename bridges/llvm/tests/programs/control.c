/* Ways out of a block, and instructions that constrain their registers. */
#include "pressure.h"
#include <stdarg.h>

extern int setjmp(void *) __attribute__((returns_twice));
extern long sink(long, ...);
extern void fill(void *);
extern void *environment;
extern _Thread_local long per_thread;

long returns_twice(volatile long *many, long kept) {
  EACH(LOAD)
  if (setjmp(environment))
    return kept + live3;
  opaque();
  EACH(STORE)
  return sink(kept);
}

long asm_goto(volatile long *many, long x) {
  EACH(LOAD)
  for (long y = 0; x > 0; x--) {
    __asm__ goto("" : "=r"(y) : "r"(x) : "memory" : skip, out);
    live1 += y;
  skip:
    live2 ^= y;
  }
  opaque();
out:
  EACH(STORE)
  return x;
}

long inline_asm(volatile long *many, long a, long b) {
  EACH(LOAD)
  long early, tied = a;
  int narrow;
  __asm__ volatile("" : "=&r"(early), "+r"(tied), "=r"(narrow) : "r"(b), "m"(*many), "i"(7) : "cc");
#if defined(__x86_64__)
  __asm__ volatile("" : "=a"(a), "=d"(b) : "c"(tied) : "rbx", "r12", "xmm3", "xmm17", "st", "dirflag");
  _Bool carry;
  __asm__("add %2, %0" : "+r"(a), "=@ccc"(carry) : "rm"(b));
  a += carry;
#elif defined(__aarch64__)
  __asm__ volatile("" : "+r"(a) : : "x19", "x20", "v8", "x30");
#elif defined(__riscv)
  __asm__ volatile("" : "+r"(a) : : "s2", "t0", "ra");
#elif defined(__arm__)
  __asm__ volatile("" : "+r"(a) : : "r4", "r12", "lr");
#endif
  EACH(STORE)
  return early + tied + (unsigned)narrow + a + b;
}

long computed_goto(volatile long *many, const unsigned char *code) {
  static const void *const handlers[] = {&&add, &&call, &&stop};
  EACH(LOAD)
  goto *handlers[*code++];
add:
  live0 += live9;
  goto *handlers[*code++];
call:
  live4 = sink(live0, live33);
  goto *handlers[*code++];
stop:
  EACH(STORE)
  return live0;
}

long jump_table(volatile long *many, int choice) {
  EACH(LOAD)
  switch (choice) {
  case 0: live1 = sink(live2); break;
  case 1: live3 *= live4; /* fall through */
  case 2: live5 -= live6; break;
  case 3: opaque(); break;
  case 4: return live7;
  case 6: live8 = 0; break;
  }
  EACH(STORE)
  return choice;
}

double varargs(int count, ...) {
  va_list rest;
  va_start(rest, count);
  double sum = 0;
  while (count--)
    sum += va_arg(rest, double) * sink(va_arg(rest, long), sum, 1, 2, 3, 4, 5, 6, 7, 8, 9);
  va_end(rest);
  return sum;
}

void moving_stack(volatile long *many, int size) {
  EACH(LOAD)
  for (int round = 0; round < size; round++) {
    _Alignas(64) char aligned[64];
    char sized[size + round];
    fill(sized);
    fill(aligned);
    per_thread += live5;
  }
  EACH(STORE)
}

long tail_call(volatile long *many, long (*next)(long)) {
  EACH(LOAD)
  opaque();
  EACH(STORE)
  return next(live0);
}
