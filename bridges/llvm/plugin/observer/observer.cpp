// A library that the dynamic loader preloads into a compiler and all of its child processes. It
// reports each object, archive, bitcode file and pipe that a process reads, and each file that it
// writes, and each read of an existing output. src/session/observer.rs is the other end. It depends
// on the C library alone.
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

namespace {

/// `Create` is a write to a path that did not exist.
enum class Access : uint16_t { Read, Write, Create };

struct Report {
  /// Distinguishes the programs that one process ID runs before and after `exec`.
  uint64_t StartTime;
  int32_t Descriptor;
  Access Kind;
  uint16_t HasPlugin;
};

uint64_t StartTime;

/// Sends one report, and returns whether regcert allows the access.
bool sendReport(const char *SocketName, int Descriptor, Access Kind) {
  sockaddr_un Address = {AF_UNIX, {}};
  size_t Length = strnlen(SocketName, sizeof Address.sun_path - 1);
  memcpy(Address.sun_path + 1, SocketName, Length);
  socklen_t AddressSize = offsetof(sockaddr_un, sun_path) + 1 + Length;
  bool HasPlugin = dlsym(RTLD_DEFAULT, "RegcertPluginIsLoaded");
  if (!HasPlugin)
    dlerror();
  Report Message = {StartTime, Descriptor, Kind, HasPlugin};
  char Reply = 0;
  int Socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  auto *Server = reinterpret_cast<sockaddr *>(&Address);
  bool IsAllowed = TEMP_FAILURE_RETRY(connect(Socket, Server, AddressSize)) == 0 &&
                   TEMP_FAILURE_RETRY(send(Socket, &Message, sizeof Message, MSG_NOSIGNAL)) > 0 &&
                   TEMP_FAILURE_RETRY(recv(Socket, &Reply, 1, 0)) == 1;
  close(Socket);
  return IsAllowed;
}

/// Whether the file starts like a relocatable ELF object, an archive or bitcode.
bool isLinkInput(int Descriptor) {
  unsigned char Header[EI_NIDENT + 2] = {};
  if (pread(Descriptor, Header, sizeof Header, 0) < 4)
    return false;
  auto HasMagic = [&](const char *Magic) { return memcmp(Header, Magic, 4) == 0; };
  if (HasMagic(ELFMAG))
    return Header[EI_NIDENT + (Header[EI_DATA] == ELFDATA2MSB)] == ET_REL;
  return HasMagic("!<ar") || HasMagic("!<th") || HasMagic("BC\xC0\xDE") ||
         HasMagic("\xDE\xC0\x17\x0B");
}

/// Whether the file is in `REGCERT_EXISTING_OUTPUTS`, a list of `[device:inode]`.
bool isExistingOutput(const struct stat &Status) {
  const char *Outputs = getenv("REGCERT_EXISTING_OUTPUTS");
  if (!Outputs || !*Outputs)
    return false;
  char Entry[48];
  snprintf(Entry, sizeof Entry, "[%ju:%ju]", uintmax_t(Status.st_dev), uintmax_t(Status.st_ino));
  return strstr(Outputs, Entry);
}

bool isMissing(int Directory, const char *Path) {
  int SavedError = errno;
  bool IsMissing = faccessat(Directory, Path, F_OK, 0) != 0 && errno == ENOENT;
  errno = SavedError;
  return IsMissing;
}

bool isMissing(const char *Path) { return isMissing(AT_FDCWD, Path); }

/// Reports a file that was opened with `Flags`. The process exits if regcert refuses a read, or
/// has died, so a linker never uses an input that was not checked.
int observeFile(int Descriptor, int Flags, bool IsNew = false) {
  int SavedError = errno;
  const char *SocketName = getenv("REGCERT_OBSERVER_SOCKET");
  struct stat Status = {};
  if (Descriptor >= 0 && SocketName && fstat(Descriptor, &Status) == 0) {
    bool IsRead = (Flags & O_ACCMODE) == O_RDONLY;
    bool IsWrite = !IsRead && (Flags & (O_CREAT | O_TRUNC)) && !(Flags & O_APPEND);
    if (S_ISREG(Status.st_mode) && IsRead) {
      if ((isLinkInput(Descriptor) || isExistingOutput(Status)) &&
          !sendReport(SocketName, Descriptor, Access::Read))
        _exit(1);
    } else if (S_ISREG(Status.st_mode) && IsWrite) {
      sendReport(SocketName, Descriptor, IsNew ? Access::Create : Access::Write);
    } else if (S_ISFIFO(Status.st_mode) && IsRead) {
      sendReport(SocketName, Descriptor, Access::Read);
    }
  }
  errno = SavedError;
  return Descriptor;
}

FILE *openStream(FILE *(*Open)(const char *, const char *), const char *Path, const char *Mode) {
  bool IsNew = Mode[0] == 'w' && isMissing(Path);
  FILE *Stream = Open(Path, Mode);
  bool IsRead = Mode[0] == 'r' && !strchr(Mode, '+');
  if (Stream)
    observeFile(fileno(Stream), IsRead ? O_RDONLY : O_WRONLY | (Mode[0] == 'w' ? O_TRUNC : 0),
                IsNew);
  return Stream;
}

/// The last argument of `open`, which is present only with flags that create a file.
mode_t getMode(int Flags, va_list Arguments) {
  return (Flags & O_CREAT) || (Flags & O_TMPFILE) == O_TMPFILE ? va_arg(Arguments, mode_t) : 0;
}

/// Loads the plugin into a compiler that has no option for it: a program in `REGCERT_PLUGIN_HOSTS`.
__attribute__((constructor)) void initializeObserver() {
  timespec Now = {};
  clock_gettime(CLOCK_MONOTONIC, &Now);
  StartTime = Now.tv_sec * UINT64_C(1000000000) + Now.tv_nsec;

  const char *Plugin = getenv("REGCERT_PLUGIN"), *Hosts = getenv("REGCERT_PLUGIN_HOSTS");
  // The list has a newline before and after each path.
  char Line[PATH_MAX + 3] = "\n";
  ssize_t Length = Plugin && Hosts ? readlink("/proc/self/exe", Line + 1, PATH_MAX) : -1;
  if (Length < 0)
    return;
  Line[Length + 1] = '\n';
  if (strstr(Hosts, Line) && !dlopen(Plugin, RTLD_LAZY | RTLD_GLOBAL)) {
    fprintf(stderr, "error: cannot load regcert's plugin: %s\n", dlerror());
    _exit(1);
  }
}

} // namespace

