#include "model/kernel_rules.h"

#include <seccomp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>

namespace weft {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

// ftrace and perf say pid where LTTng says tid.
const Field* find_either(const EventType& type, std::string_view one, std::string_view other) {
  const Field* field = type.find_field(one);
  return field != nullptr ? field : type.find_field(other);
}

EventMeaning keyed(Meaning meaning, const Field* key, const Field* text = nullptr) {
  if (key == nullptr) return {};
  return {.meaning = meaning, .key = key, .text = text};
}

EventMeaning membership(const Field* member, const Field* process) {
  if (member == nullptr || process == nullptr) return {};
  return {.meaning = Meaning::membership, .key = member, .next = process};
}

EventMeaning scheduler_meaning(const EventType& type, std::string_view name) {
  if (name == "sched_process_fork") {
    return membership(type.find_field("child_tid"), type.find_field("child_pid"));
  }
  if (name == "sched_switch") {
    EventMeaning found = keyed(Meaning::task_switch, find_either(type, "prev_pid", "prev_tid"),
                               type.find_field("prev_comm"));
    found.state = type.find_field("prev_state");
    found.next = find_either(type, "next_pid", "next_tid");
    found.next_comm = type.find_field("next_comm");
    found.priority = type.find_field("prev_prio");
    found.next_priority = type.find_field("next_prio");
    found.priority_offset = priority_offset(type);
    return found.state != nullptr && found.next != nullptr ? found : EventMeaning{};
  }
  const Meaning meaning = name == "sched_waking"         ? Meaning::waking
                          : name == "sched_wakeup"       ? Meaning::wakeup
                          : name == "sched_wakeup_new"   ? Meaning::wakeup_new
                          : name == "sched_migrate_task" ? Meaning::migration
                                                         : Meaning::none;
  EventMeaning found = keyed(meaning, find_either(type, "pid", "tid"), type.find_field("comm"));
  found.state = type.find_field("success");
  found.target_cpu = find_either(type, "target_cpu", "dest_cpu");
  return found;
}

EventMeaning syscall_meaning(const EventType& type, std::string_view system,
                             std::string_view name) {
  if (system == "syscalls") {
    if (take_prefix(name, "sys_enter_")) return {Meaning::syscall_entry, std::string(name)};
    if (take_prefix(name, "sys_exit_")) return {Meaning::syscall_exit, std::string(name)};
  }
  if (name == "sys_enter") return keyed(Meaning::raw_syscall_entry, type.find_field("id"));
  if (name == "sys_exit") return keyed(Meaning::raw_syscall_exit, type.find_field("id"));
  if (!system.empty()) return {};
  take_prefix(name, "compat_");
  // Before LTTng 2.6, all calls ended with one event.
  if (name == "exit_syscall") return {Meaning::syscall_exit};
  if (take_prefix(name, "syscall_exit_")) return {Meaning::syscall_exit, std::string(name)};
  if (take_prefix(name, "syscall_entry_") || take_prefix(name, "sys_")) {
    return {Meaning::syscall_entry, std::string(name)};
  }
  return {};
}

EventMeaning interrupt_meaning(const EventType& type, std::string_view system,
                               std::string_view name) {
  if (name == "irq_handler_entry") {
    return keyed(Meaning::irq_entry, type.find_field("irq"), type.find_field("name"));
  }
  if (name == "irq_handler_exit") return keyed(Meaning::irq_exit, type.find_field("irq"));
  if (system == "irq_vectors" || take_prefix(name, "x86_irq_vectors_") || name == "ipi_entry" ||
      name == "ipi_exit") {
    if (take_suffix(name, "_entry")) return {Meaning::vector_entry, std::string(name)};
    if (take_suffix(name, "_exit")) return {Meaning::vector_exit, std::string(name)};
  }
  // LTTng puts "timer_" before the names that do not begin so.
  if (name.ends_with("timer_expire_entry")) return {Meaning::timer_entry};
  if (name.ends_with("timer_expire_exit")) return {Meaning::timer_exit};
  take_prefix(name, "irq_");
  if (name == "softirq_raise") return keyed(Meaning::softirq_raise, type.find_field("vec"));
  if (name == "softirq_entry") return keyed(Meaning::softirq_entry, type.find_field("vec"));
  if (name == "softirq_exit") return keyed(Meaning::softirq_exit, type.find_field("vec"));
  return {};
}

EventMeaning memory_meaning(const EventType& type, std::string_view name) {
  if (name.ends_with("page_fault_user")) {
    return {.meaning = Meaning::page_fault, .key = type.find_field("address")};
  }
  const bool is_entry = take_suffix(name, "_begin");
  if (!is_entry && !take_suffix(name, "_end")) return {};
  if (name == "mm_compaction") return {is_entry ? Meaning::compaction_entry : Meaning::memory_exit};
  if (name != "mm_vmscan_direct_reclaim" && name != "mm_vmscan_memcg_reclaim" &&
      name != "mm_vmscan_node_reclaim") {
    return {};
  }
  return {is_entry ? Meaning::reclaim_entry : Meaning::memory_exit};
}

std::uint32_t seccomp_architecture(const std::string& machine) {
  if (machine.empty()) return 0;
  if (machine.size() == 4 && machine.ends_with("86")) return SCMP_ARCH_X86;
  if (machine.starts_with("armv")) return SCMP_ARCH_ARM;
  return seccomp_arch_resolve_name(machine.c_str());
}

// Whether the state 0x200 meant "preempted", before it became "parked" in Linux 3.9.
bool is_before_parking(std::string_view release) {
  return release.starts_with("2.") ||
         (release.starts_with("3.") && release.size() > 3 && release[2] < '9' && release[3] == '.');
}

}  // namespace

