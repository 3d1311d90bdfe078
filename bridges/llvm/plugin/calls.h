// What a function's IR says of its calls: above all, which of them return twice.
#ifndef REGCERT_CALLS_H
#define REGCERT_CALLS_H

#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace regcert {

/// The IR marks calls, and machine instructions keep only their callee, if they name one at all.
class CallFacts {
public:
  enum Answer { No, Yes, Unknown };

  explicit CallFacts(const llvm::MachineFunction &MF) {
    for (const llvm::Instruction &I : instructions(MF.getFunction()))
      if (const auto *Call = llvm::dyn_cast<llvm::CallBase>(&I)) {
        HasBuiltinSetjmp |= Call->getIntrinsicID() == llvm::Intrinsic::eh_sjlj_setjmp;
        HasRegisterVariable |= Call->getIntrinsicID() == llvm::Intrinsic::read_register ||
                               Call->getIntrinsicID() == llvm::Intrinsic::read_volatile_register;
        if (Call->hasFnAttr(llvm::Attribute::ReturnsTwice))
          Callees.insert(Call->getCalledFunction());
      }
    // A MIR file may set the flag and omit the IR.
    if (MF.exposesReturnsTwice() && Callees.empty())
      Callees.insert(nullptr);
  }

  /// Whether the IR uses `__builtin_setjmp`, which is no call in machine code.
  bool hasBuiltinSetjmp() const { return HasBuiltinSetjmp; }

  /// Whether the IR reads a global register variable, which any callee may assign.
  bool hasRegisterVariable() const { return HasRegisterVariable; }

  Answer classify(const llvm::MachineInstr &MI) const {
    if (!MI.isCall())
      return No;
    const llvm::Function *Callee = findCallee(MI);
    if (Callee && Callee->hasFnAttribute(llvm::Attribute::ReturnsTwice))
      return Yes;
    bool IsExcluded = Callee && !Callees.contains(Callee) && !Callees.contains(nullptr);
    return Callees.empty() || IsExcluded ? No : Unknown;
  }

private:
  /// A patchpoint or a statepoint may name a function that it does not call.
  static const llvm::Function *findCallee(const llvm::MachineInstr &MI) {
    if (MI.getOpcode() <= llvm::TargetOpcode::GENERIC_OP_END)
      return nullptr;
    for (const llvm::MachineOperand &MO : MI.operands())
      if (MO.isGlobal())
        return llvm::dyn_cast<llvm::Function>(MO.getGlobal());
    return nullptr;
  }

  /// The callees of the marked calls. Null stands for any callee.
  llvm::SmallPtrSet<const llvm::Function *, 2> Callees;
  bool HasBuiltinSetjmp = false, HasRegisterVariable = false;
};

} // namespace regcert

#endif
