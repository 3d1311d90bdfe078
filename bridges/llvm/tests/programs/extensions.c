// Values whose upper bits are relied on, or read and ignored, across calls and under pressure.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

void opaque(void);

u64 bit_scans(u32 x, u32 y, const u64 *table) {
  u32 low = x ? __builtin_ctz(x) : 32, high = y ? 31 - __builtin_clz(y) : 7;
  opaque();
  return table[low] + table[high] + table[__builtin_ctz(x | y)] + (low + high * 4 + 1);
}

u64 compare_and_swap(u32 *word, u32 old, const u64 *table) {
  u32 seen = __sync_val_compare_and_swap(word, old, old + 1);
  return table[seen] + (seen + old * 2 + 3) + __sync_fetch_and_nand(word, old);
}

u64 narrow_arithmetic(u8 a, u8 b, u16 c, const u64 *table) {
  u8 sum = a + b;
  u16 product = c * 300;
  opaque();
  return table[sum] + table[product] + (a < b) + (u8)(sum * 3) + (table[0] << (sum & 63));
}

#if defined __AVX512F__
#include <immintrin.h>

u64 masks(__m512i *v, const u64 *table) {
  __mmask16 a = _mm512_cmpeq_epi32_mask(v[0], v[1]);
  __mmask8 b = _mm512_cmplt_epi64_mask(v[1], v[2]);
  opaque();
  v[0] = _mm512_mask_add_epi32(v[0], a, v[1], v[2]);
  v[1] = _mm512_maskz_add_epi64(b, v[1], v[2]);
  u64 sum = table[a] + table[b] + (u16)(a * 5 + 1);
#if defined __AVX512BW__ && defined __AVX512VL__
  __m256i low = _mm512_castsi512_si256(v[3]), high = _mm512_castsi512_si256(v[4]);
  __mmask32 c = _mm256_cmpeq_epi8_mask(low, high);
  __mmask64 d = _mm_cmpeq_epi16_mask(_mm256_castsi256_si128(low), _mm256_castsi256_si128(high));
  opaque();
  v[2] = _mm512_maskz_mov_epi8(d, _mm512_maskz_mov_epi16(c, v[2]));
  sum += table[c] + __builtin_popcountll(d);
#endif
  return sum;
}

void zero_extended_vectors(__m512 *wide, const volatile __m128 *narrow) {
  __m128 a = narrow[0], b = narrow[1] + a;
  opaque();
  wide[0] += _mm512_zextps128_ps512(a);
  wide[1] += _mm512_zextps256_ps512(_mm256_zextps128_ps256(b));
}
#elif defined __aarch64__
#include <arm_neon.h>

long reductions(uint8x16_t bytes, int32x4_t words, float *real, float64x2_t *pair, const u64 *table) {
  u32 sum = vaddlvq_u8(bytes);
  u8 largest = vmaxvq_u8(bytes);
  double x = real[0] * 3.0, y = real[1] + x;
  opaque();
  *pair = (float64x2_t){x, y};
  real[2] = __builtin_copysign(x, y);
  opaque();
  real[3] = x + y;
  return table[sum] + table[largest] + table[(u32)words[0]] + words[0] + vaddvq_s32(words);
}
#endif
