/* An SVE vector and then a pair of NEON vectors live across a call. The model gives both one size. */
#include <arm_neon.h>
#include <arm_sve.h>
int printf(const char *, ...);

__attribute__((noinline)) void copy_twice(const int32_t *from, int32_t *to) {
  svint32_t scalable = svld1(svptrue_b32(), from);
  printf("one ");
  svst1(svptrue_b32(), to, scalable);
  int32x4x2_t pair = vld2q_s32(from + 3);
  printf("two ");
  vst2q_s32(to, pair);
}

int main(void) {
  int32_t from[64], to[64] = {0};
  for (int i = 0; i < 64; i++)
    from[i] = i * 7;
  copy_twice(from, to);
  for (int i = 0; i < 64; i++)
    printf("%d ", to[i]);
  return 0;
}
