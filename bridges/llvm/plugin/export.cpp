// A machine function, before or after allocation. src/wire/function.rs reads it.
//
// An instruction is written as its head, which is all that allocation must leave alone, then the
// registers, blocks and spill slots that fill the head's gaps. Equal heads are equal bytes.
#include "export.h"
#include "calls.h"
#include "memory.h"
#include "source_path.h"
#include "versions.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSymbol.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace regcert {
namespace {

class FunctionWriter {
public:
  FunctionWriter(MachineFunction &MF, wire::Stage Stage, DenseMap<const void *, unsigned> &Unnamed,
                 ModuleSlotTracker *Names, wire::Writer &W)
      : MF(MF), TII(*MF.getSubtarget().getInstrInfo()), TRI(*MF.getSubtarget().getRegisterInfo()),
        Frame(MF.getFrameInfo()), Stage(Stage), Unnamed(Unnamed), W(W), Calls(MF),
        Memory(MF, Names), ArgumentBase(findArgumentBase()), ReadsMir(Names != nullptr) {}

  void function(const MachineBlockFrequencyInfo *Frequencies) {
    W.text(MF.getName());
    const DISubprogram *Subprogram = MF.getFunction().getSubprogram();
    W.text(getSourcePath(Subprogram));
    W.bits(MF.getRegInfo().tracksLiveness(), Calls.hasBuiltinSetjmp(), MF.hasEHFunclets(),
           MF.getTarget().getOptLevel() != CodeGenOptLevel::None, Calls.hasRegisterVariable(),
           ReadsMir || MF.getTarget().getOptLevel() == CodeGenOptLevel::Aggressive);
    auto Count = entryCount(MF.getFunction());
    W.number(!Frequencies ? wire::NoFrequencies : Count ? wire::Profile : wire::Compiler);
    W.number(Count.value_or(0));
    // SjLj exceptions reach a landing pad by a jump that restores no register.
    bool UsesSjLj = MF.getTarget().getExceptionModel() == ExceptionHandling::SjLj;
    W.text(UsesSjLj ? StringRef("\0", 1) : maskBytes(findUnwinderMask()));
    W.number(MF.getSubtarget().getTargetLowering()->getStackPointerRegisterToSaveRestore().id());
    W.number(TRI.getFrameRegister(MF).id());
    W.bits(Frame.hasVarSizedObjects() || Frame.hasOpaqueSPAdjustment());
    W.text(Stage == wire::After ? maskBytes(TRI.getReservedRegs(MF)) : "");
    surroundings();
    virtualRegisters();
    spillSlots();
    jumpTables();
    W.number(MF.size());
    for (const MachineBasicBlock &MBB : MF)
      block(MBB, Frequencies ? Frequencies->getBlockFreq(&MBB).getFrequency() : 1);
  }

private:
  /// The unwinder restores only the registers that the platform's own convention preserves,
  /// whatever the convention of the call.
  const uint32_t *findUnwinderMask() const {
    if (none_of(MF, std::mem_fn(&MachineBasicBlock::isEHPad)))
      return nullptr;
    const uint32_t *Custom = TRI.getCustomEHPadPreservedMask(MF);
    return Custom ? Custom : TRI.getCallPreservedMask(MF, CallingConv::C);
  }

