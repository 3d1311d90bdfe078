// Functions whose allocations need an edge block on a jump table's edge, a reload into the stack
// pointer, and an operand outside its variable's class.
typedef unsigned long word;
int printf(const char *, ...);
volatile word input[8] = {3, 1, 4, 1, 5, 9, 2, 6};
word total;
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define LOAD(n) word v##n = input[n];
#define STORE(n) input[n] = v##n;
#define UPDATE(n) v##n = v##n * 3 + consume(0, v##n);
#define ADD(n) +v##n

__attribute__((noinline, weak)) word consume(char *buffer, word value) {
  if (buffer)
    *buffer = value;
  return total = total * 5 + value;
}

__attribute__((noinline)) void dispatch(unsigned selector) {
  EACH(LOAD)
  switch (selector & 3) {
  case 0: consume(0, v7); break;
  case 1: input[1] = v2; return;
  case 2: consume(0, v0); break;
  case 3: consume(0, v5); return;
  }
  EACH(STORE)
}

// As an index, `buffer` gets a class without the stack pointer.
__attribute__((noinline)) word grow_stack(char *base, int count, unsigned char size) {
  char *buffer = base;
  if (count < size) {
    buffer = __builtin_alloca(size * 16);
    consume(buffer, count);
  }
  EACH(LOAD)
  for (int index = 0; index < count; index++) {
    EACH(UPDATE)
  }
  word sum = consume(buffer, 0 EACH(ADD));
  return count == 99 ? base[(word)buffer] : sum;
}

#ifdef __x86_64__
#define CLOBBERS "rax", "rbx", "rcx", "rdx"
#else
#define CLOBBERS "memory"
#endif

// On x86-64 the second byte confines `x` to the four registers that the statement clobbers.
__attribute__((noinline)) void clobber_class(unsigned x, word y, volatile unsigned *words) {
  x *= 77;
  while (words[3]--) {
    words[0] = (unsigned char)(x >> 8) | x;
    words[2] = words[(x + y) & 3] + words[(x + (unsigned)y * 2) & 3];
    if (words[1])
      __asm__ volatile("" : "+r"(x) : : CLOBBERS);
  }
}

int main(int count, char **arguments) {
  for (unsigned selector = 0; selector < 4; selector++)
    dispatch(selector);
  char byte;
  unsigned words[] = {0, 1, 2, 5};
  clobber_class(count + 1000, count, words);
  printf("%lu\n", grow_stack(&byte, count + 2, count + 8));
  printf("%lu\n", grow_stack(&byte, count + 2, count));
  printf("%lu %u %u\n", total, words[0], words[2]);
}