// Each wrapper gets its symbol from an assembler label, because the C library's headers may
// redirect the name or define it inline. `Next` is the definition that the wrapper hides.
#define INTERPOSE(Result, Name, Parameters, ...)                                                   \
  extern "C" Result wrap##Name Parameters asm(#Name);                                              \
  Result wrap##Name Parameters {                                                                   \
    static const auto Next = reinterpret_cast<Result(*) Parameters>(dlsym(RTLD_NEXT, #Name));      \
    __VA_ARGS__                                                                                    \
  }

#define INTERPOSE_OPEN(Name, Parameters, ...)                                                      \
  INTERPOSE(int, Name, Parameters, {                                                               \
    va_list Arguments;                                                                             \
    va_start(Arguments, Flags);                                                                    \
    mode_t Mode = getMode(Flags, Arguments);                                                       \
    va_end(Arguments);                                                                             \
    bool IsNew = (Flags & O_CREAT) && isMissing(__VA_ARGS__);                                      \
    return observeFile(Next(__VA_ARGS__, Flags, Mode), Flags, IsNew);                              \
  })

INTERPOSE_OPEN(open, (const char *Path, int Flags, ...), Path)
INTERPOSE_OPEN(open64, (const char *Path, int Flags, ...), Path)
INTERPOSE_OPEN(openat, (int Directory, const char *Path, int Flags, ...), Directory, Path)
INTERPOSE_OPEN(openat64, (int Directory, const char *Path, int Flags, ...), Directory, Path)
INTERPOSE(int, __open_2, (const char *Path, int Flags),
          { return observeFile(Next(Path, Flags), Flags); })
INTERPOSE(int, __open64_2, (const char *Path, int Flags),
          { return observeFile(Next(Path, Flags), Flags); })
INTERPOSE(FILE *, fopen, (const char *Path, const char *Mode),
          { return openStream(Next, Path, Mode); })
INTERPOSE(FILE *, fopen64, (const char *Path, const char *Mode),
          { return openStream(Next, Path, Mode); })

// A rename counts as a write of its destination.
INTERPOSE(int, rename, (const char *From, const char *To), {
  bool IsNew = isMissing(To);
  int Result = Next(From, To);
  int Descriptor = Result == 0 ? open(To, O_PATH | O_CLOEXEC | O_NOFOLLOW) : -1;
  if (Descriptor >= 0)
    close(observeFile(Descriptor, O_WRONLY | O_CREAT, IsNew));
  return Result;
})
