// A plugin that plays a stack-slot colouring with a bug: it makes one seeded change to each
// function, just before regcert's plugin exports it. It works from -O1 on.
//
//   MUTANT_SEED  the seed
//   MUTANT_LOG   a file to which `source <tab> function <tab> kind` is appended for each change
//   MUTANT_ONLY  if set, a file of such lines: other functions are left alone
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include <fstream>
#include <random>

using namespace llvm;

namespace {

/// Each change returns whether it applies to the instruction.
class Mutator {
public:
  Mutator(MachineFunction &MF, uint64_t Seed)
      : MF(MF), TII(*MF.getSubtarget().getInstrInfo()), TRI(*MF.getSubtarget().getRegisterInfo()),
        Random(Seed) {}

  /// The kind of the change made, or null.
  const char *mutate() {
    using Change = bool (Mutator::*)(MachineInstr &);
    const std::pair<const char *, Change> Kinds[] = {
        {"register", &Mutator::otherRegister},
        {"exchange", &Mutator::exchange},
        {"delete", &Mutator::erase},
        {"repeat", &Mutator::repeat},
        {"reorder", &Mutator::reorder},
        {"copy", &Mutator::insertCopy},
        {"slot", &Mutator::otherSlot},
        {"narrow", &Mutator::narrow},
        {"wide-reload", &Mutator::widenReload},
        {"zeroing-copy", &Mutator::zeroByCopy},
        {"implicit-use", &Mutator::dropImplicitUse},
        {"implicit-def", &Mutator::addImplicitDef},
        {"opcode", &Mutator::otherOpcode},
        {"immediate", &Mutator::otherImmediate},
        {"flag", &Mutator::falseFlag},
        {"live-in", &Mutator::dropLiveIn},
        {"memory-operand", &Mutator::changeMemoryOperand},
        {"pad-live-in", &Mutator::overwritePadLiveIn},
        {"unallocated", &Mutator::useUnallocatedRegister},
        {"shared-slot", &Mutator::shareSlot},
        {"respill", &Mutator::spillAcrossPrevious},
        {"late-read", &Mutator::sinkReservedRead},
        {"successor", &Mutator::otherSuccessor}};
    std::vector<MachineInstr *> All, Inserted;
    for (MachineBasicBlock &MBB : MF)
      for (MachineInstr &MI : MBB) {
        if (!MI.isDebugInstr() && !MI.isInlineAsm())
          All.push_back(&MI);
        if (MI.isCopy() || MI.isKill() || any_of(MI.operands(), isSlot))
          Inserted.push_back(&MI);
      }
    for (unsigned Round = 0; Round < 20 && !All.empty(); ++Round) {
      auto [Name, Change] = Kinds[below(std::size(Kinds))];
      const auto &From = !Inserted.empty() && below(2) ? Inserted : All;
      for (unsigned Try = 0; Try < 100; ++Try)
        if ((this->*Change)(*From[below(From.size())]))
          return Name;
    }
    return nullptr;
  }

private:
  size_t below(size_t Limit) { return Random() % Limit; }

  static bool isSlot(const MachineOperand &MO) {
    return MO.isFI() &&
           MO.getParent()->getMF()->getFrameInfo().isSpillSlotObjectIndex(MO.getIndex());
  }

  /// Later passes need the brackets around a call, and labels, to be as they were.
  bool isMovable(const MachineInstr &MI) const {
    return !MI.isTerminator() && !MI.isPosition() && !MI.isCall() && !TII.isFrameInstr(MI) &&
           !MI.getPreInstrSymbol();
  }

  MachineOperand *anyOperand(MachineInstr &MI) {
    return MI.getNumOperands() ? &MI.getOperand(below(MI.getNumOperands())) : nullptr;
  }

  MachineOperand *anyRegister(MachineInstr &MI) {
    MachineOperand *MO = anyOperand(MI);
    return MO && MO->isReg() && MO->getReg() && !MF.getRegInfo().isReserved(MO->getReg()) ? MO
                                                                                          : nullptr;
  }

  /// Another register that is fit for the operand, or none.
  MCRegister alternative(const MachineOperand &MO) {
    const TargetRegisterClass *Class =
        MO.getParent()->getRegClassConstraint(MO.getOperandNo(), &TII, &TRI);
    if (!Class)
      Class = TRI.getLargestLegalSuperClass(TRI.getMinimalPhysRegClass(MO.getReg()), MF);
    if (!Class->isAllocatable() || MO.isImplicit())
      return {};
    ArrayRef<MCPhysReg> Order = Class->getRawAllocationOrder(MF);
    MCRegister Other = Order[below(Order.size())];
    return MO.getReg() == Other || MF.getRegInfo().isReserved(Other) ? MCRegister() : Other;
  }

