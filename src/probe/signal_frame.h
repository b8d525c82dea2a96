#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstdint>

#include "ring/stack_samples.h"

// Signals as the kernel has them. glibc refuses to touch those that it reserves.
namespace weft::probe {

struct KernelSigaction {
  void (*handler)(int, siginfo_t*, void*);
  unsigned long flags;
  void (*restorer)();
  std::uint64_t mask;

  // As opposed to SIG_DFL and SIG_IGN.
  bool has_handler() const { return reinterpret_cast<std::uintptr_t>(handler) > 1; }
};

// Either may be null.
bool exchange_action(int number, const KernelSigaction* wanted, KernelSigaction* old);

// No other signal comes while the handler runs, so none of the program's runs on top of it.
KernelSigaction action_on_signal_stack(void (*handler)(int, siginfo_t*, void*));

ring::StackSample registers_in(const ucontext_t& context);

// When two signals end one system call, the kernel restarts it or not as the first asks. Called
// from the first one's handler, this lets the call fail with EINTR if the next one would have done
// that.
void leave_restart_to_next_signal(ucontext_t& context);

// KVM_RUN takes the timer's signal while the guest runs, and fails with EINTR whatever the
// handler's flags. This repeats the call, unless another signal would have ended it too.
void reenter_guest(ucontext_t& context);

}  // namespace weft::probe
