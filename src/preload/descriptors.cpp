#include "preload/descriptors.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "preload/stand_in.h"
#include "preload/traffic.h"
#include "preload/turns.h"
#include "preload/waits.h"
#include "probe/process.h"

namespace weft::preload {
namespace {

constexpr unsigned kMostDescriptors = 1 << 20;
constinit std::atomic<DescriptorKind> kinds[kMostDescriptors]{};
constinit std::atomic<unsigned> kinds_in_use{0};

DescriptorKind remembered(int fd) {
  return static_cast<unsigned>(fd) < kMostDescriptors ? kinds[fd].load(std::memory_order_relaxed)
                                                      : DescriptorKind{};
}

void remember(int fd, DescriptorKind kind) {
  const auto place = static_cast<unsigned>(fd);
  if (place >= kMostDescriptors) return;
  for (unsigned used = kinds_in_use.load(); used <= place;)
    kinds_in_use.compare_exchange_weak(used, place + 1);
  kinds[place].store(kind, std::memory_order_relaxed);
}

[[gnu::noinline]] DescriptorKind ask_kernel(int fd, DescriptorKind kind) {
  constexpr unsigned kMemoryDevices = 1;  // such as /dev/zero and /dev/urandom
  const probe::ErrnoKeeper keeper;
  struct stat status {};
  if (!(is_active() || join_late()) || syscall(SYS_fstat, fd, &status) != 0) return {};
  kind.is_known = true;
  kind.is_stream = !S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode) &&
                   !(S_ISCHR(status.st_mode) && major(status.st_rdev) == kMemoryDevices);
  kind.is_socket = S_ISSOCK(status.st_mode);
  kind.blocks = kind.is_stream && (syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) == 0;
  kind.is_program = S_ISREG(status.st_mode) && (status.st_mode & 0111) != 0;
  remember(fd, kind);
  return kind;
}

}  // namespace

// The child of a vfork shares the table, and not the descriptors. Only `is_outgoing` cannot be
// found out again.
void forget(unsigned first, unsigned last) {
  for (unsigned fd = first; fd <= last && fd < kinds_in_use.load(); ++fd) {
    const auto number = static_cast<int>(fd);
    forget_traffic(number);
    if (!remembered(number).is_known && !is_outgoing(number)) continue;
    remember(number,
             {.is_outgoing = is_outgoing(number) && is_active() && probe::is_vfork_child()});
  }
}

namespace {

// Before the call, since another thread may get the number as soon as it is free.
long closing(long first, long last, const Call& call) {
  forget(as<unsigned>(first), as<unsigned>(last));
  note_close(as<int>(first));
  return call();
}

long closing_stream(long stream, const Call& call) {
  const int fd = stream != 0 ? as<FILE*>(stream)->_fileno : -1;
  return closing(fd, fd, call);
}

long replacing(const Call& call) {
  const long result = call();
  if (as<int>(call.a) != as<int>(call.b)) forget(as<unsigned>(call.b), as<unsigned>(call.b));
  return result;
}

long changing_flags(const Call& call) {
  const long result = call();
  doubt(as<int>(call.a));
  return result;
}

long locking(const Call& call) {
  if (kind_of(as<int>(call.a)).is_program) helper.has_locked_program.store(true);
  return timed("fcntl", as<int>(call.a), call);
}

long controlling(const Call& call) {
  const int command = as<int>(call.b);
  if (command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLKW) return locking(call);
  return command == F_SETFL ? changing_flags(call) : call();
}

long connecting(const Call& call) {
  forget_traffic(as<int>(call.a));
  remember(as<int>(call.a), {.is_outgoing = true});
  return timed("connect", as<int>(call.a), call);
}

}  // namespace

DescriptorKind kind_of(int fd) {
  const DescriptorKind kind = remembered(fd);
  return kind.is_known || fd < 0 ? kind : ask_kernel(fd, kind);
}

bool is_outgoing(int fd) {
  return remembered(fd).is_outgoing;
}

void doubt(int fd) {
  if (remembered(fd).is_known) remember(fd, {.is_outgoing = is_outgoing(fd)});
}

WEFT_STAND_IN(close, closing(a, a, call))
WEFT_STAND_IN(fclose, closing_stream(a, call))
WEFT_STAND_IN(pclose, closing_stream(a, call))
WEFT_STAND_IN(freopen, closing_stream(c, call))
WEFT_STAND_IN(freopen64, closing_stream(c, call))
#if __GLIBC_PREREQ(2, 34)
WEFT_STAND_IN(close_range, closing(a, b, call))
WEFT_STAND_IN(closefrom, closing(a, -1, call))
#endif
WEFT_STAND_IN(dup2, replacing(call))
WEFT_STAND_IN(dup3, replacing(call))
WEFT_STAND_IN(fcntl, controlling(call))
WEFT_STAND_IN(fcntl64, controlling(call))
WEFT_STAND_IN(lockf, locking(call))
WEFT_STAND_IN(lockf64, locking(call))
WEFT_STAND_IN(ioctl, as<unsigned>(b) == FIONBIO ? changing_flags(call) : call())
WEFT_STAND_IN(connect, connecting(call))

}  // namespace weft::preload
