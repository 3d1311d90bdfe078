// Deflates and inflates text at every level.
#include "sample.h"
#include "zlib.h"

int main(void) {
  enum { SIZE = 400000 };
  static Bytef packed[2 * SIZE], restored[SIZE];
  Bytef *text = (Bytef *)sample_text(SIZE);
  for (int level = 0; level <= 9; level++) {
    uLongf packed_size = sizeof packed, size = SIZE;
    if (compress2(packed, &packed_size, text, SIZE, level) ||
        uncompress(restored, &size, packed, packed_size))
      return 1;
    report_round_trip(level, packed, packed_size, text, restored, SIZE);
  }
  printf("crc %08lx, adler %08lx\n", crc32(0, text, SIZE), adler32(1, text, SIZE));
}
