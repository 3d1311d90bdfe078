// Prints MIR samples of each opcode of a target that defines part of a register cell.
// Usage: list_opcodes TRIPLE
//
// Each line has four fields, separated by tabs: the opcode, `real` or `pseudo`, its partial defs as
// `register:width`, and the instruction.
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include <set>

using namespace llvm;

namespace {

/// Which members of their classes a sample's operands are. Late passes choose an encoding by them.
enum class Registers : uint8_t {
  /// The defs differ from each other and from the untied uses.
  Distinct,
  /// The first use is the first def, so that a two-address form would do.
  Shared,
  /// The vector registers that only EVEX can encode.
  Extended,
};

/// AArch64's operand for `msl #8`.
constexpr int ShiftInOnes = 264;

class Sampler {
public:
  Sampler(const TargetSubtargetInfo &Subtarget, bool IsX86)
      : TII(*Subtarget.getInstrInfo()), TRI(*Subtarget.getRegisterInfo()), IsX86(IsX86) {}

  void printSamples() const {
    for (unsigned Opcode = TargetOpcode::GENERIC_OP_END + 1; Opcode < TII.getNumOpcodes();
         ++Opcode) {
      const MCInstrDesc &Desc = TII.get(Opcode);
      // A custom inserter replaces its opcode before register allocation.
      if (Desc.isCall() || Desc.isTerminator() || Desc.usesCustomInsertionHook())
        continue;
      std::set<std::string> Lines = {formatSample(Desc, Registers::Distinct, 1)};
      // No one immediate is valid for all of AArch64's shifts, scales and offsets.
      if (!IsX86)
        Lines.insert(formatSample(Desc, Registers::Distinct,
                                  TII.getName(Opcode).ends_with("_msl") ? ShiftInOnes : 0));
      if (IsX86 && TII.getName(Opcode).contains("_ND"))
        Lines.insert(formatSample(Desc, Registers::Shared, 1));
      if (IsX86 && isPseudo(Desc))
        Lines.insert(formatSample(Desc, Registers::Extended, 1));
      for (const std::string &Line : Lines)
        outs() << Line;
    }
  }

private:
  bool isPseudo(const MCInstrDesc &Desc) const {
    constexpr uint64_t X86FormMask = 127;
    return IsX86 ? (Desc.TSFlags & X86FormMask) == 0 : Desc.isPseudo();
  }

  std::string getName(MCRegister Reg) const { return StringRef(TRI.getName(Reg)).lower(); }

  std::string chooseRegister(const MCInstrDesc &Desc, unsigned Index, Registers Choice) const {
    if (int Def = Desc.getOperandConstraint(Index, MCOI::TIED_TO); Def >= 0)
      return chooseRegister(Desc, Def, Choice);
    const TargetRegisterClass &Class = *TII.getRegClass(Desc, Index);
    StringRef ClassName = TRI.getRegClassName(&Class);
    if (ClassName == "SEGMENT_REG")
      return Index + 1 == Desc.getNumOperands() && Index < 4 ? "fs" : "noreg";
    // run_aarch64.c puts the address of its memory there.
    bool IsSwap = TII.getName(Desc.getOpcode()).starts_with("CMP_SWAP");
    if (ClassName == "GPR64sp" || (IsSwap && Index == Desc.getNumDefs()))
      return "x20";
    unsigned Member = Index < Desc.getNumDefs() ? Index : IsX86 ? 2 : 5;
    if (Choice == Registers::Shared && Index == Desc.getNumDefs())
      Member = 0;
    if (Choice == Registers::Extended && ClassName.starts_with("VR") && Class.getNumRegs() == 32)
      Member += 16;
    return getName(Class.getRegister(std::min(Member, Class.getNumRegs() - 1)));
  }

