#include "apply.h"
#include "export.h"
#include "versions.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/IR/DebugInfoMetadata.h"

using namespace llvm;

namespace regcert {
namespace {

enum class Command : uint32_t { Block, Edge, Instruction, Copy, Spill, Reload, Forget, Debug };
enum PlaceFlag : uint32_t { IsUndef = 1, IsKilled = 2, IsDead = 4, IsRenamable = 8, IsSlot = 16 };

/// The operands through which a debug instruction names values.
SmallVector<MachineOperand *> debugRegisters(MachineInstr &MI) {
  SmallVector<MachineOperand *> Registers;
  for (MachineOperand &MO : MI.operands())
    if (MO.isReg() && MO.getReg())
      Registers.push_back(&MO);
  return Registers;
}

/// The first instruction that the script moves. Those before it describe the block's entry.
MachineBasicBlock::iterator firstMovable(MachineBasicBlock &MBB) {
  auto It = MBB.begin();
  auto IsVirtual = [](const MachineOperand *MO) { return MO->getReg().isVirtual(); };
  while (It != MBB.end() && !isExported(*It) && none_of(debugRegisters(*It), IsVirtual))
    ++It;
  return It;
}

class Rewriter {
public:
  Rewriter(MachineFunction &MF, ArrayRef<uint32_t> Script)
      : MF(MF), TII(*MF.getSubtarget().getInstrInfo()), TRI(*MF.getSubtarget().getRegisterInfo()),
        Script(Script) {}

  void run() {
    createSlots();
    findJumpTables();
    detachInstructions();
    while (!Script.empty())
      obey(Command(next()));
    for (auto [Edge, From, To] : Edges)
      connect(*Edge, *From, *To);
    for (MachineInstr *MI : concat<MachineInstr *>(Exported, DebugInstructions))
      if (!MI->getParent())
        MF.deleteMachineInstr(MI);
    MF.getRegInfo().clearVirtRegs();
  }

private:
  struct EdgeBlock {
    MachineBasicBlock *Block, *From, *To;
  };

  uint32_t next() { return Script.consume_front(); }

  void createSlots() {
    Align Stack = MF.getSubtarget().getFrameLowering()->getStackAlign();
    for (uint32_t Left = next(); Left > 0; Left--) {
      uint32_t Size = next();
      Align Wanted(next());
      Slots.push_back(MF.getFrameInfo().CreateSpillStackObject(
          Size, TRI.canRealignStack(MF) ? Wanted : std::min(Wanted, Stack)));
    }
  }

  /// A target may trace a branch's table through virtual registers, which the script removes.
  void findJumpTables() {
    for (MachineBasicBlock &MBB : MF)
      if (auto Branch = MBB.getFirstTerminator(); Branch != MBB.end())
        if (int Index = TII.getJumpTableIndex(*Branch); Index >= 0)
          JumpTables[&MBB] = Index;
  }

  /// The originals stay whole, as patterns to clone.
  void detachInstructions() {
    for (MachineBasicBlock &MBB : MF) {
      // The unwinder jumps to a landing pad's label, so that stays ahead of all code.
      bool KeepsLabel = MBB.isEHPad();
      for (MachineInstr &MI : make_early_inc_range(make_range(firstMovable(MBB), MBB.end()))) {
        (isExported(MI) ? Exported : DebugInstructions).push_back(&MI);
        if (!isExported(MI) || !std::exchange(KeepsLabel, false) || !MI.isEHLabel())
          MI.removeFromParent();
      }
    }
  }

  void obey(Command What) {
    switch (What) {
    case Command::Block:
      Block = MF.getBlockNumbered(next());
      return addLiveIns();
    case Command::Edge:
      startEdgeBlock();
      return addLiveIns();
    case Command::Instruction:
      return instruction();
    case Command::Copy:
    case Command::Forget:
      return pseudoInstruction(What == Command::Copy);
    case Command::Spill:
    case Command::Reload:
      return slotAccess(What == Command::Spill);
    case Command::Debug:
      return debugInstruction();
    }
  }

  void addLiveIns() {
    for (uint32_t Left = next(); Left > 0; Left--)
      Block->addLiveIn(MCRegister(next()));
    Block->sortUniqueLiveIns();
  }

  /// The source's terminators stay as they are, so an edge that falls through must still do so.
  void startEdgeBlock() {
    MachineBasicBlock *From = MF.getBlockNumbered(next());
    MachineBasicBlock *To = MF.getBlockNumbered(next());
    Block = MF.CreateMachineBasicBlock();
    MF.insert(From->isLayoutSuccessor(To) ? To->getIterator() : MF.end(), Block);
    Block->setCallFrameSize(To->getCallFrameSize());
    Edges.push_back({Block, From, To});
  }

