#include "capture/watcher/abilities.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/sandbox.h"
#include "capture/session/machine.h"
#include "capture/watcher/thread_files.h"

namespace weft {
namespace {

// Before this, a CPU timer's signal is raised in the interrupt, and can cut a system call short.
#if defined(__x86_64__)
constexpr const char* kFirstWithSafeTimers = "5.10";
#else
constexpr const char* kFirstWithSafeTimers = "5.16";
#endif

// Those of src/probe/sampler.cpp. A filter sees only a call's number and arguments, so they need
// not succeed, as long as it is not the filter that makes them fail.
void make_samplers_calls() {
  for (const long number :
       {SYS_timer_create, SYS_timer_settime, SYS_timer_delete, SYS_sigaltstack, SYS_rt_sigaction,
        SYS_rt_sigpending, SYS_clock_gettime, SYS_tgkill, SYS_madvise, SYS_prlimit64}) {
    if (::syscall(number, -1L, 0L, 0L, 0L, 0L, 0L) != 0 &&
        (errno == EPERM || errno == EACCES || errno == ENOSYS)) {
      ::_exit(1);
    }
  }
  sigset_t none{};
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::signal(SIGURG, [](int) {});
  ::kill(::getpid(), SIGURG);
}

bool reads_own_memory() {
  char byte = 0;
  return read_memory(::getpid(), reinterpret_cast<std::uintptr_t>(&byte), &byte, 1) == 1;
}

}  // namespace

Abilities find_abilities() {
  Abilities abilities;
  if (!proc_is_ours()) {
    abilities.no_watching = "/proc is not that of weft's pid namespace";
  } else if (!ThreadFiles(::gettid()).times()) {
    abilities.no_watching = "this kernel has no /proc/PID/schedstat";
  }
  utsname names{};
  if (::uname(&names) != 0 || ::strverscmp(names.release, kFirstWithSafeTimers) < 0)
    abilities.no_timers = std::string("that is safe only from Linux ") + kFirstWithSafeTimers;
  const std::string status = read_proc(::getpid(), "status");
  if (status_number(status, "Seccomp") <= 0) return abilities;

  abilities.filters = std::max(status_number(status, "Seccomp_filters"), 0L);
  if (!survives(make_samplers_calls)) abilities.no_timers = "a seccomp filter forbids timers";
  abilities.may_read_memory = may_call(SYS_process_vm_readv) && reads_own_memory();
  abilities.may_choose_cpu = may_call(SYS_sched_setaffinity);
  abilities.may_try_perf = may_call(SYS_perf_event_open);
  return abilities;
}

}  // namespace weft
