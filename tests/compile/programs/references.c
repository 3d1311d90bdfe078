// Refers to every kind of target that a linker resolves. `referents.c` defines the external ones.
#define KEPT __attribute__((noinline))

extern int external, array[];
extern __thread int external_tls;
extern __thread int initial_exec_tls;
#ifndef __AARCH64_CMODEL_LARGE__
extern __thread int initial_exec_tls __attribute__((tls_model("initial-exec")));
#endif
extern int absent_variable __attribute__((weak));
void absent_function(void) __attribute__((weak));
int consume(const void *);

static volatile int first_static = 1, second_static = 2, zeroed_static;
static __thread volatile int first_tls = 1, second_tls;
static __thread volatile char large_tls[70000];

KEPT static int add_first(int x) { return x + first_static; }
KEPT static int add_second(int x) { return x + second_static + zeroed_static; }

int call_statics(int x) { return add_first(x) - add_second(x); }
int pass_function(void) { return consume(add_first) + consume(consume); }
int call_last(const void *pointer) { return consume(pointer); }
int load_globals(void) { return external - array[3]; }
int is_external(int *pointer) { return pointer == &external; }
int pass_literals(void) { return consume("literal") + consume("eral") + consume(L"wide"); }
float load_constant(int index) { return (const float[]){1.5f, 2.5f, 3.25f, 7.0f}[index]; }
int load_external_tls(void) { return external_tls - initial_exec_tls; }
int load_local_tls(void) { return first_tls - second_tls + large_tls[0] + large_tls[69999]; }

int use_absent(void) {
  if (absent_function)
    absent_function();
  return &absent_variable ? absent_variable : 7;
}

const char *select_string(int x) {
  switch (x) {
  case 0: return "zero";
  case 1: return "one";
  case 2: return "two";
  case 3: return "three";
  default: return 0;
  }
}

int jump_through_table(int x) {
  switch (x) {
  case 0: return consume(&external) + 1;
  case 1: return first_static;
  case 2: return second_static * 3;
  case 3: zeroed_static = x; break;
  case 4: consume(array); break;
  case 5: external = 9; break;
  }
  return 0;
}

int jump_to_label(int x) {
  static void *const labels[] = {&&even, &&odd};
  goto *labels[x];
even:
  return first_static;
odd:
  return consume(0) + 2;
}