  void connect(MachineBasicBlock &Edge, MachineBasicBlock &From, MachineBasicBlock &To) {
    From.ReplaceUsesOfBlockWith(&To, &Edge);
    if (auto Table = JumpTables.find(&From); Table != JumpTables.end())
      MF.getJumpTableInfo()->ReplaceMBBInJumpTable(Table->second, &To, &Edge);
    Edge.addSuccessor(&To, BranchProbability::getOne());
    if (!Edge.isLayoutSuccessor(&To))
      TII.insertUnconditionalBranch(Edge, &To, DebugLoc());
  }

  static void place(MachineOperand &MO, MCRegister Reg, uint32_t Flags) {
    MO.setReg(Reg);
    MO.setSubReg(0);
    MO.setIsUndef(Flags & IsUndef);
    MO.setIsRenamable(Flags & IsRenamable);
    if (MO.isDef())
      MO.setIsDead(Flags & IsDead);
    else
      MO.setIsKill(Flags & IsKilled);
  }

  /// Says that `MI` also writes the bits that it zeroes, where those are needed.
  void addImplicitDefs(MachineInstr &MI) {
    for (uint32_t Left = next(); Left > 0; Left--)
      MachineInstrBuilder(MF, MI).addReg(next(), RegState::ImplicitDefine);
  }

  void instruction() {
    MachineInstr &Original = *Exported[next()];
    // x86's frame lowering has a pointer to this instruction, which is never recomputed.
    bool IsReferenced = TII.getName(Original.getOpcode()) == "PLEA64r";
    MachineInstr *MI = IsReferenced ? &Original : MF.CloneMachineInstr(&Original);
    Block->push_back(MI);
    MI->clearKillInfo();
    if (next())
      takeIdentity(*MI, Original);
    else
      MI->setDebugLoc(DebugLoc());
    SmallVector<unsigned> InSlot;
    uint32_t Slot = 0;
    for (uint32_t Left = next(); Left > 0; Left--) {
      uint32_t Index = next(), Where = next(), Flags = next();
      if (Flags & IsSlot) {
        InSlot.push_back(Index);
        Slot = Where;
      } else {
        place(MI->getOperand(Index), Where, Flags);
      }
    }
    for (unsigned Index = MI->getNumOperands(); Index-- > 0;) {
      const MachineOperand &MO = MI->getOperand(Index);
      if (MO.isRegMask())
        MF.getRegInfo().addPhysRegsUsedFromRegMask(MO.getRegMask());
      else if (MO.isReg() && MO.isImplicit() &&
               (MO.getReg().isVirtual() || isLeftBehind(MO, *MI, Original)))
        MI->removeOperand(Index);
    }
    if (!InSlot.empty())
      MI = fold(*MI, InSlot, Slots[Slot], next());
    addImplicitDefs(*MI);
  }

  /// Whether `MO` only names more or less of the original's result, which `MI` puts elsewhere.
  bool isLeftBehind(const MachineOperand &MO, MachineInstr &MI, MachineInstr &Original) {
    auto HasMoved = [&](const MachineOperand &Def) {
      return Def.isReg() && TRI.regsOverlap(Def.getReg(), MO.getReg()) &&
             MI.getOperand(Def.getOperandNo()).getReg() != Def.getReg();
    };
    return MO.isDef() && !MI.getDesc().hasImplicitDefOfPhysReg(MO.getReg()) &&
           any_of(Original.defs(), HasMoved);
  }

  void takeIdentity(MachineInstr &MI, MachineInstr &Original) {
    MI.setDebugInstrNum(Original.peekDebugInstrNum());
    if (Original.shouldUpdateAdditionalCallInfo())
      MF.moveAdditionalCallInfo(&Original, &MI);
  }

  MachineInstr *fold(MachineInstr &MI, SmallVector<unsigned> Operands, int Slot, uint32_t Bytes) {
    // LLVM wants only the def of a tied pair, and a slot of just the operand's size.
    erase_if(Operands, [&](unsigned Index) { return MI.isRegTiedToDefOperand(Index); });
    for (MachineOperand &MO : MI.operands())
      if (MO.isReg() && MO.getReg().isVirtual())
        MO.setSubReg(0);
    MachineFrameInfo &Frame = MF.getFrameInfo();
    int64_t Size = Frame.getObjectSize(Slot);
    Frame.setObjectSize(Slot, Bytes);
    MachineInstr *Folded = foldSlot(TII, MI, Operands, Slot);
    Frame.setObjectSize(Slot, Size);
    if (!Folded)
      reportFatalUsageError("regcert: LLVM cannot fold a slot into " + TII.getName(MI.getOpcode()) +
                            " in " + MF.getName());
    if (unsigned Number = MI.peekDebugInstrNum(); Number && Operands[0] == 0)
      MF.makeDebugValueSubstitution(
          {Number, 0}, {Folded->getDebugInstrNum(), MachineFunction::DebugOperandMemNumber});
    else
      MF.substituteDebugValuesForInst(MI, *Folded, Operands[0]);
    if (MI.shouldUpdateAdditionalCallInfo())
      MF.moveAdditionalCallInfo(&MI, Folded);
    MI.eraseFromParent();
    return Folded;
  }

