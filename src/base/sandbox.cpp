#include "base/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/process.h"

namespace weft {
namespace {

template <class Calls>
bool child_survives(Calls calls) {
  Pipe pipe;
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_DUMPABLE, 0);
    ::signal(SIGSYS, SIG_DFL);
    calls();
    ::_exit(::write(pipe.writer.get(), "", 1) == 1 ? 0 : 1);
  }
  if (child < 0) return false;
  // Another thread's child may hold the pipe open, so its end says nothing.
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  ::fcntl(pipe.reader.get(), F_SETFL, O_NONBLOCK);
  char byte = 0;
  return ::read(pipe.reader.get(), &byte, 1) == 1;
}

}  // namespace

bool survives(void (*calls)()) {
  return child_survives(calls);
}

bool may_call(long number) {
  static const bool has_filter = ::prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != 0;
  if (!has_filter) return true;
  static std::mutex mutex;
  static std::map<long, bool> known;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = known.try_emplace(number);
  // No call takes these arguments, so it changes nothing.
  if (is_new) entry->second = child_survives([=] { ::syscall(number, -1L, -1L, -1L, -1L, -1L); });
  return entry->second;
}

void require_call(long number, std::string_view name, std::string_view purpose) {
  if (may_call(number)) return;
  fail("{0} needs {1}, which a seccomp filter forbids\nUnder systemd, add SystemCallFilter={1}.",
       purpose, name);
}

bool has_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  return ::syscall(SYS_capget, &header, sets) == 0 &&
         (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

bool may_access(const char* path, int mode) {
  // The second is a newer call, which an old filter refuses.
  if (::access(path, mode) == 0) return true;
  return errno == EACCES && has_capability(CAP_DAC_OVERRIDE) &&
         ::faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0;
}

bool proc_has_only_pids() {
  return path_exists("/proc/self") && !path_exists("/proc/meminfo");
}

}  // namespace weft
