// Prints src/equation/x86.txt from LLVM's own tables and code. src/equation/table.rs has the
// format, and x86_table.sh the command.
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/X86FoldTablesUtils.h"
#include "llvm/Target/TargetMachine.h"
#include <map>

// From lib/Target/X86/X86InstrFoldTables.h, which LLVM does not install.
namespace llvm {
struct X86FoldTableEntry {
  unsigned KeyOp;
  unsigned DstOp;
  uint16_t Flags;
};
const X86FoldTableEntry *lookupTwoAddrFoldTable(unsigned RegOp);
const X86FoldTableEntry *lookupFoldTable(unsigned RegOp, unsigned OpNum);
const X86FoldTableEntry *lookupBroadcastFoldTable(unsigned RegOp, unsigned OpNum);
} // namespace llvm

using namespace llvm;

namespace {

constexpr unsigned FoldablePositions = 5;

class Generator {
public:
  Generator(MachineFunction &MF, MCInstPrinter &Printer)
      : MF(MF), TII(*MF.getSubtarget().getInstrInfo()), Printer(Printer),
        Block(*MF.CreateMachineBasicBlock()) {
    MF.push_back(&Block);
  }

  void print() {
    for (unsigned Opcode = 0; Opcode < TII.getNumOpcodes(); ++Opcode) {
      fold(Opcode, "*", lookupTwoAddrFoldTable(Opcode));
      for (unsigned Position = 0; Position < FoldablePositions; ++Position) {
        fold(Opcode, std::to_string(Position), lookupFoldTable(Opcode, Position));
        fold(Opcode, "b" + std::to_string(Position), lookupBroadcastFoldTable(Opcode, Position));
      }
      // Only an op that can be folded into is ever commuted.
      if (Lines.count(name(Opcode)) && TII.get(Opcode).isCommutable())
        commutes(Opcode);
      load(Opcode);
    }
    for (const auto &[Entries, Name] : Maps)
      Lines[Name] = Entries;
    for (const auto &[Name, Facts] : Lines)
      outs() << Name << Facts << '\n';
  }

private:
  std::string name(unsigned Opcode) const { return TII.getName(Opcode).str(); }

  /// The bits of the memory operand, as Intel syntax names them, or 0.
  unsigned memoryWidth(unsigned Opcode) const {
    const MCInstrDesc &Desc = TII.get(Opcode);
    constexpr uint64_t FormMask = 127; // Form 0 is a pseudo-instruction, which has no syntax.
    if ((Desc.TSFlags & FormMask) == 0)
      return Desc.isCall() && name(Opcode).find("64") != std::string::npos ? 64 : 0;
    MCInst Inst;
    Inst.setOpcode(Opcode);
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
      const TargetRegisterClass *Class = TII.getRegClass(Desc, Index);
      Inst.addOperand(Class ? MCOperand::createReg(Class->getRegister(0))
                            : MCOperand::createImm(1));
    }
    std::string Text;
    raw_string_ostream OS(Text);
    Printer.printInst(&Inst, 0, "", MF.getSubtarget(), OS);
    const std::pair<const char *, unsigned> Sizes[] = {
        {"zmmword ptr", 512}, {"ymmword ptr", 256}, {"xmmword ptr", 128}, {"tbyte ptr", 80},
        {"qword ptr", 64},    {"dword ptr", 32},    {"word ptr", 16},     {"byte ptr", 8}};
    for (auto [Keyword, Bits] : Sizes)
      if (Text.find(Keyword) != std::string::npos)
        return Bits;
    return 0;
  }

  void fold(unsigned Opcode, const std::string &Position, const X86FoldTableEntry *Entry) {
    unsigned Width = Entry ? memoryWidth(Entry->DstOp) : 0;
    if (Width == 0)
      return;
    std::string &Line = Lines[name(Opcode)];
    Line += " " + Position + ":" + name(Entry->DstOp) + ":" + std::to_string(Width);
    if (unsigned Align = (Entry->Flags & TB_ALIGN_MASK) >> TB_ALIGN_SHIFT)
      Line += ":" + std::to_string(1U << Align);
  }

  /// A load that may be folded, has no mask and is no broadcast.
  void load(unsigned Opcode) {
    constexpr unsigned ResultAndAddress = 6;
    const MCInstrDesc &Desc = TII.get(Opcode);
    if (!Desc.canFoldAsLoad() || Desc.getNumOperands() != ResultAndAddress ||
        !TII.getName(Opcode).contains("MOV"))
      return;
    if (unsigned Width = memoryWidth(Opcode))
      Lines[name(Opcode)] += " load:" + std::to_string(Width);
  }

