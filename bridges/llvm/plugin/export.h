// Reports what LLVM holds, as raw facts. Every reading of them is made in Rust.
#ifndef REGCERT_EXPORT_H
#define REGCERT_EXPORT_H

#include "wire.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/ModuleSlotTracker.h"

namespace regcert {

/// Whether messages list the instruction. Ordinals count only those that they do.
inline bool isExported(const llvm::MachineInstr &MI) { return !MI.isDebugOrPseudoInstr(); }

/// Writes the messages of one module. It describes each target once, in the first message that
/// needs it.
class Exporter {
public:
  /// `ReadsMir` says that another process writes the other export of each function.
  explicit Exporter(bool ReadsMir = false) : ReadsMir(ReadsMir) {}

  /// `Frequencies` may be null. `VectorsOnly` says that the allocator run to come leaves scalar
  /// registers virtual.
  void exportBefore(llvm::MachineFunction &MF, const llvm::MachineBlockFrequencyInfo *Frequencies,
                    std::string &Out, bool VectorsOnly = false);
  void exportAfter(llvm::MachineFunction &MF, std::string &Out);

private:
  void exportTarget(const llvm::MachineFunction &MF, bool VectorsOnly, wire::Writer &W);
  llvm::ModuleSlotTracker *getNames(const llvm::MachineFunction &MF);

  const bool ReadsMir;
  std::optional<llvm::ModuleSlotTracker> Names;
  /// The number of each target described, by all that its description depends on.
  llvm::StringMap<unsigned> Targets;
  /// Numbers that stand for the names of globals and labels that have none.
  llvm::DenseMap<const void *, unsigned> Unnamed;
};

} // namespace regcert

#endif
