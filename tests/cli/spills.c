long next(void);

/* More values live across calls than x86-64 has callee-saved registers. */
long mix(void) {
  long a = next(), b = next(), c = next(), d = next(), e = next();
  long f = next(), g = next(), h = next(), i = next(), j = next();
  return ((a * j + b) * i ^ c) * h + (d * g ^ e) * f;
}

long twice(long x) { return x + x; }