  /// What instructions name only by its number, and the subtarget that gives them their meaning.
  void surroundings() {
    const auto &Constants = MF.getConstantPool()->getConstants();
    W.number(1 + Constants.size());
    const FeatureBitset &Features = MF.getSubtarget().getFeatureBits();
    Word.assign(StringRef(reinterpret_cast<const char *>(&Features), sizeof(Features)));
    raw_svector_ostream OS(Word);
    // What the prologue and the epilogue are made from.
    wire::Writer Properties(Head);
    Head.clear();
    Properties.bits(Frame.adjustsStack(), Frame.hasCalls(), Frame.isFrameAddressTaken(),
                    Frame.isReturnAddressTaken(), Frame.hasOpaqueSPAdjustment(), Frame.hasVAStart(),
                    Frame.hasTailCall(), Frame.hasStackMap(), Frame.hasPatchPoint(),
                    MF.exposesReturnsTwice(), MF.callsEHReturn(), MF.callsUnwindInit());
    Properties.numbers(std::array<int64_t, 4>{
        Frame.getStackProtectorIndex(), Frame.getOffsetAdjustment(), int64_t(Frame.getStackSize()),
        int64_t(Frame.getMaxCallFrameSize())});
    for (const MCPhysReg *Reg = MF.getRegInfo().getCalleeSavedRegs(); Reg && *Reg; ++Reg)
      Properties.number(*Reg);
    OS << Head << '\0';
    // Reading MIR renumbers the fixed objects.
    SmallVector<std::array<int64_t, 5>, 16> Objects;
    for (int Index = Frame.getObjectIndexBegin(); Index < Frame.getObjectIndexEnd(); ++Index)
      if (!Frame.isDeadObjectIndex(Index) && !isSlot(Index))
        Objects.push_back({std::max(Index, -1), Frame.getObjectOffset(Index),
                           Frame.getObjectSize(Index), Log2(Frame.getObjectAlign(Index)),
                           Frame.getStackID(Index)});
    sort(Objects);
    OS.write(reinterpret_cast<const char *>(Objects.data()), Objects.size_in_bytes());
    W.text(Word);
    for (const MachineConstantPoolEntry &Entry : Constants) {
      Word.clear();
      if (Entry.isMachineConstantPoolEntry())
        Entry.Val.MachineCPVal->print(OS);
      else
        Entry.Val.ConstVal->printAsOperand(OS);
      W.text(Word);
    }
  }

  void virtualRegisters() {
    const MachineRegisterInfo &MRI = MF.getRegInfo();
    W.number(MRI.getNumVirtRegs());
    for (unsigned Index = 0; Index < MRI.getNumVirtRegs(); ++Index)
      W.number(classNumber(MRI.getRegClassOrNull(Register::index2VirtReg(Index))));
  }

  void spillSlots() {
    W.number(Frame.getObjectIndexEnd());
    for (int Index = 0; Index < Frame.getObjectIndexEnd(); ++Index) {
      bool IsSlot = isSlot(Index) && !Frame.isDeadObjectIndex(Index);
      bool IsScalable = Frame.hasScalableStackID(Index);
      bool HasRoom = IsScalable || Frame.getStackID(Index) == TargetStackID::Default;
      W.number(IsSlot && HasRoom ? Frame.getObjectSize(Index) : 0);
      W.number(Log2(Frame.getObjectAlign(Index)));
      W.bits(IsScalable);
    }
  }

  void jumpTables() {
    const MachineJumpTableInfo *Info = MF.getJumpTableInfo();
    W.number(Info ? Info->getJumpTables().size() : 0);
    if (Info)
      for (const MachineJumpTableEntry &Table : Info->getJumpTables())
        W.numbers(map_range(Table.MBBs, [](const auto *To) { return To->getNumber(); }));
  }

  void block(const MachineBasicBlock &MBB, uint64_t Frequency) {
    W.number(MBB.getNumber());
    W.bits(MBB.isEHPad());
    W.number(Frequency);
    W.number(MBB.succ_size());
    for (auto To = MBB.succ_begin(); To != MBB.succ_end(); ++To) {
      W.number((*To)->getNumber());
      W.number(MBB.getSuccProbability(To).getNumerator());
      W.bits(Stage == wire::Before && !(*To)->isMachineBlockAddressTaken() &&
             MBB.canSplitCriticalEdge(*To));
    }
    liveIns(MBB);
    W.number(count_if(MBB.instrs(), isExported));
    for (const MachineInstr &MI : MBB.instrs())
      if (isExported(MI))
        instruction(MI);
  }