  bool otherRegister(MachineInstr &MI) {
    MachineOperand *MO = anyRegister(MI);
    MCRegister Other = MO ? alternative(*MO) : MCRegister();
    if (!Other)
      return false;
    if (MO->isTied() && below(2))
      MI.getOperand(MI.findTiedOperandIdx(MO->getOperandNo())).setReg(Other);
    MO->setReg(Other);
    return true;
  }

  bool exchange(MachineInstr &MI) {
    MachineOperand *A = anyRegister(MI), *B = anyRegister(MI);
    if (!A || !B || A->isImplicit() || B->isImplicit() || A->getReg() == B->getReg() ||
        !TRI.getCommonMinimalPhysRegClass(A->getReg(), B->getReg()))
      return false;
    Register First = A->getReg();
    A->setReg(B->getReg());
    B->setReg(First);
    return true;
  }

  bool erase(MachineInstr &MI) { return isMovable(MI) && (MI.eraseFromParent(), true); }

  /// A later place in the block, a few instructions on.
  MachineBasicBlock::iterator later(MachineInstr &MI) {
    MachineBasicBlock::iterator At = std::next(MI.getIterator());
    for (size_t Steps = 1 + below(3); Steps && At != MI.getParent()->getFirstTerminator(); --Steps)
      ++At;
    return At;
  }

  bool repeat(MachineInstr &MI) {
    return isMovable(MI) && (MI.getParent()->insert(later(MI), MF.CloneMachineInstr(&MI)), true);
  }

  bool reorder(MachineInstr &MI) {
    if (!isMovable(MI) || MI.getNextNode() == nullptr || MI.getNextNode()->isTerminator())
      return false;
    MI.getParent()->splice(later(MI), MI.getParent(), MI);
    return true;
  }

  bool insertCopy(MachineInstr &MI) {
    MachineOperand *MO = anyRegister(MI);
    MCRegister Other = MO && MO->isUse() && isMovable(MI) ? alternative(*MO) : MCRegister();
    if (Other)
      BuildMI(*MI.getParent(), MI, DebugLoc(), TII.get(TargetOpcode::COPY), Other)
          .addReg(MO->getReg());
    return Other.isValid();
  }

  bool otherSlot(MachineInstr &MI) {
    MachineOperand *MO = anyOperand(MI);
    int Other = pickOtherSlot(MO);
    if (Other < 0)
      return false;
    MO->setIndex(Other);
    // Its memory operand names the old slot, and later passes would schedule by that.
    MI.dropMemRefs(MF);
    return true;
  }

  /// The part of `Reg` with this index, if variables may live in it.
  const TargetRegisterClass *classOfPart(Register Reg, unsigned Index) const {
    MCRegister Part = TRI.getSubReg(Reg, Index);
    if (!Part || TRI.isArtificial(Part) || TRI.getSubRegIdxOffset(Index) != 0)
      return nullptr;
    const TargetRegisterClass *Class = TRI.getMinimalPhysRegClass(Part);
    return Class->isAllocatable() ? TRI.getLargestLegalSuperClass(Class, MF) : nullptr;
  }

  bool narrow(MachineInstr &MI) {
    int Slot = 0;
    Register Loaded = TII.isLoadFromStackSlot(MI, Slot), Stored = TII.isStoreToStackSlot(MI, Slot);
    Register Reg = MI.isCopy() ? MI.getOperand(0).getReg() : Loaded ? Loaded : Stored;
    if (!Reg || (!MI.isCopy() && !MF.getFrameInfo().isSpillSlotObjectIndex(Slot)) ||
        TRI.getNumSubRegIndices() < 2)
      return false;
    unsigned Index = 1 + below(TRI.getNumSubRegIndices() - 1);
    const TargetRegisterClass *Class = classOfPart(Reg, Index);
    if (!Class || (MI.isCopy() && !classOfPart(MI.getOperand(1).getReg(), Index)))
      return false;
    MCRegister Part = TRI.getSubReg(Reg, Index);
    if (MI.isCopy())
      BuildMI(*MI.getParent(), MI, DebugLoc(), MI.getDesc(), Part)
          .addReg(TRI.getSubReg(MI.getOperand(1).getReg(), Index));
    else if (Loaded)
      TII.loadRegFromStackSlot(*MI.getParent(), MI, Part, Slot, Class, Register());
    else
      TII.storeRegToStackSlot(*MI.getParent(), MI, Part, false, Slot, Class, Register());
    // LLVM's liveness then still has the whole register, as after a wrong narrowing of its own.
    if (MI.isCopy() || Loaded)
      MI.getPrevNode()->addRegisterDefined(Reg, &TRI);
    MI.eraseFromParent();
    return true;
  }

