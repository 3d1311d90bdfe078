// Values stay live across calls that throw, and destructors run on the way out.
extern "C" int printf(const char *, ...);

static volatile long source = 3;

struct Guard {
  long name;
  ~Guard() { printf("unwound %ld\n", name); }
};

__attribute__((noinline)) static long check(long value) {
  Guard guard{value};
  if (value % 3 == 0)
    throw value;
  if (value % 5 == 0)
    throw 0.5 * value;
  return value + source;
}

int main() {
  long a = source, b = source + 1, c = source + 2, d = source + 3, e = source + 4, f = source + 5;
  double scale = source;
  for (long turn = 1; turn < 12; turn++) {
    try {
      Guard guard{a + turn};
      a += check(turn);
      b ^= check(a + c);
      c += d * e + f;
    } catch (long thrown) {
      d += thrown + a;
      e -= b;
    } catch (double thrown) {
      scale += thrown;
      f += c;
    }
  }
  printf("%ld %ld %ld %ld %ld %ld %f\n", a, b, c, d, e, f, scale);
}
