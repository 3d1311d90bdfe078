// Runs each program and prints its checksum. It is compiled plainly, as C or as C++.
#include "prelude.h"

u32 table[16];
u8 scratch[16];
static State state;
static u32 checksum;

u32 record_value(u32 value) {
  checksum = (checksum ^ value) * 0x01000193 + 1;
  return checksum ^= checksum >> 15;
}

u32 (*volatile record_indirectly)(u32) = record_value;

u32 record_arguments(u32 a, u8 b, u64 c, u16 d, u32 e, u32 f, u64 g, u32 h, u8 i, u32 j) {
  u32 words[] = {a, b, (u32)c, (u32)(c >> 32), d, e, f, (u32)g, (u32)(g >> 32), h, i, j};
  for (u32 index = 0; index < 12; index++)
    record_value(words[index]);
  return checksum;
}

#ifndef __SOFTFP__
f32 average_floats(f32 first, f32 second) { return (first + second) * 0.5f; }
#endif

void fill_bytes(u8 *bytes, u32 count, u32 seed) {
  for (u32 index = 0; index < count; index++)
    bytes[index] = (u8)record_value(seed);
}

#ifdef __cplusplus
u32 throw_sometimes(u32 value) {
  switch (record_value(value) & 7) {
  case 0:
  case 1: throw checksum;
  case 2: throw (u8)checksum;
  default: return checksum;
  }
}

void record_cleanup(u32 value) noexcept { record_value(value); }
#else
JumpBuffer jump_buffers[8];
__attribute__((noreturn)) void _longjmp(JumpBuffer *, int);

u32 jump_sometimes(u32 buffer_index, u32 value) {
  if (record_value(value) & 1)
    _longjmp(&jump_buffers[buffer_index], 1);
  return checksum;
}
#endif

#ifdef __cplusplus
extern "C"
#endif
    long write(int descriptor, const void *bytes, unsigned long count);

static void print_checksum(const char *name) {
  char line[40];
  u32 length = 0;
  while (*name)
    line[length++] = *name++;
  line[length++] = ' ';
  for (int shift = 28; shift >= 0; shift -= 4)
    line[length++] = "0123456789abcdef"[checksum >> shift & 15];
  line[length++] = '\n';
  write(1, line, length);
}

// Floats stay between 0 and 65536, so no NaN arises and each converts to an integer.
#define INITIALIZE_FLOATS(type)                                                                    \
  for (u32 index = 0; index < 32; index++)                                                         \
    state.type##_values[index] = (type){0} + (f32)(u16)record_value(index);

int main(void) {
  for (const Program *program = programs; program->name; program++) {
    checksum = program->seed;
    fill_bytes((u8 *)&state, sizeof state, 0);
    fill_bytes((u8 *)table, sizeof table, 0);
    FLOAT_TYPES(INITIALIZE_FLOATS)
#ifdef __cplusplus
    try {
      program->run(&state);
    } catch (...) {
      record_value(1);
    }
#else
    program->run(&state);
#endif
    for (u32 index = 0; index < sizeof state; index++)
      record_value(((u8 *)&state)[index]);
    print_checksum(program->name);
  }
  return 0;
}

#ifdef __ARM_ARCH_6M__
u64 __aeabi_lmul(u64 first, u64 second) {
  u64 product = 0;
  for (; second; second >>= 1, first <<= 1)
    product += second & 1 ? first : 0;
  return product;
}
#endif