  /// Replaces a reload by one of a register around its own, and returns that reload, or null.
  MachineInstr *reloadSuperRegister(MachineInstr &MI) {
    int Slot = 0;
    Register Reg = TII.isLoadFromStackSlot(MI, Slot);
    MachineFrameInfo &Frame = MF.getFrameInfo();
    if (!Reg || !Frame.isSpillSlotObjectIndex(Slot))
      return nullptr;
    for (MCRegister Whole : TRI.superregs(Reg)) {
      const TargetRegisterClass *Class = TRI.getMinimalPhysRegClass(Whole);
      // Bits of a larger slot that the narrow spill did not write hold an earlier value.
      if (!Class->isAllocatable() || TRI.getSpillSize(*Class) > Frame.getObjectSize(Slot) ||
          TRI.getSubRegIdxOffset(TRI.getSubRegIndex(Whole, Reg)) != 0)
        continue;
      TII.loadRegFromStackSlot(*MI.getParent(), MI, Whole, Slot,
                               TRI.getLargestLegalSuperClass(Class, MF), Register());
      MachineInstr *Reload = MI.getPrevNode();
      MI.eraseFromParent();
      return Reload;
    }
    return nullptr;
  }

  bool widenReload(MachineInstr &MI) { return reloadSuperRegister(MI) != nullptr; }

  /// Widens a reload, and then counts on a copy out and back to zero the bits above the value.
  bool zeroByCopy(MachineInstr &MI) {
    int Slot = 0;
    Register Reg = TII.isLoadFromStackSlot(MI, Slot);
    MachineBasicBlock &MBB = *MI.getParent();
    MCRegister Other = Reg ? alternative(MI.getOperand(0)) : MCRegister();
    MachineBasicBlock::iterator Next = std::next(MachineBasicBlock::iterator(MI));
    if (!Other || MBB.computeRegisterLiveness(&TRI, Other, Next, 50) != MachineBasicBlock::LQR_Dead)
      return false;
    MachineInstr *Reload = reloadSuperRegister(MI);
    if (!Reload)
      return false;
    BuildMI(MBB, Next, DebugLoc(), TII.get(TargetOpcode::COPY), Other).addReg(Reg);
    BuildMI(MBB, Next, DebugLoc(), TII.get(TargetOpcode::COPY), Reg)
        .addReg(Other)
        .addReg(Reload->getOperand(0).getReg(), RegState::ImplicitDefine);
    return true;
  }

  /// Drops the use that keeps the rest of a register live across a write of a part of it.
  bool dropImplicitUse(MachineInstr &MI) {
    MachineOperand *MO = anyRegister(MI);
    if (!MO || !MO->isUse() || !MO->isImplicit() || !MI.definesRegister(MO->getReg(), nullptr) ||
        MI.getDesc().hasImplicitUseOfPhysReg(MO->getReg()) || !isMovable(MI))
      return false;
    MI.removeOperand(MO->getOperandNo());
    return true;
  }

  /// Says that a copy, a `KILL` or an `IMPLICIT_DEF` defines another register, or a larger one.
  bool addImplicitDef(MachineInstr &MI) {
    if (!MI.isCopy() && !MI.isKill() && !MI.isImplicitDef())
      return false;
    SmallVector<MCRegister> Candidates = {alternative(MI.getOperand(0))};
    for (MCRegister Whole : TRI.superregs(MI.getOperand(0).getReg()))
      if (MF.getRegInfo().isAllocatable(Whole) && !MI.definesRegister(Whole, nullptr))
        Candidates.push_back(Whole);
    MCRegister Reg = Candidates[below(Candidates.size())];
    if (Reg)
      MachineInstrBuilder(MF, MI).addReg(Reg, RegState::ImplicitDefine);
    return Reg.isValid();
  }

