/* Widths, extensions, constants and floating point, all under pressure. */
#include "pressure.h"

#if defined(__SIZEOF_INT128__)
typedef unsigned __int128 widest;
#else
typedef unsigned long long widest;
#endif

#define ARITHMETIC(name, type)                                                                     \
  type name(volatile type *many, type a, type b, int rounds) {                                     \
    EACH(LOAD)                                                                                     \
    while (rounds--) {                                                                             \
      a = a * live1 + live2 / b + 3;                                                               \
      opaque();                                                                                    \
      b = live3 < a ? live4 - b : live5 == 0 ? (type)1234.5 : 0;                                   \
      live6 += a;                                                                                  \
    }                                                                                              \
    EACH(STORE)                                                                                    \
    return a - b;                                                                                  \
  }
ARITHMETIC(bytes, unsigned char)
ARITHMETIC(shorts, short)
ARITHMETIC(longs, long long)
ARITHMETIC(widests, widest)
ARITHMETIC(floats, float)
ARITHMETIC(doubles, double)
ARITHMETIC(long_doubles, long double)
#if defined(__FLT16_MAX__)
ARITHMETIC(halves, _Float16)
#endif

#define EXTEND(i) wide[i] = i % 3 == 0 ? live##i : i % 3 == 1 ? (unsigned char)live##i : (int)live##i;
void extensions(volatile unsigned *many, volatile unsigned long long *wide) {
  EACH(LOAD)
  opaque();
  EACH(EXTEND)
}

unsigned long long zero_extended(volatile unsigned *many, unsigned a, unsigned b, const char *table) {
  EACH(LOAD)
  opaque();
  if (live0)
    a = (unsigned char)(b >> 8) + b % live1;
  EACH(STORE)
  return table[a] + (unsigned long long)b * table[live2];
}

long double conversions(volatile double *many, long double x, float y, long z) {
  EACH(LOAD)
  x = x * y + z;
  opaque();
  EACH(STORE)
  return x + (float)x + (unsigned long)live3;
}

int atomics(volatile int *many, int *word, unsigned char *byte, widest *pair, widest old) {
  EACH(LOAD)
  int expected = live0;
  int done = __atomic_compare_exchange_n(word, &expected, live1, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  done += __atomic_fetch_nand(byte, live2, __ATOMIC_ACQ_REL) + __atomic_fetch_max(word, live3, __ATOMIC_RELAXED);
  done += __atomic_compare_exchange_n(pair, &old, old + live4, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  done += __atomic_exchange_n(pair, old, __ATOMIC_SEQ_CST);
  EACH(STORE)
  return done + expected;
}

#if defined(__arm__) || defined(__riscv)
extern volatile int events[34];
__attribute__((interrupt)) void handler(void) {
  volatile int *many = events;
  EACH(LOAD)
  EACH(STORE)
}
#endif

#if !defined(__powerpc__)
__attribute__((naked)) void naked(void) { __asm__("nop"); }
#endif
