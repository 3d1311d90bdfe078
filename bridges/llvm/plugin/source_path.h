// The source files that debug information names.
#pragma once
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/Path.h"

namespace regcert {

/// The file of `Scope`, joined to its compilation directory. It is empty if `Scope` is null.
inline std::string getSourcePath(const llvm::DIScope *Scope) {
  if (!Scope || Scope->getFilename().empty())
    return "";
  llvm::SmallString<256> Path;
  if (llvm::sys::path::is_relative(Scope->getFilename()))
    Path = Scope->getDirectory();
  llvm::sys::path::append(Path, Scope->getFilename());
  llvm::sys::path::remove_dots(Path);
  return std::string(Path);
}

/// The file of the line of `MI`, or an empty string if that is the file of its function.
inline std::string getIncludedPath(const llvm::MachineInstr &MI) {
  const llvm::DILocation *Location = MI.getDebugLoc().get();
  const llvm::DISubprogram *Subprogram = MI.getMF()->getFunction().getSubprogram();
  if (!Location || (Subprogram && Location->getFile() == Subprogram->getFile()))
    return "";
  return getSourcePath(Location->getScope());
}

} // namespace regcert
