// A debugger stops at the marked line and prints the variables.
static volatile long source = 10;

__attribute__((noinline)) void consume(long value) { source = value; }

__attribute__((noinline)) long work(long argument, int narrow) {
  long doubled = argument * 2, total = source;
  for (int turn = 0; turn < narrow; turn++) {
    total += doubled + turn;
    consume(total); // stop here
  }
  consume(narrow);
  return total + doubled + argument;
}

int main(void) { return work(source + 11, source - 7) == 0; }
