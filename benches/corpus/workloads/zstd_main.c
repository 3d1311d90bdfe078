// Compresses and decompresses text at levels that cover the match finders.
#include "sample.h"
#include "zstd.h"

int main(void) {
  enum { SIZE = 300000 };
  static const int levels[] = {-5, 1, 3, 5, 6, 9, 13, 16, 19};
  static char packed[2 * SIZE], restored[SIZE];
  char *text = sample_text(SIZE);
  for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
    size_t size = ZSTD_compress(packed, sizeof packed, text, SIZE, levels[i]);
    if (ZSTD_isError(size) || ZSTD_decompress(restored, SIZE, packed, size) != SIZE)
      return 1;
    report_round_trip(levels[i], packed, size, text, restored, SIZE);
  }
}
