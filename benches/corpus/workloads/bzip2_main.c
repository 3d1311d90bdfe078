// Compresses and decompresses text with three block sizes.
#include "bzlib.h"
#include "sample.h"

int main(void) {
  enum { SIZE = 400000 };
  static char packed[2 * SIZE], restored[SIZE];
  char *text = sample_text(SIZE);
  for (int level = 1; level <= 9; level += 4) {
    unsigned packed_size = sizeof packed, size = SIZE;
    if (BZ2_bzBuffToBuffCompress(packed, &packed_size, text, SIZE, level, 0, 0) ||
        BZ2_bzBuffToBuffDecompress(restored, &size, packed, packed_size, level == 5, 0))
      return 1;
    report_round_trip(level, packed, packed_size, text, restored, SIZE);
  }
}
