// An instruction's memory operands, which later passes believe. src/wire/function.rs reads them.
#ifndef REGCERT_MEMORY_H
#define REGCERT_MEMORY_H

#include "wire.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/IR/ModuleSlotTracker.h"
#include "llvm/Support/xxhash.h"

namespace regcert {

class MemoryOperandWriter {
public:
  /// With `Names`, digests are the same in every process. Without, they depend on addresses.
  MemoryOperandWriter(const llvm::MachineFunction &MF, llvm::ModuleSlotTracker *Names)
      : Frame(MF.getFrameInfo()), Names(Names) {
    if (Names)
      Names->incorporateFunction(MF.getFunction());
  }

  /// Writes each memory operand that names a spill slot, and then a digest of the others, or 0.
  void write(const llvm::MachineInstr &MI, wire::Writer &W) {
    Fields.clear();
    W.number(count_if(MI.memoperands(), [&](const auto *MMO) { return findSlot(*MMO) >= 0; }));
    for (const llvm::MachineMemOperand *MMO : MI.memoperands()) {
      int Slot = findSlot(*MMO);
      if (Slot < 0) {
        addFields(*MMO);
        continue;
      }
      llvm::LocationSize Size = MMO->getSize();
      W.number(Slot);
      W.number(MMO->getOffset());
      W.number(Size.hasValue() ? Size.getValue().getKnownMinValue() : UINT32_MAX);
      W.number(Log2(MMO->getBaseAlign()));
      W.bits(MMO->isStore(), MMO->isInvariant());
    }
    llvm::StringRef Bytes(reinterpret_cast<const char *>(Fields.data()), Fields.size_in_bytes());
    W.number(Fields.empty() ? 0 : llvm::xxh3_64bits(Bytes) | 1);
  }

private:
  static const llvm::FixedStackPseudoSourceValue *getObject(const llvm::MachineMemOperand &MMO) {
    return llvm::dyn_cast_or_null<llvm::FixedStackPseudoSourceValue>(MMO.getPseudoValue());
  }

  /// The frame index of the spill slot, or a negative number.
  int findSlot(const llvm::MachineMemOperand &MMO) const {
    int Index = getObject(MMO) ? getObject(MMO)->getFrameIndex() : -1;
    return Index >= 0 && Frame.isSpillSlotObjectIndex(Index) ? Index : -1;
  }

  void addFields(const llvm::MachineMemOperand &MMO) {
    auto Add = [&](auto... Values) { (Fields.push_back(static_cast<uint64_t>(Values)), ...); };
    Add(MMO.getFlags(), MMO.getSize().toRaw(), MMO.getOffset(), MMO.getBaseAlign().value(),
        MMO.getAddrSpace(), MMO.getSuccessOrdering(), MMO.getFailureOrdering());
    Add(MMO.getPseudoValue() ? MMO.getPseudoValue()->kind() + 1 : 0);
    // Reading MIR renumbers fixed objects.
    if (int Index = getObject(MMO) ? getObject(MMO)->getFrameIndex() : 0)
      Add(Index < 0, Index < 0 ? Frame.getObjectOffset(Index) : Index);
    llvm::AAMDNodes Alias = MMO.getAAInfo();
    Add(identify(MMO.getValue()), identify(Alias.TBAA), identify(Alias.Scope),
        identify(Alias.NoAlias));
  }

  template <typename Node> uint64_t identify(const Node *Object) const {
    if (!Object || !Names)
      return reinterpret_cast<uintptr_t>(Object);
    std::string Name;
    llvm::raw_string_ostream OS(Name);
    if constexpr (std::is_same_v<Node, llvm::Value>)
      Object->printAsOperand(OS, false, *Names);
    else
      Object->printAsOperand(OS, *Names);
    // Metadata that only machine code uses has no number, and is printed as its address.
    return llvm::xxh3_64bits(llvm::StringRef(Name).take_until([](char C) { return C == '<'; }));
  }

  const llvm::MachineFrameInfo &Frame;
  llvm::ModuleSlotTracker *Names;
  llvm::SmallVector<uint64_t, 16> Fields;
};

} // namespace regcert

#endif