EventMeaning meaning_of(const EventType& type) {
  if (type.kind == Kind::lost) return {Meaning::loss};
  std::string_view name = type.name;
  std::string_view system;
  if (const std::size_t colon = name.find(':'); colon != std::string_view::npos) {
    system = name.substr(0, colon);
    name.remove_prefix(colon + 1);
  }
  if (name.starts_with("sched_")) return scheduler_meaning(type, name);
  if (system == "perf") {
    if (name == "switch_in") return {Meaning::switch_in};
    if (name == "exit") return {Meaning::task_exit};
    if (const Field* preempted = type.find_field("preempted"); preempted && name == "switch_out")
      return {.meaning = Meaning::switch_out, .state = preempted};
  }
  if (type.fields.size() >= 2 && type.fields[0].name == "period" && type.fields[1].name == "ip")
    return {Meaning::sample};
  if (name == "lttng_statedump_process_state") {
    return membership(type.find_field("tid"), type.find_field("pid"));
  }
  if (name == "funcgraph_entry") return keyed(Meaning::call_entry, type.find_field("func"));
  if (name == "funcgraph_exit") return keyed(Meaning::call_exit, type.find_field("func"));
  if (name == "user_stack") return keyed(Meaning::user_stack, type.find_field("caller"));
  if (name == "kernel_stack") return keyed(Meaning::stack, type.find_field("caller"));
  if (name == "kvm_entry" || name == "kvm_x86_entry") return {Meaning::guest_entry};
  if (name == "kvm_exit" || name == "kvm_x86_exit") return {Meaning::guest_exit};
  if (name == "block_rq_complete") return keyed(Meaning::io_done, type.find_field("dev"));
  if (name == "throttle_cfs_rq") return keyed(Meaning::throttle, type.find_field("cfs_rq"));
  if (name == "unthrottle_cfs_rq") return keyed(Meaning::unthrottle, type.find_field("cfs_rq"));
  if (EventMeaning memory = memory_meaning(type, name); memory.meaning != Meaning::none) {
    return memory;
  }
  EventMeaning call = syscall_meaning(type, system, name);
  call.result = type.find_field("ret");
  return call.meaning != Meaning::none ? call : interrupt_meaning(type, system, name);
}

int priority_offset(const EventType& type) {
  const auto is_lttngs = [](const Field& field) {
    return field.role == Field::Role::payload && (field.name == "tid" || field.name == "prev_tid");
  };
  return std::ranges::any_of(type.fields, is_lttngs) ? kNormalPriority : 0;
}

KernelFacts kernel_of(const Trace& trace, const KernelFacts& otherwise) {
  return trace.kernel.machine.empty() && trace.kernel.release.empty() ? otherwise : trace.kernel;
}

// Kernels before 4.14 and some versions of LTTng give the scheduler's own bits, and the others one
// bit for each letter of ps. The low six are the same in both.
LeavingState decode_state(std::uint64_t prev_state, const KernelFacts& kernel) {
  const auto has = [&](std::uint64_t bits) { return (prev_state & bits) == bits; };
  if (has(0x402) || prev_state == 0x80) return {TaskState::blocked, 'I'};
  if (has(0x1)) return {TaskState::blocked, 'S'};
  if (has(0x2)) return {TaskState::blocked, 'D'};
  if (has(0x4)) return {TaskState::blocked, 'T'};
  if (has(0x8)) return {TaskState::blocked, 't'};
  if (has(0x10) || has(0x20)) return {TaskState::dead, 'X'};
  // 0x40 was once "dead". Such a task is never woken, so it makes no pair.
  if (has(0x40) || (has(0x200) && !is_before_parking(kernel.release))) {
    return {TaskState::blocked, 'P'};
  }
  return {TaskState::runnable, 'R'};
}

bool CallHabits::has_timed_out(std::int64_t result) const {
  // EAGAIN after a sleep is how sockets and sigtimedwait time out.
  return result == -ETIMEDOUT || result == -EAGAIN || (result == 0 && times_out_with_zero);
}

CallHabits habits_of(std::string_view call) {
  const auto begins_with_any = [call](std::initializer_list<std::string_view> beginnings) {
    return std::ranges::any_of(beginnings,
                               [call](std::string_view one) { return call.starts_with(one); });
  };
  return {begins_with_any({"send", "write", "pwritev2", "splice", "connect", "shutdown", "close",
                           "socketcall", "io_uring_enter"}),
          begins_with_any({"poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait",
                           "nanosleep", "clock_nanosleep"}),
          call == "exit_group"};
}

bool is_tick(std::string_view irq) {
  return irq.ends_with("timer") || irq == "reschedule";
}

bool completes_io(std::string_view comm) {
  return comm.starts_with("kworker/") || comm.starts_with("jbd2/");
}

std::string device_name(std::uint32_t device) {
  constexpr unsigned kMinorBits = 20;
  return std::to_string(device >> kMinorBits) + "," + std::to_string(device % (1U << kMinorBits));
}

std::string syscall_name(std::uint32_t number, const KernelFacts& kernel) {
  const std::uint32_t architecture = seccomp_architecture(kernel.machine);
  if (architecture == 0 || number > INT32_MAX) return std::to_string(number);
  const std::unique_ptr<char, void (*)(void*)> name(
      seccomp_syscall_resolve_num_arch(architecture, static_cast<int>(number)), std::free);
  return name ? name.get() : std::to_string(number);
}

std::string softirq_name(std::uint64_t vector) {
  constexpr std::array kNames = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                 "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
  return vector < kNames.size() ? kNames.at(vector) : std::to_string(vector);
}

}  // namespace weft