  void commutes(unsigned Opcode) {
    const MCInstrDesc &Desc = TII.get(Opcode);
    for (unsigned First = Desc.getNumDefs(); First < Desc.getNumOperands(); ++First)
      for (unsigned Second = First + 1; Second < Desc.getNumOperands(); ++Second)
        if (TII.getRegClass(Desc, First) && TII.getRegClass(Desc, Second))
          commute(Opcode, First, Second);
  }

  struct Commuted {
    unsigned Opcode;
    std::optional<int64_t> Immediate;
  };

  /// What LLVM makes of an instruction when it exchanges two operands.
  std::optional<Commuted> tryCommute(unsigned Opcode, unsigned First, unsigned Second,
                                     int64_t Immediate) {
    const MCInstrDesc &Desc = TII.get(Opcode);
    MachineInstrBuilder MI = BuildMI(&Block, DebugLoc(), Desc);
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
      if (const TargetRegisterClass *Class = TII.getRegClass(Desc, Index))
        MI.addReg(MF.getRegInfo().createVirtualRegister(Class),
                  getDefRegState(Index < Desc.getNumDefs()));
      else
        MI.addImm(Immediate);
    }
    std::optional<Commuted> Result;
    if (TII.findCommutedOpIndices(*MI, First, Second) &&
        TII.commuteInstruction(*MI, false, First, Second)) {
      Result = {MI->getOpcode(), std::nullopt};
      for (const MachineOperand &MO : MI->operands())
        if (MO.isImm())
          Result->Immediate = MO.getImm();
    }
    MI->eraseFromParent();
    return Result;
  }

  void commute(unsigned Opcode, unsigned First, unsigned Second) {
    const MCInstrDesc &Desc = TII.get(Opcode);
    bool HasImmediate = !TII.getRegClass(Desc, Desc.getNumOperands() - 1);
    unsigned Values = !HasImmediate ? 1 : TII.getName(Opcode).starts_with("CMOV") ? 16 : 256;
    // By new opcode: the new immediate for each old one.
    std::map<unsigned, std::map<unsigned, std::optional<int64_t>>> Results;
    for (unsigned Value = 0; Value < Values; ++Value)
      if (auto Result = tryCommute(Opcode, First, Second, Value))
        Results[Result->Opcode][Value] = Result->Immediate;

    for (const auto &[NewOpcode, Immediates] : Results) {
      std::optional<int64_t> Any = Immediates.begin()->second;
      if (HasImmediate && !Any)
        continue;
      std::string Immediate = HasImmediate ? ":" + map(Immediates)
                              : Any        ? ":" + std::to_string(*Any)
                                           : "";
      bool IsPlain = NewOpcode == Opcode && Immediate.empty();
      Lines[name(Opcode)] += " " + std::to_string(First) + "~" + std::to_string(Second) +
                             (IsPlain ? "" : ":" + name(NewOpcode) + Immediate);
    }
  }

  std::string map(const std::map<unsigned, std::optional<int64_t>> &Immediates) {
    std::string Entries;
    for (unsigned Value = 0; Value <= Immediates.rbegin()->first; ++Value) {
      auto Found = Immediates.find(Value);
      Entries += Found == Immediates.end() ? " -" : " " + std::to_string(*Found->second & 0xff);
    }
    return Maps.try_emplace(Entries, "~" + std::to_string(Maps.size())).first->second;
  }

  MachineFunction &MF;
  const TargetInstrInfo &TII;
  MCInstPrinter &Printer;
  MachineBasicBlock &Block;
  /// The facts of each opcode, and the name of each map of immediates.
  std::map<std::string, std::string> Lines, Maps;
};

} // namespace

int main() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  Triple TT("x86_64-unknown-linux-gnu");
  std::string Error;
  const Target *X86 = TargetRegistry::lookupTarget(TT, Error);
  std::unique_ptr<TargetMachine> TM(X86->createTargetMachine(TT, "x86-64-v4", "", {}, Reloc::PIC_));
  constexpr unsigned IntelSyntax = 1;
  std::unique_ptr<MCInstPrinter> Printer(X86->createMCInstPrinter(
      TT, IntelSyntax, *TM->getMCAsmInfo(), *TM->getMCInstrInfo(), *TM->getMCRegisterInfo()));

  LLVMContext Context;
  Module M("table", Context);
  M.setDataLayout(TM->createDataLayout());
  Function *F = Function::Create(FunctionType::get(Type::getVoidTy(Context), false),
                                 Function::ExternalLinkage, "f", M);
  MachineModuleInfo Info(TM.get());
  Generator(Info.getOrCreateMachineFunction(*F), *Printer).print();
}
