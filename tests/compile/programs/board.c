// A small firmware: a vector table, handlers, a naked function and one that runs from RAM.
#if defined(__arm__)
#define HANDLER __attribute__((interrupt))
#define BRANCH "b"
#elif defined(__riscv)
#define HANDLER __attribute__((interrupt))
#define BRANCH "j"
#else
#define HANDLER
#define BRANCH "b"
#endif
#define KEPT __attribute__((noinline))

volatile int ticks, level = 3;

KEPT int first(int x) { return x * level + ticks; }
KEPT int twin(int x) { return x * level + ticks; }
int unused(int x) { return x - ticks; }

KEPT __attribute__((section(".ramfunc"))) void erase(int pages) {
  while (pages-- > 0)
    if (first(pages) > level)
      ticks = twin(pages + 1);
}

HANDLER void on_timer(void) { ticks++; }

__attribute__((used)) void start(void) {
  for (;;)
    erase(level);
}

__attribute__((naked)) void reset(void) { __asm__(BRANCH " start"); }

__attribute__((section(".vectors"))) void (*const vectors[])(void) = {reset, on_timer};
