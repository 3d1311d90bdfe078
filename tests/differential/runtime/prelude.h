// What generated C and C++ programs share with runtime.c. It includes no header, for speed.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
#ifdef __SIZEOF_INT128__
typedef unsigned __int128 u128;
typedef __int128 i128;
#endif
typedef float f32;
typedef double f64;
typedef long double flong;
typedef u16 u16x4 __attribute__((vector_size(8)));
typedef u32 u32x4 __attribute__((vector_size(16)));
typedef f32 f32x4 __attribute__((vector_size(16)));

// The inputs and the results of a program. The driver defines the two lists for each target.
#define FIELD(type) type type##_values[32];
typedef struct {
  INTEGER_TYPES(FIELD) FLOAT_TYPES(FIELD)
} State;

typedef struct {
  const char *name;
  u32 seed;
  void (*run)(volatile State *);
} Program;
extern const Program programs[];

extern u32 table[16];
extern u8 scratch[16];
u32 record_value(u32);
u32 record_arguments(u32, u8, u64, u16, u32, u32, u64, u32, u8, u32);
f32 average_floats(f32, f32);
void fill_bytes(u8 *bytes, u32 count, u32 seed);

// Operations that targets implement with fixed registers, scratch registers or register tuples.
extern u32 (*volatile record_indirectly)(u32);
#define INLINE static inline __attribute__((always_inline))

INLINE u32 copy_words(u32 value) {
  table[8] ^= value;
  __builtin_memcpy_inline(table, table + 8, 6 * sizeof(u32));
  return value;
}

INLINE u32 update_atomically(u32 value) {
#if __GCC_ATOMIC_INT_LOCK_FREE == 2
  value += __sync_val_compare_and_swap(&table[2], value, ~value);
  value += __sync_fetch_and_xor((u8 *)&table[3], value);
#endif
  return value;
}

INLINE u32 deinterleave_words(u32 value) {
#if defined(__aarch64__) || defined(__x86_64__)
  typedef u32 u32x8 __attribute__((vector_size(32), aligned(4)));
  u32x8 *words = (u32x8 *)&table[value & 7];
  u32x4 even = __builtin_shufflevector(*words, *words, 0, 2, 4, 6);
  u32x4 odd = __builtin_shufflevector(*words, *words, 1, 3, 5, 7);
  *words = __builtin_shufflevector(odd + value, even ^ odd, 0, 4, 1, 5, 2, 6, 3, 7);
#endif
  return value;
}

#ifdef __cplusplus
u32 throw_sometimes(u32);
void record_cleanup(u32) noexcept;
struct Guard {
  u32 value;
  ~Guard() { record_cleanup(value); }
};
#else
typedef struct {
  u64 words[64];
} JumpBuffer;
extern JumpBuffer jump_buffers[8];
__attribute__((returns_twice)) int _setjmp(JumpBuffer *);
u32 jump_sometimes(u32 buffer_index, u32);
#endif
