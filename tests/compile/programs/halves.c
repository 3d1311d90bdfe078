/* NEON stores and loads that name only the low halves of a tuple of vector registers. */
#include <arm_neon.h>
int printf(const char *, ...);

__attribute__((noinline)) void weave(const uint8_t *from, uint8_t *to) {
  uint8x16x2_t wide = vld2q_u8(from);
  uint8x8x2_t low = {{vget_low_u8(wide.val[0]), vget_low_u8(wide.val[1])}};
  vst2_u8(to, low);
}

int main(void) {
  uint8_t from[32], to[16];
  for (int i = 0; i < 32; i++)
    from[i] = i * 7;
  weave(from, to);
  for (int i = 0; i < 16; i++)
    printf("%d ", to[i]);
  return 0;
}
