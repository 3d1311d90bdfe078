// Holds a module's object back, so that regcert sees it before a linker does.
#pragma once
#include "llvm/ADT/SmallString.h"
#include "llvm/MC/MCAsmBackend.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCELFObjectWriter.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/raw_ostream.h"
#include <map>

namespace regcert {

using StreamerMaker = llvm::Target::ELFStreamerCtorTy;

// A target has no accessor for this. C++ lets an explicit instantiation name a private member.
StreamerMaker &makerOf(llvm::Target &Target);
template <StreamerMaker llvm::Target::*Member> struct MakerAccess {
  friend StreamerMaker &makerOf(llvm::Target &Target) { return Target.*Member; }
};
template struct MakerAccess<&llvm::Target::ELFStreamerCtorFn>;

/// Takes the output of the next ELF streamer that this thread makes. LLVM makes a module's streamer
/// just after its passes.
class HeldObject {
public:
  HeldObject() {
    replacedMakers();
    Waiting = this;
  }
  HeldObject(const HeldObject &) = delete;
  HeldObject &operator=(const HeldObject &) = delete;
  ~HeldObject() {
    if (Waiting == this)
      Waiting = nullptr;
  }

  /// Empty if the compiler writes anything but an ELF object.
  llvm::StringRef bytes() const { return Bytes; }

  /// Writes the object where the compiler meant to.
  void release() const {
    if (Destination)
      *Destination << Bytes;
  }

private:
  /// Each target's own maker of streamers. The first call puts `makeStreamer` in their place.
  static const std::map<const llvm::Target *, StreamerMaker> &replacedMakers() {
    static const auto Makers = [] {
      std::map<const llvm::Target *, StreamerMaker> Makers;
      for (const llvm::Target &Target : llvm::TargetRegistry::targets())
        Makers[&Target] = std::exchange(makerOf(const_cast<llvm::Target &>(Target)), makeStreamer);
      return Makers;
    }();
    return Makers;
  }

  static llvm::MCStreamer *makeStreamer(const llvm::Triple &Triple, llvm::MCContext &Context,
                                        std::unique_ptr<llvm::MCAsmBackend> &&Backend,
                                        std::unique_ptr<llvm::MCObjectWriter> &&Writer,
                                        std::unique_ptr<llvm::MCCodeEmitter> &&Emitter) {
    if (HeldObject *Held = std::exchange(Waiting, nullptr))
      Writer = Held->divert(static_cast<llvm::ELFObjectWriter &>(*Writer));
    std::string Error;
    if (StreamerMaker Own = replacedMakers().at(llvm::TargetRegistry::lookupTarget(Triple, Error)))
      return Own(Triple, Context, std::move(Backend), std::move(Writer), std::move(Emitter));
    return createELFStreamer(Context, std::move(Backend), std::move(Writer), std::move(Emitter));
  }

  /// A writer like the unused `Writer`, but for where it writes.
  std::unique_ptr<llvm::MCObjectWriter> divert(llvm::ELFObjectWriter &Writer) {
    auto Diverted = std::make_unique<llvm::ELFObjectWriter>(std::move(Writer.TargetObjectWriter),
                                                            Stream, Writer.IsLittleEndian);
    Diverted->DwoOS = Writer.DwoOS;
    Destination = &Writer.OS;
    return Diverted;
  }

  static inline thread_local HeldObject *Waiting = nullptr;
  llvm::SmallString<0> Bytes;
  llvm::raw_svector_ostream Stream{Bytes};
  llvm::raw_ostream *Destination = nullptr;
};

} // namespace regcert
