// What differs between LLVM 22, which clang has, and LLVM 23, which rustc has.
#pragma once
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Function.h"

namespace regcert {

inline std::optional<uint64_t> entryCount(const llvm::Function &F) {
  auto Count = F.getEntryCount();
#if LLVM_VERSION_MAJOR >= 23
  return Count;
#else
  return Count ? std::optional(Count->getCount()) : std::nullopt;
#endif
}

inline std::vector<const char *> featureNames(const llvm::TargetSubtargetInfo &Subtarget) {
  std::vector<const char *> Names;
  for (const auto &Feature : Subtarget.getEnabledProcessorFeatures())
#if LLVM_VERSION_MAJOR >= 23
    Names.push_back(Feature->key());
#else
    Names.push_back(Feature.Key);
#endif
  return Names;
}

inline llvm::ArrayRef<llvm::MCPhysReg> allocationOrder(const llvm::TargetRegisterClass &Class,
                                                       const llvm::MachineFunction &MF) {
#if LLVM_VERSION_MAJOR >= 23
  return MF.getSubtarget().getRegisterInfo()->getRawAllocationOrder(Class, MF);
#else
  return Class.getRawAllocationOrder(MF);
#endif
}

inline llvm::MachineInstr *foldSlot(const llvm::TargetInstrInfo &TII, llvm::MachineInstr &MI,
                                    llvm::ArrayRef<unsigned> Operands, int Slot) {
#if LLVM_VERSION_MAJOR >= 23
  llvm::MachineInstr *Copy = nullptr;
  return TII.foldMemoryOperand(MI, Operands, Slot, Copy);
#else
  return TII.foldMemoryOperand(MI, Operands, Slot);
#endif
}

} // namespace regcert