  /// ` name:width` for each member of `Name` that has bits above it in its cell.
  std::string formatPartialDefs(StringRef Name, unsigned ClassWidth) const {
    static const std::pair<Regex, unsigned> X86[] = {
        {Regex("^[a-d][lh]$"), 8},        {Regex("^([a-d]x|[sd]i)$"), 16},
        {Regex("^e([a-d]x|[sd]i)$"), 32}, {Regex("^xmm[0-9]+$"), 128},
        {Regex("^ymm[0-9]+$"), 256},      {Regex("^k[0-7]$"), 0}};
    static const std::pair<Regex, unsigned> AArch64[] = {{Regex("^b[0-9]+$"), 8},
                                                         {Regex("^h[0-9]+$"), 16},
                                                         {Regex("^[sw][0-9]+$"), 32},
                                                         {Regex("^d[0-9]+$"), 64},
                                                         {Regex("^q[0-9]+$"), 128}};
    std::string Defs;
    for (StringRef Member : split(Name, '_'))
      for (const auto &[Pattern, RegisterWidth] : IsX86 ? ArrayRef(X86) : ArrayRef(AArch64)) {
        // A mask register has one name for every width.
        bool IsMask = RegisterWidth == 0;
        bool IsPartial = IsMask ? ClassWidth > 0 && ClassWidth < 64 && Member == Name
                                : ClassWidth == 0 || ClassWidth >= RegisterWidth;
        if (IsPartial && Pattern.match(Member))
          Defs += " " + Member.str() + ":" + std::to_string(IsMask ? ClassWidth : RegisterWidth);
      }
    return Defs;
  }

  /// One line of output, or nothing if the opcode has no partial def.
  std::string formatSample(const MCInstrDesc &Desc, Registers Choice, int Immediate) const {
    SmallVector<std::string> Defs, Uses;
    std::string PartialDefs;
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
      const TargetRegisterClass *Class = TII.getRegClass(Desc, Index);
      if (!Class) {
        Uses.push_back(std::to_string(Immediate));
        continue;
      }
      std::string Name = chooseRegister(Desc, Index, Choice);
      bool IsDef = Index < Desc.getNumDefs();
      (IsDef ? Defs : Uses).push_back("$" + Name);
      if (IsDef)
        PartialDefs += formatPartialDefs(Name, TRI.getRegSizeInBits(*Class).getKnownMinValue());
    }
    for (MCPhysReg Reg : Desc.implicit_defs()) {
      Uses.push_back("implicit-def $" + getName(Reg));
      // `MUL8r` lists both `al` and `ax`, and writes the larger.
      auto Contains = [&](MCPhysReg Other) { return TRI.isSuperRegister(Reg, Other); };
      if (none_of(Desc.implicit_defs(), Contains))
        PartialDefs += formatPartialDefs(getName(Reg), 0);
    }
    for (MCPhysReg Reg : Desc.implicit_uses())
      Uses.push_back("implicit $" + getName(Reg));
    if (PartialDefs.empty())
      return "";
    std::string Opcode = TII.getName(Desc.getOpcode()).str();
    return Opcode + (isPseudo(Desc) ? "\tpseudo\t" : "\treal\t") + PartialDefs.substr(1) + "\t" +
           (Defs.empty() ? "" : join(Defs, ", ") + " = ") + Opcode + " " + join(Uses, ", ") + "\n";
  }

  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  bool IsX86;
};

} // namespace

int main(int ArgumentCount, char **Arguments) {
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();
  Triple TT(ArgumentCount == 2 ? Arguments[1] : "");
  std::string Error;
  const Target *Backend = TargetRegistry::lookupTarget(TT, Error);
  if (!Backend) {
    errs() << "usage: list_opcodes TRIPLE: " << Error << '\n';
    return 2;
  }
  std::unique_ptr<TargetMachine> TM(Backend->createTargetMachine(TT, "", "", {}, Reloc::PIC_));
  LLVMContext Context;
  Module M("samples", Context);
  M.setDataLayout(TM->createDataLayout());
  Function *F = Function::Create(FunctionType::get(Type::getVoidTy(Context), false),
                                 Function::ExternalLinkage, "f", M);
  Sampler(*TM->getSubtargetImpl(*F), TT.isX86()).printSamples();
}