  /// To a neighbour that takes the same operands, as `LW` is of `LD`.
  bool otherOpcode(MachineInstr &MI) {
    const MCInstrDesc &Own = MI.getDesc();
    unsigned Opcode =
        (MI.getOpcode() + TII.getNumOpcodes() + below(129) - 64) % TII.getNumOpcodes();
    const MCInstrDesc &Other = TII.get(Opcode);
    if (Opcode == MI.getOpcode() || Own.isPseudo() || Other.isPseudo() ||
        Other.operands().data() != Own.operands().data() || Other.mayLoad() != Own.mayLoad() ||
        Other.mayStore() != Own.mayStore() || Other.implicit_defs() != Own.implicit_defs() ||
        !isMovable(MI))
      return false;
    MI.setDesc(Other);
    return true;
  }

  bool otherImmediate(MachineInstr &MI) {
    MachineOperand *MO = anyOperand(MI);
    if (!MO || !MO->isImm() || !isMovable(MI))
      return false;
    MO->setImm(MO->getImm() ^ (below(2) ? 1 : 4));
    return true;
  }

  bool falseFlag(MachineInstr &MI) {
    MachineOperand *MO = anyRegister(MI);
    if (!MO || MO->isDead() || MO->isUndef())
      return false;
    if (MO->isDef())
      MO->setIsDead();
    else if (MO->isKill() || below(2))
      MO->setIsUndef();
    else
      MO->setIsKill();
    return true;
  }

  bool dropLiveIn(MachineInstr &MI) {
    MachineBasicBlock &MBB = *MI.getParent();
    if (MBB.livein_empty())
      return false;
    MBB.removeLiveIn(std::next(MBB.livein_begin(), below(range_size(MBB.liveins()))));
    return true;
  }

  /// Another live spill slot than the one that `MO` names, or -1.
  int pickOtherSlot(const MachineOperand *MO) {
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    if (!MO || !isSlot(*MO))
      return -1;
    int Other = below(Frame.getObjectIndexEnd());
    bool IsLiveSlot = Frame.isSpillSlotObjectIndex(Other) && !Frame.isDeadObjectIndex(Other);
    return IsLiveSlot && Other != MO->getIndex() ? Other : -1;
  }

  /// Leaves the operand, and makes the memory operand name another slot.
  bool changeMemoryOperand(MachineInstr &MI) {
    int Other = pickOtherSlot(anyOperand(MI));
    if (Other < 0 || !MI.hasOneMemOperand())
      return false;
    const MachineMemOperand *Old = MI.memoperands().front();
    MachinePointerInfo Pointer = MachinePointerInfo::getFixedStack(MF, Other);
    MI.setMemRefs(MF, MF.getMachineMemOperand(Old, Pointer, Old->getMemoryType()));
    return true;
  }

  /// Merges two slots throughout, which is wrong across a second return even if their live ranges
  /// are disjoint.
  bool shareSlot(MachineInstr &MI) {
    MachineOperand *MO = anyOperand(MI);
    int Other = pickOtherSlot(MO);
    if (Other < 0)
      return false;
    int Slot = MO->getIndex();
    for (MachineBasicBlock &MBB : MF)
      for (MachineInstr &User : MBB)
        for (MachineOperand &Operand : User.operands())
          if (Operand.isFI() && Operand.getIndex() == Slot) {
            Operand.setIndex(Other);
            User.dropMemRefs(MF);
          }
    return true;
  }

  /// Writes a live-in of a landing pad again, after the call that unwinds.
  bool overwritePadLiveIn(MachineInstr &MI) {
    MachineBasicBlock &MBB = *MI.getParent();
    auto Pad = find_if(MBB.successors(), [](const auto *To) { return To->isEHPad(); });
    MachineOperand *MO = anyRegister(MI);
    if (Pad == MBB.succ_end() || !MO || !(*Pad)->isLiveIn(MO->getReg()) || !MO->isDef() ||
        !isMovable(MI))
      return false;
    MBB.insert(MBB.getFirstTerminator(), MF.CloneMachineInstr(&MI));
    return true;
  }

  /// Passes a use or a dead def in any register of its size, whatever its class or allocation
  /// order.
  bool useUnallocatedRegister(MachineInstr &MI) {
    MachineOperand *MO = anyRegister(MI);
    if (!MO || MO->isImplicit() || MO->isTied() || (MO->isDef() && !MO->isDead()) || !isMovable(MI))
      return false;
    const TargetRegisterClass *Class = TRI.getRegClass(below(TRI.getNumRegClasses()));
    if (!Class->isAllocatable() || !Class->contains(MO->getReg()))
      return false;
    MCRegister Other = Class->getRegister(below(Class->getNumRegs()));
    MachineBasicBlock &MBB = *MI.getParent();
    if (MO->getReg() == Other || MF.getRegInfo().isReserved(Other) ||
        MBB.computeRegisterLiveness(&TRI, Other, MI, 50) != MachineBasicBlock::LQR_Dead)
      return false;
    if (MO->isUse())
      BuildMI(MBB, MI, DebugLoc(), TII.get(TargetOpcode::COPY), Other).addReg(MO->getReg());
    MO->setReg(Other);
    return true;
  }

