// Encodes and decodes a picture, without loss and then at three qualities.
#include "sample.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

int main(void) {
  enum { SIDE = 256, STRIDE = 3 * SIDE };
  static uint8_t picture[SIDE * STRIDE];
  for (int y = 0; y < SIDE; y++)
    for (int x = 0; x < STRIDE; x++)
      picture[y * STRIDE + x] = (x / 3 * y >> (4 + x % 3)) + next_random() % 8;
  for (int quality = 0; quality <= 90; quality += 30) {
    uint8_t *packed;
    size_t size = quality ? WebPEncodeRGB(picture, SIDE, SIDE, STRIDE, quality, &packed)
                          : WebPEncodeLosslessRGB(picture, SIDE, SIDE, STRIDE, &packed);
    uint8_t *restored = WebPDecodeRGB(packed, size, NULL, NULL);
    if (!restored)
      return 1;
    report_round_trip(quality, packed, size, picture, restored, quality ? 0 : sizeof picture);
    printf("decoded checksum %08x\n", checksum(restored, sizeof picture));
  }
}
