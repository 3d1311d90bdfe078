#define INTEGER_TYPES(X) X(u8) X(u16) X(u32) X(u64) X(u128) X(u32x4) X(u16x4)
#define FLOAT_TYPES(X) X(f32) X(f64) X(f32x4) X(flong)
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

__attribute__((noinline)) u32 callee_901(u32 v0, u32 v1, u128 v2, u16 v3, u64 v4, u32x4 v5) {
{
if (((u128)v1) < ((u128)v4)) {
v2 = ((u128)(v2 - ((u128)throw_sometimes(table[v0 & 15]))));
{ u32x4 input = v5; __asm__ volatile("mov $77, %%rax\nmov $77, %%rcx\nmov $77, %%rdx\nmov $77, %%rbx\nmov $77, %%rsi\nmov $77, %%rdi\nmov $77, %%r8\nmov $77, %%r9\n" : [output] "+x"(v5), "+r"(v4), "+r"(v3) : [input] "x"(input) : "cc", "rax", "rcx", "rdx", "rbx", "rsi", "rdi", "r8", "r9"); }
}
else {
}

v1 = ((u32)(v1 + throw_sometimes(((u32)(((u32)(i16)v3) & ((u32)6705u))))));
}
return ((u32)(((u32)(((u32)(((u32)(((u32)(v0 ^ v1)) ^ ((u32)v2))) ^ ((u32)v3))) ^ ((u32)v4))) ^ v5[2]));
}

void program_901(volatile State *state) {
u32 v0 = state->u32_values[0];
u64 v1 = state->u64_values[0];
u16 v2 = state->u16_values[0];
u8 v3 = state->u8_values[0];
u64 v4 = state->u64_values[1];
u64 v5 = state->u64_values[2];
u32 v6 = state->u32_values[1];
u128 v7 = state->u128_values[0];
u64 v8 = state->u64_values[3];
{
{ u64 input = ((u64)v0); register u64 fixed __asm__("rsi") = v5; __asm__ volatile("add %[input], %[output]\nmov $77, %%r13\nmov $77, %%r11\nmov $77, %%r15\nmov $77, %%r8\nmov $77, %%r10\n" : [output] "+r"(fixed), "+r"(v1), "+r"(v4) : [input] "r"(input) : "cc", "r13", "r11", "r15", "r8", "r10", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4"); v5 = fixed; }
for (u32 i2 = (((u32)(i16)v2) & 3) + 2; i2 > 0; i2--) {
try {
v5 = ((u64)(v5 ^ ((u64)throw_sometimes(((u32)((u8)((u32)(((u32)v5) >> 8))))))));
v2 = ((u16)((u32)v2 + ((u16)table[((u32)v5) & 15])));
v7 = ((u128)(v7 - ((u128)callee_901(v6, ((u32)v4), ((u128)v8), ((u16)v0), ((u64)v0), ((u32x4){0} + ((u32)v5))))));
v8 = ((u64)(v8 + ((u64)record_arguments(((u32)v5), ((u8)v2), v4, ((u16)v4), ((u32)v5), ((u32)v5), ((u64)v7), ((u32)v1), ((u8)v4), ((u32)v2)))));
}
catch (u32 code) { record_cleanup(code); {
v1 = ((u64)(v1 + ((u64)record_value(table[((u32)v2) & 15]))));
v4 = ((u64)(v4 - ((u64)record_value(((u32)(((u32)v2) & ((u32)v3)))))));
}
}
try {
v4 = ((u64)(v4 + ((u64)(i16)v2)));
v4 = ((u64)(v4 - ((u64)(((u64)(((u64)(i16)v2) / (((u64)v7) | 1))) << (v8 & 7)))));
v2 = ((u16)((u32)v2 + ((u16)callee_901(((u32)v5), v0, v7, ((u16)v0), ((u64)v2), ((u32x4){0} + ((u32)v5))))));
}
catch (u32 code) { record_cleanup(code); {
{ u64 input = ((u64)v3); register u64 fixed __asm__("rdx") = v4; __asm__ volatile("add %[input], %[output]\nmov $77, %%rax\nmov $77, %%rcx\n" : [output] "+r"(fixed), "+r"(v1), "+r"(v0), "+r"(v6), "+r"(v3), "+r"(v8), "+r"(v5), "+r"(v2) : [input] "r"(input) : "cc", "rax", "rcx", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm7", "xmm8"); v4 = fixed; }
}
} catch (...) {}
{ u32 input = ((u32)(i16)v2); __asm__ volatile("add %[input], %[output]\nmov $77, %%rsi\n" : [output] "=r"(v0), "+r"(v1), "+r"(v5), "+r"(v3), "+r"(v6), "+r"(v8), "+r"(v4), "+r"(v2) : [input] "r"(input), "0"(v0) : "cc", "rsi", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4"); }
v6 = ((u32)(v6 ^ ((u32)(((u32)(((u32)v3) & ((u32)3687u))) + ((u32)28u)))));
}

}
state->u32_values[0] = v0;
state->u64_values[0] = v1;
state->u16_values[0] = v2;
state->u8_values[0] = v3;
state->u64_values[1] = v4;
state->u64_values[2] = v5;
state->u32_values[1] = v6;
state->u128_values[0] = v7;
state->u64_values[3] = v8;
}

const Program programs[] = {
{"program_901", 901, program_901},
{0, 0, 0}};
