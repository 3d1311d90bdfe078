// Seeded input and a checksum, for the workloads that need data.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 33);
}

// Words of skewed frequency between stray bytes, so that both matching and entropy coding have work.
static inline char *sample_text(size_t size) {
  enum { WORDS = 2048, LONGEST = 12 };
  static char words[WORDS][LONGEST + 1];
  for (int word = 0; word < WORDS; word++)
    for (int left = 2 + next_random() % (LONGEST - 1); left-- > 0;)
      words[word][left] = 'a' + next_random() % 26;
  char *text = (char *)malloc(size + LONGEST + 2);
  for (size_t used = 0; used < size;) {
    uint32_t common = 1 + next_random() % WORDS;
    used += sprintf(text + used, "%s", words[next_random() % common]);
    text[used++] = next_random() % 16 ? ' ' : (char)next_random();
  }
  return text;
}

static inline uint32_t checksum(const void *data, size_t size) {
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < size; i++)
    hash = (hash ^ ((const unsigned char *)data)[i]) * 16777619u;
  return hash;
}

// Prints what a compressor made, and exits unless it decompressed to the original.
static inline void report_round_trip(int level, const void *packed, size_t packed_size,
                                     const void *original, const void *restored, size_t size) {
  printf("level %d: %zu bytes, checksum %08x\n", level, packed_size, checksum(packed, packed_size));
  if (memcmp(original, restored, size) != 0)
    exit(1);
}
