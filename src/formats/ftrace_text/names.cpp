#include "formats/ftrace_text/names.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"

namespace weft::ftrace_text {

std::string_view system_of(std::string_view event) {
  // A system, then its events. One that ends in _ stands for all that begin so.
  constexpr std::string_view kSystems[] = {
      "sched sched_",
      "raw_syscalls sys_enter sys_exit",
      "syscalls sys_enter_ sys_exit_",
      "irq irq_handler_ softirq_ tasklet_",
      "irq_vectors local_timer_ reschedule_ call_function_ irq_work_ x86_platform_ipi_ vector_",
      "irq_vectors thermal_apic_ spurious_apic_ error_apic_ threshold_apic_ deferred_error_apic_",
      "ftrace print bprint bputs function kernel_stack user_stack",
      "timer timer_ hrtimer_ itimer_ tick_stop",
      "power cpu_idle cpu_frequency cpu_frequency_limits suspend_resume clock_set_rate",
      "task task_newtask task_rename",
      "exceptions page_fault_user page_fault_kernel",
      "kmem kmalloc kfree kmem_cache_ mm_page_ rss_stat",
      "vmscan mm_vmscan_ mm_shrink_slab_",
      "compaction mm_compaction_",
      "filemap mm_filemap_",
      "kvm kvm_entry kvm_exit",
      "sock sock_ inet_sock_",
      "net net_dev_ netif_",
      "signal signal_generate signal_deliver",
      "lock contention_begin contention_end",
      "block block_",
      "ipi ipi_",
      "tcp tcp_",
      "workqueue workqueue_",
      "binder binder_",
      "ext4 ext4_",
      "f2fs f2fs_",
      "cgroup cgroup_"};
  for (const std::string_view row : kSystems) {
    const std::vector<std::string_view> words = split(row, ' ');
    const auto matches = [event](std::string_view word) {
      return word.ends_with('_') ? event.starts_with(word) : event == word;
    };
    if (std::any_of(words.begin() + 1, words.end(), matches)) return words[0];
  }
  return {};
}

// The bits are those of Linux 4.14 and later. trace-cmd's plugin has older letters for two of them.
std::optional<std::uint64_t> state_bits(std::string_view letters) {
  if (const auto number = whole_number<std::uint64_t>(letters)) return number;
  constexpr std::pair<char, std::uint64_t> kBits[] = {
      {'R', 0},    {'S', 0x1},  {'D', 0x2},   {'T', 0x4},   {'t', 0x8},
      {'X', 0x10}, {'Z', 0x20}, {'P', 0x40},  {'x', 0x40},  {'I', 0x80},
      {'W', 0x80}, {'K', 0x80}, {'+', 0x100}, {'N', 0x400}, {'|', 0}};
  std::uint64_t bits = 0;
  for (const char letter : letters) {
    const auto* known = std::ranges::find(kBits, letter, &std::pair<char, std::uint64_t>::first);
    if (known == std::end(kBits)) return std::nullopt;
    bits |= known->second;
  }
  return letters.empty() ? std::nullopt : std::optional(bits);
}

std::optional<std::uint64_t> futex_operation(std::string_view names) {
  constexpr std::string_view kOperations[] = {
      "WAIT",           "WAKE",      "FD",         "REQUEUE",     "CMP_REQUEUE", "WAKE_OP",
      "LOCK_PI",        "UNLOCK_PI", "TRYLOCK_PI", "WAIT_BITSET", "WAKE_BITSET", "WAIT_REQUEUE_PI",
      "CMP_REQUEUE_PI", "LOCK_PI2"};
  constexpr std::string_view kPrefix = "FUTEX_";
  if (!names.starts_with(kPrefix)) return std::nullopt;
  names.remove_prefix(kPrefix.size());
  const auto* known = std::ranges::find(kOperations, names.substr(0, names.find('|')));
  if (known == std::end(kOperations)) return std::nullopt;
  return (known - kOperations) | (names.find("PRIVATE") != SIZE_MAX ? 128 : 0) |
         (names.find("REALTIME") != SIZE_MAX ? 256 : 0);
}

void MachineGuesser::add_call(std::int64_t number) {
  const auto is_among = [number](std::initializer_list<int> numbers) {
    return std::ranges::count(numbers, number);
  };
  has_calls_ = true;
  // read, poll, mmap, rt_sigaction, rt_sigprocmask, ioctl, futex, clock_nanosleep, exit_group,
  // epoll_wait, openat, newfstatat, pselect6, ppoll and epoll_pwait
  x86_64_ += is_among({0, 7, 9, 13, 14, 16, 202, 230, 231, 232, 257, 262, 270, 271, 281});
  // epoll_pwait, ioctl, close, read, write, ppoll, exit_group, futex, clock_nanosleep,
  // rt_sigprocmask, munmap, mmap and mprotect
  arm64_ += is_among({22, 29, 57, 63, 64, 73, 94, 98, 115, 135, 215, 222, 226});
  // On 32-bit x86 and Arm: writev, poll, rt_sigaction, rt_sigprocmask, mmap2, fstat64 and futex
  others_ += is_among({146, 168, 174, 175, 192, 197, 240});
}

std::string_view MachineGuesser::machine() const {
  constexpr std::uint64_t kFewest = 3;
  const std::uint64_t best = std::max(x86_64_, arm64_);
  const std::uint64_t rest = x86_64_ + arm64_ + others_ - best;
  if (best < kFewest || best < 4 * rest) return {};
  return best == x86_64_ ? "x86_64" : "aarch64";
}

}  // namespace weft::ftrace_text