  /// As `LivePhysRegs` reads them: some lanes of a register stand for the parts that have them.
  void liveIns(const MachineBasicBlock &MBB) {
    Numbers.clear();
    for (const auto &LiveIn : MBB.liveins_dbg()) {
      MCSubRegIndexIterator Part(LiveIn.PhysReg, &TRI);
      if (LiveIn.LaneMask.all() || !Part.isValid())
        Numbers.push_back(LiveIn.PhysReg.id());
      for (; !LiveIn.LaneMask.all() && Part.isValid(); ++Part)
        if ((LiveIn.LaneMask & TRI.getSubRegIndexLaneMask(Part.getSubRegIndex())).any())
          Numbers.push_back(Part.getSubReg().id());
    }
    W.numbers(Numbers);
  }

  void instruction(const MachineInstr &MI) {
    // Allocation adds and removes trailing implicit operands, so they are no part of the head.
    unsigned HeadSize = MI.getNumOperands();
    for (; HeadSize > 0; --HeadSize) {
      const MachineOperand &Last = MI.getOperand(HeadSize - 1);
      if (!Last.isReg() || !Last.isImplicit() || Last.isTied())
        break;
    }
    Head.clear();
    Numbers.clear();
    head(MI, HeadSize);
    W.text(Head);
    W.numbers(Numbers);

    bool MayFloat = Stage == wire::Before && mayFloat(MI);
    W.bits(MayFloat, MayFloat && TII.isAsCheapAsAMove(MI), TII.isUnspillableTerminator(&MI));
    W.number(MI.getDebugLoc() ? MI.getDebugLoc().getLine() : 0);
    W.text(Stage == wire::Before ? getIncludedPath(MI) : "");
    W.number(MI.getFlags());
    Memory.write(MI, W);
    auto IsRegister = [&](const MachineOperand &MO) {
      return MO.isReg() && MO.getReg() && !isWord(MO);
    };
    W.number(count_if(MI.operands(), IsRegister));
    for (const MachineOperand &MO : make_filter_range(MI.operands(), IsRegister)) {
      Register Reg = MO.getReg();
      W.bits(Reg.isVirtual(), MO.isDef(), MO.isUndef(), MO.isKill() || MO.isDead(),
             Reg.isPhysical() && MO.isRenamable(), MO.isEarlyClobber());
      W.number(Reg.isVirtual() ? Reg.virtRegIndex() : Reg.id());
      W.number(MO.getSubReg());
      W.number(MO.getOperandNo());
    }
  }

  /// A constant register or the program counter is spelled out like an immediate, unless the
  /// instruction may be a move from it.
  bool isWord(const MachineOperand &MO) const {
    Register Reg = MO.getReg();
    if (!Reg.isPhysical() || (!TRI.isConstantPhysReg(Reg) && Reg != TRI.getProgramCounter()))
      return false;
    const MachineInstr &MI = *MO.getParent();
    return !MO.isTied() && !MI.isCopyLike() &&
           none_of(MI.operands(), [&](const MachineOperand &Other) { return isSlot(Other); });
  }

  bool isSlot(const MachineOperand &MO) const { return MO.isFI() && isSlot(MO.getIndex()); }

  bool isSlot(int Index) const {
    return Index >= 0 && Frame.isSpillSlotObjectIndex(Index) && Index != ArgumentBase;
  }

  /// If inline assembly clobbers x86's base pointer, the function starts with an instruction that
  /// stands for part of the prologue. The object that it names is no allocator's slot.
  int findArgumentBase() const {
    auto First = MF.empty() ? MachineBasicBlock::iterator() : MF.front().getFirstNonDebugInstr();
    bool IsFound =
        !MF.empty() && First != MF.front().end() && TII.getName(First->getOpcode()) == "PLEA64r";
    return IsFound && First->getOperand(1).isFI() ? First->getOperand(1).getIndex() : -1;
  }

