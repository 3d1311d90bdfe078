// Rewrites a function as regcert says. src/apply/script.rs defines the script.
#pragma once
#include "llvm/ADT/ArrayRef.h"
#include "llvm/CodeGen/MachineFunction.h"
#include <vector>

namespace regcert {

/// Describes the debug instructions of `MF`, for which the script must find places.
std::vector<uint32_t> exportDebugInstructions(llvm::MachineFunction &MF);

/// Rebuilds `MF` on physical registers. Nothing trusts this: the result is exported and proved.
void applyScript(llvm::MachineFunction &MF, llvm::ArrayRef<uint32_t> Script);

} // namespace regcert
