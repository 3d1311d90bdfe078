// The description of a target, as one function sees it. src/wire/target.rs reads it.
#include "export.h"
#include "versions.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Function.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace regcert {
namespace {

void describeRegisters(const TargetRegisterInfo &TRI, const BitVector &Reserved, wire::Writer &W) {
  W.number(TRI.getNumSubRegIndices() - 1);
  for (unsigned Index = 1; Index < TRI.getNumSubRegIndices(); ++Index) {
    W.number(TRI.getSubRegIdxOffset(Index));
    W.number(TRI.getSubRegIdxSize(Index));
  }
  W.number(TRI.getNumRegs() - 1);
  for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg) {
    W.text(TRI.getName(Reg));
    W.bits(Reserved.test(Reg), TRI.isConstantPhysReg(Reg), TRI.isArtificial(Reg));
    W.number(range_size(TRI.subregs(Reg)));
    for (MCSubRegIndexIterator Part(Reg, &TRI); Part.isValid(); ++Part) {
      W.number(Part.getSubRegIndex());
      W.number(Part.getSubReg().id());
    }
    W.numbers(map_range(TRI.regunits(Reg), [](MCRegUnit Unit) { return unsigned(Unit); }));
  }
}

void describeClasses(const MachineFunction &MF, const TargetRegisterInfo &TRI, wire::Writer &W) {
  W.number(TRI.getNumRegClasses());
  for (unsigned Index = 0; Index < TRI.getNumRegClasses(); ++Index) {
    const TargetRegisterClass *Class = TRI.getRegClass(Index);
    W.text(TRI.getRegClassName(Class));
    W.number(TRI.getRegSizeInBits(*Class).getKnownMinValue());
    W.numbers(Class->getRegisters());
    W.numbers(Class->isAllocatable() ? allocationOrder(*Class, MF) : ArrayRef<MCPhysReg>());
    W.number((Class->isAllocatable() ? TRI.getLargestLegalSuperClass(Class, MF) : Class)->getID());
  }
}

} // namespace

void Exporter::exportTarget(const MachineFunction &MF, bool VectorsOnly, wire::Writer &W) {
  const TargetSubtargetInfo &Subtarget = MF.getSubtarget();
  const TargetRegisterInfo &TRI = *Subtarget.getRegisterInfo();
  // Allocators work the reserved set out afresh, so the frozen one may be stale.
  BitVector Reserved = TRI.getReservedRegs(MF);
  SmallVector<MCPhysReg, 64> CalleeSaved;
  for (const MCPhysReg *Reg = MF.getRegInfo().getCalleeSavedRegs(); Reg && *Reg; ++Reg)
    CalleeSaved.push_back(*Reg);

  std::string Key;
  wire::Writer K(Key);
  K.number(reinterpret_cast<uintptr_t>(&Subtarget));
  K.bits(VectorsOnly, MF.getFunction().hasMinSize());
  K.numbers(Reserved.getData());
  K.numbers(CalleeSaved);
  auto [Known, IsNew] = Targets.try_emplace(Key, Targets.size());
  W.number(Known->second);

  std::string Description;
  if (IsNew) {
    wire::Writer D(Description);
    D.text(MF.getTarget().getTargetTriple().str());
    D.text(Triple::getArchTypeName(MF.getTarget().getTargetTriple().getArch()));
    D.bits(VectorsOnly);
    std::vector<const char *> Features = featureNames(Subtarget);
    D.number(Features.size());
    for (const char *Feature : Features)
      D.text(Feature);
    describeRegisters(TRI, Reserved, D);
    describeClasses(MF, TRI, D);
    D.numbers(CalleeSaved);
  }
  W.text(Description);
}

} // namespace regcert
