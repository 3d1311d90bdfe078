// A program with no C library: interrupt handlers, floating point, 64-bit arithmetic and zlib.
// It prints and exits through Linux system calls, so that qemu's user mode can run it.
#include "zlib.h"
#include <stddef.h>
#include <stdint.h>

#if defined(__arm__)
#define HANDLER __attribute__((interrupt("IRQ")))
enum { WRITE = 4, EXIT = 1 };
__attribute__((naked)) static int system_call(int a, const void *b, size_t c, int number) {
  __asm__("push {r7, lr}; movs r7, r3; svc 0; pop {r7, pc}");
}
#elif defined(__powerpc__)
#define HANDLER // clang has no attribute for it.
enum { WRITE = 4, EXIT = 1 };
__attribute__((naked)) static int system_call(int a, const void *b, size_t c, int number) {
  __asm__("mr 0, 6; sc; blr");
}
#else
#define HANDLER __attribute__((interrupt("machine")))
enum { WRITE = 64, EXIT = 93 };
__attribute__((naked)) static int system_call(int a, const void *b, size_t c, int number) {
  __asm__("mv a7, a3; ecall; ret");
}
#endif

void *memcpy(void *to, const void *from, size_t size) {
  for (size_t i = 0; i < size; i++)
    ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

void *memset(void *to, int byte, size_t size) {
  for (size_t i = 0; i < size; i++)
    ((char *)to)[i] = byte;
  return to;
}

static void print(uint32_t value) {
  char line[9] = {[8] = '\n'};
  for (int digit = 8; digit-- > 0; value >>= 4)
    line[digit] = "0123456789abcdef"[value & 15];
  system_call(1, line, sizeof line, WRITE);
}

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 33;
}

// A cascade of filters, with more coefficients and state than there are registers.
enum { STAGES = 8 };
static float coefficients[STAGES][4], history[STAGES][2];

__attribute__((noinline)) static float filter(const float *samples, int count) {
  float energy = 0;
  for (int i = 0; i < count; i++) {
    float x = samples[i];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) {
      const float *k = coefficients[stage];
      float *z = history[stage], y = x + z[0];
      z[0] = k[0] * x - k[1] * y + z[1];
      z[1] = k[2] * x - k[3] * y;
      x = y;
    }
    energy += x < 0 ? -x : x;
  }
  return energy;
}

volatile float sensor, level;
volatile uint64_t ticks;
volatile double integral;

HANDLER void on_timer(void) { ticks += 1; }

HANDLER void on_sample(void) {
  float sample = sensor;
  level = filter(&sample, 1);
  integral += (double)level * ticks;
}

static voidpf allocate(voidpf unused, uInt count, uInt size) {
  static uint64_t heap[1 << 16], *next = heap;
  voidpf block = next;
  next += (count * size + 7) / 8;
  return block;
}

static void release(voidpf unused, voidpf block) {}

static int round_trip(void) {
  enum { SIZE = 60000 };
  static Bytef text[SIZE], packed[2 * SIZE], restored[SIZE];
  static z_stream in, out;
  for (int i = 0; i < SIZE; i++)
    text[i] = i > 300 && next_random() % 8 ? text[i - 300 + i / 64 % 7] : 'a' + next_random() % 26;
  in.zalloc = out.zalloc = allocate, in.zfree = out.zfree = release;
  if (deflateInit(&in, 1) || inflateInit(&out))
    return 1;
  for (int level = 1; level <= 9; level += 4) {
    deflateReset(&in), deflateParams(&in, level, Z_DEFAULT_STRATEGY), inflateReset(&out);
    in.next_in = text, in.avail_in = SIZE, in.next_out = packed, in.avail_out = sizeof packed;
    if (deflate(&in, Z_FINISH) != Z_STREAM_END)
      return 1;
    out.next_in = packed, out.avail_in = in.total_out, out.next_out = restored, out.avail_out = SIZE;
    if (inflate(&out, Z_FINISH) != Z_STREAM_END || crc32(0, text, SIZE) != crc32(0, restored, SIZE))
      return 1;
    print(crc32(0, packed, in.total_out));
  }
  return 0;
}

void _start(void) {
  static float samples[1000];
  for (int i = 0; i < 4 * STAGES; i++)
    coefficients[i / 4][i % 4] = next_random() % 100 / 400.f;
  for (int i = 0; i < 1000; i++)
    samples[i] = next_random() % 2000 - 1000.f;
  print((uint32_t)filter(samples, 1000));
  system_call(round_trip(), NULL, 0, EXIT);
}
