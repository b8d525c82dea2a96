#include "probe/signal_frame.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#if defined(__x86_64__)
// Unwinders know a signal's frame by exactly these instructions, if no function covers the byte
// before them.
asm(".pushsection .text\n"
    "nop\n"
    ".hidden weft_return_from_signal\n"
    "weft_return_from_signal:\n"
    "movq $15, %rax\n"
    "syscall\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] void weft_return_from_signal();
#endif

namespace weft::probe {
namespace {

// The calls that fail with EINTR unless the handler has SA_RESTART.
bool can_be_interrupted(long number, long second_argument) {
  constexpr long kCalls[] = {
      SYS_read,   SYS_readv,  SYS_write,    SYS_writev,          SYS_recvfrom,     SYS_recvmsg,
      SYS_sendto, SYS_accept, SYS_accept4,  SYS_sendmsg,         SYS_connect,      SYS_wait4,
      SYS_waitid, SYS_flock,  SYS_fcntl,    SYS_openat,          SYS_ioctl,        SYS_recvmmsg,
      SYS_splice, SYS_tee,    SYS_sendfile, SYS_mq_timedreceive, SYS_mq_timedsend, SYS_sendmmsg};
  if (number != SYS_futex) return std::ranges::count(kCalls, number) != 0;
  const long operation = second_argument & FUTEX_CMD_MASK;
  return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
}

// Those that come as soon as the handler has returned.
std::uint64_t next_signals(const ucontext_t& context) {
  std::uint64_t pending = 0;
  std::uint64_t blocked = 0;
  syscall(SYS_rt_sigpending, &pending, sizeof pending);
  std::memcpy(&blocked, &context.uc_sigmask, sizeof blocked);
  return pending & ~blocked;
}

bool next_signal_interrupts(const ucontext_t& context) {
  for (std::uint64_t pending = next_signals(context); pending != 0; pending &= pending - 1) {
    KernelSigaction action{};
    if (exchange_action(std::countr_zero(pending) + 1, nullptr, &action) && action.has_handler())
      return (action.flags & SA_RESTART) == 0;
  }
  return false;
}

}  // namespace

bool exchange_action(int number, const KernelSigaction* wanted, KernelSigaction* old) {
  return syscall(SYS_rt_sigaction, number, wanted, old, sizeof wanted->mask) == 0;
}

KernelSigaction action_on_signal_stack(void (*handler)(int, siginfo_t*, void*)) {
  KernelSigaction action{handler, SA_SIGINFO | SA_ONSTACK | SA_RESTART, nullptr, ~std::uint64_t{0}};
#if defined(__x86_64__)
  constexpr unsigned long kHasRestorer = 0x04000000;
  action.flags |= kHasRestorer;
  action.restorer = weft_return_from_signal;
#endif
  return action;
}

#if defined(__x86_64__)

ring::StackSample registers_in(const ucontext_t& context) {
  const auto value = [&](int name) {
    return static_cast<std::uint64_t>(context.uc_mcontext.gregs[name]);
  };
  return {.pc = value(REG_RIP), .sp = value(REG_RSP), .fp = value(REG_RBP)};
}

// `syscall` leaves the address after itself in rcx.
void leave_restart_to_next_signal(ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  if (registers[REG_RCX] != registers[REG_RIP] + 2 ||
      !can_be_interrupted(registers[REG_RAX], registers[REG_RSI]) ||
      !next_signal_interrupts(context)) {
    return;
  }
  registers[REG_RIP] += 2;
  registers[REG_RAX] = -EINTR;
}

void reenter_guest(ucontext_t& context) {
  constexpr std::uint32_t kKvmRun = 0xae80;
  greg_t* registers = context.uc_mcontext.gregs;
  if (registers[REG_RCX] != registers[REG_RIP] || registers[REG_RAX] != -EINTR ||
      static_cast<std::uint32_t>(registers[REG_RSI]) != kKvmRun || next_signals(context) != 0) {
    return;
  }
  registers[REG_RIP] -= 2;
  registers[REG_RAX] = SYS_ioctl;
}

#else

ring::StackSample registers_in(const ucontext_t& context) {
  const mcontext_t& machine = context.uc_mcontext;
  return {.pc = machine.pc, .sp = machine.sp, .fp = machine.regs[29], .lr = machine.regs[30]};
}

void leave_restart_to_next_signal(ucontext_t& context) {
  constexpr std::uint32_t kSvc = 0xd4000001;
  mcontext_t& machine = context.uc_mcontext;
  if (!can_be_interrupted(static_cast<long>(machine.regs[8]), static_cast<long>(machine.regs[1])) ||
      !next_signal_interrupts(context) ||
      *reinterpret_cast<const std::uint32_t*>(machine.pc) != kSvc) {
    return;
  }
  machine.pc += 4;
  machine.regs[0] = static_cast<std::uint64_t>(-EINTR);
}

// The call's result has replaced its descriptor.
void reenter_guest(ucontext_t& /*context*/) {}

#endif

}  // namespace weft::probe
