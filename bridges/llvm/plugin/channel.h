// The connection to the regcert process. src/session/channel.rs is the other end.
#pragma once
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <vector>

namespace regcert {

enum class Message : uint32_t { Loaded, Module, Before, Debug, After, End };

/// Ends the compiler and removes its unfinished output. regcert says why.
[[noreturn]] inline void abandon() {
  llvm::sys::RunInterruptHandlers();
  _exit(1);
}

/// A message is its kind, its size and its bytes. A reply is a count and that many words.
class Channel {
public:
  explicit Channel(llvm::StringRef Name) : Socket(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_un Address = {AF_UNIX, {}};
    Name = Name.take_front(sizeof Address.sun_path - 1);
    llvm::copy(Name, Address.sun_path + 1);
    socklen_t Size = offsetof(sockaddr_un, sun_path) + 1 + Name.size();
    if (connect(Socket, reinterpret_cast<sockaddr *>(&Address), Size) != 0) {
      llvm::errs() << "error: the compiler cannot reach regcert: " << strerror(errno) << '\n';
      abandon();
    }
  }
  Channel(const Channel &) = delete;
  Channel &operator=(const Channel &) = delete;
  ~Channel() { close(Socket); }

  /// Sends `Head` and then `Body` as one message.
  void send(Message Kind, llvm::ArrayRef<uint32_t> Head = {}, llvm::StringRef Body = {}) const {
    llvm::SmallVector<uint32_t> Words = {uint32_t(Kind), uint32_t(4 * Head.size() + Body.size())};
    llvm::append_range(Words, Head);
    write({reinterpret_cast<const char *>(Words.data()), 4 * Words.size()});
    write(Body);
  }

  /// Waits for a reply. regcert refuses by hanging up, so its death is a refusal too.
  std::vector<uint32_t> receive() const {
    uint32_t Count = 0;
    read(reinterpret_cast<char *>(&Count), 4);
    std::vector<uint32_t> Words(Count);
    read(reinterpret_cast<char *>(Words.data()), 4 * Words.size());
    return Words;
  }

private:
  static size_t progress(ssize_t Result) {
    if (Result <= 0)
      abandon();
    return Result;
  }

  void write(llvm::StringRef Bytes) const {
    while (!Bytes.empty())
      Bytes = Bytes.drop_front(progress(llvm::sys::RetryAfterSignal(
          -1, ::send, Socket, Bytes.data(), Bytes.size(), MSG_NOSIGNAL)));
  }

  void read(char *To, size_t Size) const {
    for (size_t Done = 0; Done < Size;)
      Done += progress(llvm::sys::RetryAfterSignal(-1, ::read, Socket, To + Done, Size - Done));
  }

  int Socket;
};

} // namespace regcert