  void pseudoInstruction(bool IsCopy) {
    unsigned Opcode = IsCopy ? TargetOpcode::COPY : TargetOpcode::IMPLICIT_DEF;
    MachineInstrBuilder MI = BuildMI(Block, DebugLoc(), TII.get(Opcode), Register(next()));
    if (IsCopy) {
      Register From = next();
      MI.addReg(From, getKillRegState(next() & IsKilled));
    }
    addImplicitDefs(*MI);
  }

  void slotAccess(bool IsSpill) {
    Register Reg = next();
    bool Kills = next() & IsKilled;
    int Slot = Slots[next()];
    const TargetRegisterClass *Class = TRI.getRegClass(next());
    // Each access sets the kind of its slot, and one that a scalable vector shares must stay so.
    MachineFrameInfo &Frame = MF.getFrameInfo();
    uint8_t Kind = Frame.getStackID(Slot);
    if (IsSpill)
      TII.storeRegToStackSlot(*Block, Block->end(), Reg, Kills, Slot, Class, Register());
    else
      TII.loadRegFromStackSlot(*Block, Block->end(), Reg, Slot, Class, Register());
    if (Frame.isScalableStackID(Kind))
      Frame.setStackID(Slot, Kind);
    addImplicitDefs(Block->back());
  }

  void debugInstruction() {
    MachineInstr *MI = MF.CloneMachineInstr(DebugInstructions[next()]);
    Block->push_back(MI);
    if (!next()) {
      if (MI->isDebugValue())
        MI->setDebugValueUndef();
      else
        MI->eraseFromParent();
      return;
    }
    for (MachineOperand *MO : debugRegisters(*MI)) {
      uint32_t Where = next(), SlotBits = next();
      if (!SlotBits) {
        MO->setReg(Where);
        MO->setSubReg(0);
      } else if (MI->isDebugPHI()) {
        MO->ChangeToFrameIndex(Slots[Where]);
        MI->addOperand(MachineOperand::CreateImm(SlotBits));
      } else if (MO->isReg()) {
        updateDbgValueForSpill(*MI, Slots[Where], MO->getReg());
      }
    }
  }

  MachineFunction &MF;
  const TargetInstrInfo &TII;
  const TargetRegisterInfo &TRI;
  ArrayRef<uint32_t> Script;
  std::vector<MachineInstr *> Exported, DebugInstructions;
  std::vector<int> Slots;
  std::vector<EdgeBlock> Edges;
  DenseMap<const MachineBasicBlock *, unsigned> JumpTables;
  MachineBasicBlock *Block = nullptr;
};

/// LLVM keeps the values of eliminated phis in a table. As instructions they need no special case.
void materializeDebugPhis(MachineFunction &MF) {
  auto Phis = to_vector(make_first_range(MF.DebugPHIPositions));
  sort(Phis);
  for (unsigned Number : Phis) {
    auto [MBB, Reg, SubReg] = MF.DebugPHIPositions.at(Number);
    BuildMI(*MBB, firstMovable(*MBB), DebugLoc(),
            MF.getSubtarget().getInstrInfo()->get(TargetOpcode::DBG_PHI))
        .addReg(Reg, RegState::Debug, SubReg)
        .addImm(Number);
  }
  MF.DebugPHIPositions.clear();
}

} // namespace

std::vector<uint32_t> exportDebugInstructions(MachineFunction &MF) {
  materializeDebugPhis(MF);
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  DenseMap<DebugVariable, uint32_t> Variables;
  std::vector<uint32_t> Words;
  uint32_t Ordinal = 0;
  for (MachineBasicBlock &MBB : MF)
    for (MachineInstr &MI : make_range(firstMovable(MBB), MBB.end())) {
      if (isExported(MI)) {
        Ordinal++;
        continue;
      }
      uint32_t Variable = 0;
      if (MI.isDebugValueLike())
        Variable = Variables
                       .try_emplace(DebugVariable(MI.getDebugVariable(), MI.getDebugExpression(),
                                                  MI.getDebugLoc()->getInlinedAt()),
                                    Variables.size() + 1)
                       .first->second;
      auto Registers = debugRegisters(MI);
      append_values(Words, MBB.getNumber(), Ordinal, Variable, Registers.size());
      for (const MachineOperand *MO : Registers) {
        unsigned Part = MO->getSubReg();
        append_values(Words, MO->getReg().id(), Part ? TRI.getSubRegIdxOffset(Part) : 0,
                      Part ? TRI.getSubRegIdxSize(Part) : 0);
      }
    }
  return Words;
}

void applyScript(MachineFunction &MF, ArrayRef<uint32_t> Script) { Rewriter(MF, Script).run(); }

} // namespace regcert
