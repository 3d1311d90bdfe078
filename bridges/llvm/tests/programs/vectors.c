/* Vectors under pressure: folded and commuted operands, tuples, and scalable registers. */
#include "pressure.h"

#define VECTORS(name, element, bytes)                                                              \
  typedef element name##_vector __attribute__((vector_size(bytes)));                               \
  void name(volatile name##_vector *many, name##_vector *out, int rounds) {                        \
    EACH(LOAD)                                                                                     \
    name##_vector sum = {0}, other = {0};                                                          \
    while (rounds--) {                                                                             \
      name##_vector x = *out;                                                                      \
      sum = live1 * x + sum * live2 + (element)3;                                                  \
      other = live3 + other * x - live4 * live5;                                                   \
      sum += (name##_vector)(live6 < x) + (name##_vector)(x <= live7) + (name##_vector)(x > 0);    \
      other[0] = live8[0];                                                                         \
      sum[1] = live9[1] + live10[0];                                                               \
      *out++ = sum + live11 * x;                                                                   \
    }                                                                                              \
    opaque();                                                                                      \
    *out = sum + other;                                                                            \
    EACH(STORE)                                                                                    \
  }
VECTORS(floats, float, 16)
VECTORS(narrow_floats, float, 8)
VECTORS(doubles, double, 32)
VECTORS(wide_ints, int, 64)
VECTORS(bytes, char, 16)

void interleaved(float *restrict out, const float *restrict in, const short *restrict scale, int count) {
  for (int i = 0; i < count; i++)
    for (int j = 0; j < 3; j++)
      out[3 * i + j] = in[4 * i + j] * scale[i] + (in[4 * i + 3] > 0 ? in[4 * i + 3] : j);
}

#define LOAD_WITH(i) __auto_type live##i = READ(many + 64 * i);
#define STORE_WITH(i) WRITE(many + 64 * i, CHANGE(live##i));
#define SPILLED(name)                                                                              \
  void name(float *many, unsigned long length) {                                                   \
    EACH(LOAD_WITH)                                                                                \
    if (length > 3)                                                                                \
      opaque();                                                                                    \
    EACH(STORE_WITH)                                                                               \
  }

#if defined(__aarch64__) || defined(__ARM_NEON)
#include <arm_neon.h>
#define READ vld2_f32
#define WRITE vst2_f32
#define CHANGE(x) ((float32x2x2_t){{x.val[1], x.val[0] + x.val[1]}})
SPILLED(pairs)
#endif

#if defined(__aarch64__)
#undef READ
#undef WRITE
#undef CHANGE
#define READ vld3q_f32
#define WRITE vst3q_f32
#define CHANGE(x) vld3q_lane_f32(many, x, 1)
SPILLED(triples)
#endif

#if defined(__ARM_FEATURE_SVE)
#include <arm_sve.h>
#undef READ
#undef WRITE
#undef CHANGE
#define READ(from) svld2(svwhilelt_b32(0ul, length), from)
#define WRITE(to, x) svst2(svptrue_b32(), to, x)
#define CHANGE(x) svset2(x, 0, svmul_x(svptrue_b32(), svget2(x, 1), 3.0f))
SPILLED(scalable_pairs)
#endif

#if defined(__riscv_vector)
#include <riscv_vector.h>
#define READ(from) __riscv_vle32_v_f32m2(from, length)
#define WRITE(to, x) __riscv_vse32(to, x, length)
#define CHANGE(x) __riscv_vfadd_mu(__riscv_vmflt(x, 0.0f, length), x, x, __riscv_vfmv_v_f_f32m2(2, length), length)
SPILLED(groups)
#undef READ
#undef WRITE
#undef CHANGE
#define READ(from) __riscv_vlseg3e32_v_f32m1x3(from, length)
#define WRITE(to, x) __riscv_vsseg3e32(to, x, length)
#define CHANGE(x) __riscv_vset(x, 1, __riscv_vfneg(__riscv_vget_f32m1(x, 2), length))
SPILLED(segments)
#undef READ
#undef WRITE
#undef CHANGE
#define READ(from) __riscv_vle32_v_f32m1(from, length)
#define WRITE(to, x) *(to) = x
#define CHANGE(x) __riscv_vfmv_f(x)
SPILLED(first_elements)
#endif
