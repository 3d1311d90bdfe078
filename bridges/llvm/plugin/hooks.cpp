// Puts passes around each run of the register allocator, or in its place.
#include "apply.h"
#include "channel.h"
#include "export.h"
#include "object.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include <ctime>

using namespace llvm;

namespace regcert {
namespace {

// `insertPass` can only add a pass after one that is named in advance, and what precedes the
// allocator varies with the target and the options. Standing between the pass configuration and
// its pass manager shows every pass. C++ lets an explicit instantiation name the private member.
legacy::PassManagerBase *&managerOf(TargetPassConfig &Config);
template <legacy::PassManagerBase *TargetPassConfig::*Member> struct ManagerAccess {
  friend legacy::PassManagerBase *&managerOf(TargetPassConfig &Config) { return Config.*Member; }
};
template struct ManagerAccess<&TargetPassConfig::PM>;

/// A machine pass made of two functions.
struct Hook : MachineFunctionPass {
  using Action = std::function<void(Pass &, MachineFunction &)>;
  using Usage = std::function<void(AnalysisUsage &)>;
  static inline char ID;
  Action Run;
  Usage Declare;
  bool Changes;

  explicit Hook(Action Run, Usage Declare = {}, bool Changes = false)
      : MachineFunctionPass(ID), Run(std::move(Run)), Declare(std::move(Declare)),
        Changes(Changes) {}
  StringRef getPassName() const override { return "regcert"; }
  void getAnalysisUsage(AnalysisUsage &AU) const override {
    if (!Changes)
      AU.setPreservesAll();
    if (Declare)
      Declare(AU);
    MachineFunctionPass::getAnalysisUsage(AU);
  }
  bool runOnMachineFunction(MachineFunction &MF) override {
    Run(*this, MF);
    return Changes;
  }
};

uint64_t threadNanoseconds() {
  timespec Now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &Now);
  return Now.tv_sec * UINT64_C(1000000000) + Now.tv_nsec;
}

std::string nameOf(const Pass &P) {
  if (const PassInfo *Info = PassRegistry::getPassRegistry()->getPassInfo(P.getPassID()))
    return Info->getPassArgument().str();
  return P.getPassName() == "PBQP Register Allocator" ? "regallocpbqp" : P.getPassName().str();
}

bool isAllocator(StringRef Name) {
  return is_contained({"greedy", "regallocbasic", "regallocpbqp", "regallocfast"}, Name);
}

/// Whether the pass finishes the work of an allocator that has just run.
bool isFinisher(StringRef Name) {
  return is_contained(
      {"virtregrewriter", "regallocscoringpass", "stack-slot-coloring", "machineverifier"}, Name);
}

/// RISC-V marks its vector classes with the lowest target flag.
bool usesRiscvVectors(const MachineRegisterInfo &MRI) {
  return any_of(seq(MRI.getNumVirtRegs()), [&](unsigned Index) {
    Register Reg = Register::index2VirtReg(Index);
    return !MRI.reg_nodbg_empty(Reg) && MRI.getRegClass(Reg)->TSFlags & 1;
  });
}

StringRef socketName() {
  const char *Name = getenv("REGCERT_SOCKET");
  return Name ? Name : "";
}

/// Sends regcert one module's functions.
class Reporter {
public:
  Channel Regcert{socketName()};

  explicit Reporter(bool ReadsMir = false) : Functions(ReadsMir) {}

  /// `Pipeline` has a pass on each line, and each run of the allocator in brackets.
  void start(const Module &M, const std::string &Pipeline) const {
    Regcert.send(Message::Module, {uint32_t(Pipeline.size())}, Pipeline + M.getSourceFileName());
  }

  void before(Pass &Self, MachineFunction &MF, uint32_t Run, bool VectorsOnly) {
    // Each of LLVM's allocators begins so.
    MF.getRegInfo().freezeReservedRegs();
    Buffer.clear();
    Functions.exportBefore(MF, &Self.getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI(),
                           Buffer, VectorsOnly);
    Regcert.send(Message::Before, {Run, VectorsOnly}, Buffer);
  }

  void after(MachineFunction &MF, uint64_t Nanoseconds) {
    Buffer.assign(MF.getName());
    Functions.exportAfter(MF, Buffer);
    Regcert.send(Message::After,
                 {Lo_32(Nanoseconds), Hi_32(Nanoseconds), uint32_t(MF.getName().size())}, Buffer);
  }

  /// Holds the compiler back from keeping its output until every function is accepted.
  void finish(StringRef Object = {}) const {
    Regcert.send(Message::End, {}, Object);
    Regcert.receive();
  }

  static void declare(AnalysisUsage &AU) { AU.addRequired<MachineBlockFrequencyInfoWrapperPass>(); }

private:
  Exporter Functions;
  std::string Buffer;
};

/// Sees one module's passes being added, and puts its own among them.
class Observer : public ImmutablePass, public legacy::PassManagerBase {
public:
  static inline char ID;