  /// Whether LLVM's spiller may recompute the instruction, or fold it into its user.
  bool mayFloat(const MachineInstr &MI) const {
    bool SawStore = true;
    return TII.isReMaterializable(MI) || (MI.canFoldAsLoad() && MI.isSafeToMove(SawStore));
  }

  void head(const MachineInstr &MI, unsigned Size) {
    wire::Writer H(Head);
    H.text(TII.getName(MI.getOpcode()));
    CallFacts::Answer Twice = Calls.classify(MI);
    H.bits(MI.isTerminator(), MI.isCall(), MI.isBarrier(), MI.isUnconditionalBranch(),
           MI.isIndirectBranch(), Twice == CallFacts::Yes, Twice == CallFacts::Unknown,
           MI.isBundled(), MI.mayLoad(), MI.isDereferenceableInvariantLoad());
    for (unsigned Index = 0; Index < Size; ++Index)
      operand(MI, Index, H);
    for (const MCSymbol *Label : {MI.getPreInstrSymbol(), MI.getPostInstrSymbol()})
      if (Label) {
        H.number(wire::Text);
        H.text(label(*Label));
      }
  }

  void operand(const MachineInstr &MI, unsigned Index, wire::Writer &H) {
    const MachineOperand &MO = MI.getOperand(Index);
    if (MO.isReg() && !MO.getReg()) {
      H.number(wire::NoRegister);
    } else if (MO.isReg() && !isWord(MO)) {
      H.number(wire::Register);
      H.bits(MO.isDef(), MO.isEarlyClobber());
      H.number(MO.isDef() && MO.isTied() ? MI.findTiedOperandIdx(Index) + 1 : 0);
      H.number(classNumber(MI.getRegClassConstraint(Index, &TII, &TRI)));
    } else if (MO.isImm()) {
      H.number(wire::Integer);
      H.number(MO.getImm());
    } else if (MO.isMBB() && (MI.isTerminator() || MI.isCall() || MI.isInlineAsm())) {
      H.number(wire::Block);
      Numbers.push_back(MO.getMBB()->getNumber());
    } else if (isSlot(MO)) {
      H.number(wire::Slot);
      Numbers.push_back(MO.getIndex());
    } else if (MO.isRegMask()) {
      H.number(wire::Mask);
      H.text(maskBytes(MO.getRegMask()));
    } else {
      Word.clear();
      raw_svector_ostream OS(Word);
      symbol(MO, OS);
      H.number(wire::Text);
      H.text(Word);
    }
  }

  void symbol(const MachineOperand &MO, raw_ostream &OS) {
    if (MO.isReg()) {
      OS << '$' << StringRef(TRI.getName(MO.getReg())).lower();
    } else if (MO.isGlobal()) {
      global(*MO.getGlobal(), OS);
    } else if (MO.isSymbol()) {
      OS << '&' << MO.getSymbolName();
    } else if (MO.isMBB()) {
      OS << "block." << MO.getMBB()->getNumber();
    } else if (MO.isFI() && MO.getIndex() < 0) {
      OS << "fixed." << Frame.getObjectOffset(MO.getIndex());
    } else if (MO.isFI()) {
      OS << "stack." << MO.getIndex();
    } else if (MO.isCPI()) {
      constant(MO.getIndex(), OS);
    } else if (MO.isJTI()) {
      OS << "table." << MO.getIndex();
    } else if (MO.isBlockAddress()) {
      const BasicBlock &To = *MO.getBlockAddress()->getBasicBlock();
      OS << "address." << std::distance(To.getParent()->begin(), To.getIterator());
      global(*To.getParent(), OS);
    } else if (MO.isMCSymbol()) {
      OS << label(*MO.getMCSymbol());
    } else if (MO.isMetadata()) {
      OS << "metadata";
    } else if (MO.isCFIIndex()) {
      OS << "cfi." << MO.getCFIIndex();
    } else {
      MO.print(OS, &TRI);
      return;
    }
    bool HasOffset =
        MO.isGlobal() || MO.isSymbol() || MO.isMCSymbol() || MO.isCPI() || MO.isBlockAddress();
    if (HasOffset && MO.getOffset())
      OS << "+" << MO.getOffset();
    if (MO.getTargetFlags())
      OS << "/" << MO.getTargetFlags();
  }

