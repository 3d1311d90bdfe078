// Compiles a program with Luau's compiler, whole and then cut short, which makes it throw.
#include "Luau/BytecodeBuilder.h"
#include "Luau/Compiler.h"
#include "sample.h"
#include <fstream>
#include <iterator>

static void compile(const std::string &source, int level) {
  try {
    Luau::BytecodeBuilder builder;
    builder.setDumpFlags(Luau::BytecodeBuilder::Dump_Code | Luau::BytecodeBuilder::Dump_Locals);
    Luau::CompileOptions options;
    options.optimizationLevel = level;
    Luau::compileOrThrow(builder, source, options);
    std::string listing = builder.dumpEverything();
    printf("%zu bytes of listing, checksum %08x\n", listing.size(),
           checksum(listing.data(), listing.size()));
  } catch (const std::exception &error) {
    printf("error: %s\n", error.what());
  }
}

int main(int argc, char **argv) {
  if (argc != 2)
    return 2;
  std::ifstream file(argv[1]);
  std::string source(std::istreambuf_iterator<char>(file), {});
  for (int level = 0; level <= 2; level++)
    compile(source, level);
  for (size_t size = 0; size < source.size(); size += 7)
    compile(source.substr(0, size), size % 3);
  // These throw from deep inside the parser and the code generator.
  compile("return " + std::string(5000, '('), 1);
  std::string locals;
  for (int i = 0; i < 300; i++)
    locals += "local v" + std::to_string(i) + " = f()\n";
  compile(locals, 1);
}