  /// Takes a use through a new slot, across the previous instruction, which may switch the stack.
  bool spillAcrossPrevious(MachineInstr &MI) {
    MachineOperand *MO = anyRegister(MI);
    MachineInstr *Previous = MI.getPrevNode();
    if (!MO || !MO->isUse() || MO->isUndef() || !alternative(*MO) || !Previous ||
        !isMovable(*Previous) || Previous->modifiesRegister(MO->getReg(), &TRI))
      return false;
    const TargetRegisterClass *Class =
        TRI.getLargestLegalSuperClass(TRI.getMinimalPhysRegClass(MO->getReg()), MF);
    int Slot = MF.getFrameInfo().CreateSpillStackObject(TRI.getSpillSize(*Class),
                                                        TRI.getSpillAlign(*Class));
    MachineBasicBlock &MBB = *MI.getParent();
    TII.storeRegToStackSlot(MBB, *Previous, MO->getReg(), false, Slot, Class, Register());
    TII.loadRegFromStackSlot(MBB, MI, MO->getReg(), Slot, Class, Register());
    return true;
  }

  /// Repeats a copy of a reserved register after the next call, which may have changed that.
  bool sinkReservedRead(MachineInstr &MI) {
    if (!MI.isCopy() || !MF.getRegInfo().isReserved(MI.getOperand(1).getReg()))
      return false;
    MachineBasicBlock &MBB = *MI.getParent();
    auto Call = std::find_if(MachineBasicBlock::iterator(MI), MBB.getFirstTerminator(),
                             [](const MachineInstr &Later) { return Later.isCall(); });
    if (Call == MBB.getFirstTerminator())
      return false;
    MBB.insertAfter(Call, MF.CloneMachineInstr(&MI));
    return true;
  }

  bool otherSuccessor(MachineInstr &MI) {
    MachineOperand *MO = anyOperand(MI);
    MachineBasicBlock &MBB = *MI.getParent();
    if (MO && MO->isJTI()) {
      auto Entries = MF.getJumpTableInfo()->getJumpTables()[MO->getIndex()].MBBs;
      MachineBasicBlock *Old = Entries[below(Entries.size())],
                        *New = Entries[below(Entries.size())];
      return Old != New && MF.getJumpTableInfo()->ReplaceMBBInJumpTable(MO->getIndex(), Old, New);
    }
    if (!MO || !MO->isMBB())
      return false;
    MachineBasicBlock *Other = MBB.succ_begin()[below(MBB.succ_size())];
    return Other != MO->getMBB() && (MO->setMBB(Other), true);
  }

  MachineFunction &MF;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  std::mt19937_64 Random;
};

std::string variable(const char *Name) { return getenv(Name) ? getenv(Name) : ""; }

struct FaultyPass : MachineFunctionPass {
  static inline char ID;
  ErrorOr<std::unique_ptr<MemoryBuffer>> Only = MemoryBuffer::getFile(variable("MUTANT_ONLY"));

  FaultyPass() : MachineFunctionPass(ID) {}
  /// regcert exports a function after the last pass of this name.
  StringRef getPassName() const override { return "stack-slot-coloring"; }

  bool runOnMachineFunction(MachineFunction &MF) override {
    std::string Key =
        MF.getFunction().getParent()->getSourceFileName() + '\t' + MF.getName().str() + '\t';
    if (Only && !(*Only)->getBuffer().contains(Key))
      return false;
    const char *Kind =
        Mutator(MF, xxh3_64bits(variable("MUTANT_SEED") + MF.getName().str())).mutate();
    if (Kind)
      std::ofstream(variable("MUTANT_LOG"), std::ios::app) << Key + Kind + '\n';
    return true;
  }
};

RegisterTargetPassConfigCallback Registration([](TargetMachine &, legacy::PassManagerBase &,
                                                 TargetPassConfig *Config) {
  Config->insertPass(&StackSlotColoringID, new FaultyPass());
});

} // namespace
