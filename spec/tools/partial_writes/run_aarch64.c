// Reads lines of `HEX REGISTER:WIDTH...`, runs each function with junk in every register, and
// prints for each register what became of the bits above WIDTH: `zeroes`, or else `unknown`.
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { VECTOR_BYTES = 32, RESULT_COUNT = 8, MAX_DEFS = 8, PAGE_BYTES = 4096 };

// The defs of a sample are among the first registers of each bank, and its uses are above them.
struct registers {
  uint8_t vectors[RESULT_COUNT][VECTOR_BYTES];
  uint64_t integers[RESULT_COUNT];
};

// Each bit of a pattern's number chooses between two values of one input.
enum { ZERO_USES = 1, ZERO_TIED_INPUTS = 2, ZERO_MEMORY = 4, ZERO_FLAGS = 8, PATTERN_COUNT = 16 };

static _Alignas(PAGE_BYTES) uint8_t memory[PAGE_BYTES];
static sigjmp_buf trap_return;

static void handle_trap(int number) { siglongjmp(trap_return, number); }

static void call_with_junk(void *code, unsigned pattern, struct registers *results) {
  const uint64_t junk = 0xc5c5c5c5c5c5c5c5;
  register uint64_t use asm("x21") = pattern & ZERO_USES ? 0 : junk;
  register uint64_t tied asm("x22") = pattern & ZERO_TIED_INPUTS ? junk << 32 : junk;
  register uint64_t flags asm("x23") = pattern & ZERO_FLAGS ? 0 : 0xf0000000;
  register void *address asm("x20") = memory + PAGE_BYTES / 2;
  register void *function asm("x24") = code;
  register void *output asm("x25") = results;
  memset(memory, pattern & ZERO_MEMORY ? 0 : (uint8_t)junk, sizeof memory);
  asm volatile(".irp n,0,1,2,3,4\n mov x\\n, x22\n dup z\\n\\().d, x22\n .endr\n"
               ".irp n,5,6,7,8,9,10,11\n mov x\\n, x21\n dup z\\n\\().d, x21\n .endr\n"
               "ptrue p5.b\n cbnz x23, 1f\n pfalse p5.b\n"
               "1: msr nzcv, x23\n blr x24\n"
               ".irp n,0,1,2,3,4,5,6,7\n str z\\n, [x25, \\n, mul vl]\n"
               "str x\\n, [x25, 256 + 8 * \\n]\n .endr\n"
               : "+r"(address)
               : "r"(use), "r"(tied), "r"(flags), "r"(function), "r"(output)
               : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x16",
                 "x17", "x30", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10",
                 "v11", "p5", "cc", "memory");
}

static bool run_without_trap(void *code, unsigned pattern, struct registers *results) {
  if (sigsetjmp(trap_return, 1))
    return false;
  alarm(10);
  call_with_junk(code, pattern, results);
  alarm(0);
  return true;
}

static bool has_zero_upper_bits(const struct registers *results, const char *def) {
  char bank;
  unsigned number, width;
  if (sscanf(def, "%c%u:%u", &bank, &number, &width) != 3 || number >= RESULT_COUNT)
    return false;
  if (bank == 'w')
    return results->integers[number] >> width == 0;
  for (unsigned byte = width / 8; byte < VECTOR_BYTES; byte++)
    if (results->vectors[number][byte])
      return false;
  return true;
}

int main(void) {
  if ((prctl(PR_SVE_SET_VL, VECTOR_BYTES) & PR_SVE_VL_LEN_MASK) != VECTOR_BYTES) {
    fprintf(stderr, "run_aarch64: the processor has no SVE vectors of %d bytes\n", VECTOR_BYTES);
    return 1;
  }
  const int traps[] = {SIGILL, SIGSEGV, SIGBUS, SIGTRAP, SIGALRM};
  for (unsigned index = 0; index < sizeof traps / sizeof *traps; index++)
    signal(traps[index], handle_trap);
  uint8_t *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char line[PAGE_BYTES];
  while (code != MAP_FAILED && fgets(line, sizeof line, stdin)) {
    const char *hex = strtok(line, " \n"), *defs[MAX_DEFS];
    for (size_t byte = 0; 2 * byte < strlen(hex); byte++)
      sscanf(hex + 2 * byte, "%2hhx", &code[byte]);
    __builtin___clear_cache((char *)code, (char *)code + PAGE_BYTES);
    unsigned def_count = 0, run_count = 0, nonzero_defs = 0;
    while (def_count < MAX_DEFS && (defs[def_count] = strtok(NULL, " \n")))
      def_count++;
    for (unsigned pattern = 0; pattern < PATTERN_COUNT; pattern++) {
      struct registers results;
      if (!run_without_trap(code, pattern, &results))
        continue;
      run_count++;
      for (unsigned def = 0; def < def_count; def++)
        nonzero_defs |= (unsigned)!has_zero_upper_bits(&results, defs[def]) << def;
    }
    // An empty line says that the sample is no instruction of this processor.
    for (unsigned def = 0; run_count > 0 && def < def_count; def++)
      printf(nonzero_defs >> def & 1 ? "unknown " : "zeroes ");
    putchar('\n');
  }
  return code == MAP_FAILED;
}
