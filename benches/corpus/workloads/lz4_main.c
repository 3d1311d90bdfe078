// Compresses and decompresses text with the fast compressor and the thorough ones.
#include "lz4hc.h"
#include "sample.h"

int main(void) {
  enum { SIZE = 600000 };
  static char packed[2 * SIZE], restored[SIZE];
  char *text = sample_text(SIZE);
  for (int level = 0; level <= 12; level += 2) {
    int size = level ? LZ4_compress_HC(text, packed, SIZE, sizeof packed, level)
                     : LZ4_compress_default(text, packed, SIZE, sizeof packed);
    if (LZ4_decompress_safe(packed, restored, size, SIZE) != SIZE)
      return 1;
    report_round_trip(level, packed, size, text, restored, SIZE);
  }
}
