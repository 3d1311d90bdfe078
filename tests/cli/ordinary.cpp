// Ordinary code for the example allocator: parts of variables, vectors, tuples, division,
// exceptions, variadic calls, switches and inline assembly.
typedef unsigned long u64;
typedef float float4 __attribute__((vector_size(16)));
#ifdef __aarch64__
#include <arm_neon.h>
#endif

int consume(int);
double scale(double, float);
int print(const char *, ...);
long take_many(long, long, long, long, long, long, long, long, long, double, float);
struct Guard {
  Guard(int);
  ~Guard();
  int state;
};

int add(int a, int b) { return a + b; }

u64 extract_parts(unsigned a, unsigned char *bytes, short s) {
  bytes[0] = a >> 8;
  return bytes[a] + ((a >> 8) & 255) + (a < 7) + s + (u64)(a * a);
}

u64 divide(u64 a, u64 b, unsigned char c, unsigned char d) {
  return a / b + (a << (b & 7)) + c % d + (u64)((unsigned __int128)a * b >> 64);
}

double convert(double a, float b, long c) {
  print("%f %ld", a, c);
  return scale(a * b, c) + (a < b ? c : (int)a) + take_many(c, 1, 2, 3, 4, 5, 6, 7, c, a, b);
}

long double widen(long double a, double b) { return a * b + consume(a); }

float4 blend(float4 a, float4 b, float c) { return a * b + c + (float)scale(a[2], b[0]); }

int unwind(int a, int b) {
  Guard guard(a);
  try {
    return consume(a) + b;
  } catch (int thrown) {
    return consume(thrown) - b;
  }
}

int dispatch(const unsigned char *code, int count) {
  int total = 0;
  for (int index = 0; index < count; index++)
    switch (code[index]) {
    case 0: total += 3; break;
    case 1: total = consume(total); break;
    case 2: total ^= index; break;
    case 3: total *= code[index + 1]; break;
    case 4: return total;
    }
  return -total;
}

int use_stack(int count, int *shared) {
  int *buffer = (int *)__builtin_alloca(count * 4);
  print("", buffer);
  return __atomic_fetch_add(shared, buffer[1], __ATOMIC_SEQ_CST);
}

long use_assembly(long a, long b) {
  long result;
  asm volatile("" : "=&r"(result), "+r"(a) : "r"(b));
  asm goto("" : "=r"(b) : "r"(a) : : other);
  return result + b;
other:
  return consume(a);
}

#ifdef __aarch64__
void interleave(float *data) {
  float32x4x3_t rows = vld3q_f32(data);
  consume(0);
  rows.val[1] += rows.val[2];
  vst3q_f32(data, rows);
}
#endif