  /// A temporary label has a name only when the output is assembly.
  std::string label(const MCSymbol &Label) {
    if (!Label.getName().empty())
      return Label.getName().str();
    return "label." + utostr(Unnamed.try_emplace(&Label, Unnamed.size()).first->second);
  }

  void global(const GlobalValue &Value, raw_ostream &OS) {
    if (Value.hasName()) {
      OS << '@' << Value.getName();
      return;
    }
    if (!Unnamed.contains(&Value))
      for (const GlobalValue &Other : Value.getParent()->global_values())
        if (!Other.hasName())
          Unnamed.try_emplace(&Other, Unnamed.size());
    OS << "unnamed." << Unnamed.lookup(&Value);
  }

  /// The spiller adds aligned all-zero and all-one constants to the pool, so those go by their
  /// contents.
  void constant(unsigned Index, raw_ostream &OS) const {
    const MachineConstantPoolEntry &Entry = MF.getConstantPool()->getConstants()[Index];
    const Constant *Value = Entry.isMachineConstantPoolEntry() ? nullptr : Entry.Val.ConstVal;
    unsigned Bytes = Entry.getSizeInBytes(MF.getDataLayout());
    if (Value && (Value->isNullValue() || Value->isAllOnesValue()) && Entry.getAlign() >= Bytes)
      OS << (Value->isNullValue() ? "zeros." : "ones.") << 8 * Bytes;
    else
      OS << "const." << Index;
  }

  StringRef maskBytes(const uint32_t *Mask) const {
    size_t Bytes = Mask ? sizeof(*Mask) * MachineOperand::getRegMaskSize(TRI.getNumRegs()) : 0;
    return {reinterpret_cast<const char *>(Mask), Bytes};
  }

  static StringRef maskBytes(const BitVector &Set) {
    return {reinterpret_cast<const char *>(Set.getData().data()), divideCeil(Set.size(), 8)};
  }

  static unsigned classNumber(const TargetRegisterClass *Class) {
    return Class ? Class->getID() + 1 : 0;
  }

  MachineFunction &MF;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  const MachineFrameInfo &Frame;
  wire::Stage Stage;
  DenseMap<const void *, unsigned> &Unnamed;
  wire::Writer &W;
  const CallFacts Calls;
  MemoryOperandWriter Memory;
  const int ArgumentBase;
  const bool ReadsMir;
  // Scratch space.
  std::string Head;
  SmallString<64> Word;
  SmallVector<unsigned, 32> Numbers;
};

} // namespace

ModuleSlotTracker *Exporter::getNames(const MachineFunction &MF) {
  if (ReadsMir && !Names)
    Names.emplace(MF.getFunction().getParent());
  return Names ? &*Names : nullptr;
}

void Exporter::exportBefore(MachineFunction &MF, const MachineBlockFrequencyInfo *Frequencies,
                            std::string &Out, bool VectorsOnly) {
  wire::Writer W(Out);
  W.number(wire::Version);
  W.number(wire::Before);
  exportTarget(MF, VectorsOnly, W);
  FunctionWriter(MF, wire::Before, Unnamed, getNames(MF), W).function(Frequencies);
}

void Exporter::exportAfter(MachineFunction &MF, std::string &Out) {
  wire::Writer W(Out);
  W.number(wire::Version);
  W.number(wire::After);
  FunctionWriter(MF, wire::After, Unnamed, getNames(MF), W).function(nullptr);
}

} // namespace regcert
