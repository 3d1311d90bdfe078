// The encoding of exported messages. src/wire/ reads it.
#ifndef REGCERT_WIRE_H
#define REGCERT_WIRE_H

#include "llvm/ADT/StringRef.h"
#include <cstdint>
#include <string>

namespace regcert::wire {

constexpr unsigned Version = 1;

enum Stage { Before, After };
enum Frequencies { NoFrequencies, Compiler, Profile };
enum OperandKind { NoRegister, Register, Integer, Text, Block, Slot, Mask };

/// Appends numbers as LEB128, and text as its length and its bytes.
class Writer {
public:
  explicit Writer(std::string &Out) : Out(Out) {}

  void number(uint64_t Value) {
    for (; Value >= 0x80; Value >>= 7)
      Out.push_back(static_cast<char>(Value | 0x80));
    Out.push_back(static_cast<char>(Value));
  }

  void text(llvm::StringRef Text) {
    number(Text.size());
    Out.append(Text.data(), Text.size());
  }

  /// One number whose bits, from the lowest, are the arguments.
  template <typename... Bools> void bits(Bools... Bits) {
    uint64_t Value = 0, Position = 0;
    ((Value |= static_cast<uint64_t>(static_cast<bool>(Bits)) << Position++), ...);
    number(Value);
  }

  template <typename Range> void numbers(const Range &Values) {
    number(std::distance(std::begin(Values), std::end(Values)));
    for (uint64_t Value : Values)
      number(Value);
  }

private:
  std::string &Out;
};

} // namespace regcert::wire

#endif