  Observer(const TargetMachine &TM, legacy::PassManagerBase &Manager)
      : ImmutablePass(ID), Manager(Manager), HasVectorRun(TM.getTargetTriple().isRISCV()) {}

  StringRef getPassName() const override { return "regcert"; }

  void add(Pass *P) override {
    std::string Name = nameOf(*P);
    if (State == Rewritten && !isAllocator(Name) && !isFinisher(Name))
      closeRun();
    if (State == Idle && isAllocator(Name))
      openRun();
    if (Runs > 0)
      Pipeline += Name + '\n';
    if (State == Idle)
      return Manager.add(P);
    if (Name == "virtregrewriter" || Name == "regallocfast")
      State = Rewritten;
    if (Replaces)
      delete P;
    else if (isAllocator(Name))
      addTimed(P);
    else
      Manager.add(P);
  }

  bool doInitialization(Module &M) override {
    Report.start(M, Pipeline);
    return false;
  }

  bool doFinalization(Module &) override {
    Report.finish(Object.bytes());
    Object.release();
    return false;
  }

private:
  void openRun() {
    State = Assigning;
    Pipeline += "(\n";
    uint32_t Run = Runs++;
    bool VectorsOnly = HasVectorRun && Run == 0;
    Manager.add(new Hook(
        [=](Pass &Self, MachineFunction &MF) {
          Nanoseconds = 0;
          Reported = !VectorsOnly || usesRiscvVectors(MF.getRegInfo());
          if (Reported)
            Report.before(Self, MF, Run, VectorsOnly);
        },
        Reporter::declare));
    if (Replaces)
      Manager.add(new Hook([this](Pass &, MachineFunction &MF) { replace(MF); }, {}, true));
  }

  void closeRun() {
    State = Idle;
    Pipeline += ")\n";
    Manager.add(new Hook([this](Pass &, MachineFunction &MF) {
      if (Reported)
        Report.after(MF, Nanoseconds);
    }));
  }

  /// Times the allocator alone: the pass that starts the clock asks for its analyses first.
  void addTimed(Pass *Allocator) {
    AnalysisUsage Usage;
    Allocator->getAnalysisUsage(Usage);
    Manager.add(new Hook([this](Pass &, MachineFunction &) { Nanoseconds -= threadNanoseconds(); },
                         [Usage](AnalysisUsage &AU) {
                           for (AnalysisID Analysis : Usage.getRequiredSet())
                             AU.addRequiredID(Analysis);
                         }));
    Manager.add(Allocator);
    Manager.add(
        new Hook([this](Pass &, MachineFunction &) { Nanoseconds += threadNanoseconds(); }));
  }

  void replace(MachineFunction &MF) const {
    if (!Reported)
      return;
    Report.Regcert.send(Message::Debug, exportDebugInstructions(MF));
    applyScript(MF, Report.Regcert.receive());
    MF.getProperties().resetIsSSA().setNoVRegs().setTracksDebugUserValues();
  }

  Reporter Report;
  HeldObject Object;
  legacy::PassManagerBase &Manager;
  const bool HasVectorRun;
  const bool Replaces = getenv("REGCERT_REPLACE");
  enum { Idle, Assigning, Rewritten } State = Idle;
  uint32_t Runs = 0;
  std::string Pipeline;
  bool Reported = false;
  uint64_t Nanoseconds = 0;
};

RegisterTargetPassConfigCallback
    Registration([](TargetMachine &TM, legacy::PassManagerBase &Manager, TargetPassConfig *Config) {
      auto *Passes = new Observer(TM, Manager);
      Manager.add(Passes);
      managerOf(*Config) = Passes;
    });

/// For `llc -run-pass`: reports the functions of a MIR file as one side of a pair.
template <bool IsBefore> struct ReadMir : MachineFunctionPass {
  static inline char ID;
  Reporter Report{true};

  ReadMir() : MachineFunctionPass(ID) {}
  void getAnalysisUsage(AnalysisUsage &AU) const override {
    AU.setPreservesAll();
    Reporter::declare(AU);
    MachineFunctionPass::getAnalysisUsage(AU);
  }
  bool doInitialization(Module &M) override {
    Report.start(M, "(\nmir\n)\n");
    return MachineFunctionPass::doInitialization(M);
  }
  bool runOnMachineFunction(MachineFunction &MF) override {
    IsBefore ? Report.before(*this, MF, 0, false) : Report.after(MF, 0);
    return false;
  }
  bool doFinalization(Module &) override {
    Report.finish();
    return false;
  }
};
RegisterPass<ReadMir<true>> ReadBefore("regcert-before", "Report functions before allocation");
RegisterPass<ReadMir<false>> ReadAfter("regcert-after", "Report functions after allocation");

[[maybe_unused]] const bool Announced = [] {
  // LLVM ignores a plugin that it cannot load, so regcert must hear that it could.
  Channel(socketName()).send(Message::Loaded);
  return true;
}();

} // namespace
} // namespace regcert

/// observer/observer.cpp looks this symbol up to report whether a process has the hooks.
extern "C" [[gnu::visibility("default")]] const bool RegcertPluginIsLoaded = true;
