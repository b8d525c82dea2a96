#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "event/trace.h"

// What kernel events mean, whether ftrace, LTTng or perf recorded them.
namespace weft {

enum class Meaning : std::uint8_t {
  none,
  syscall_entry,  // of one call, which the event's name gives
  syscall_exit,
  raw_syscall_entry,  // of any call, by number
  raw_syscall_exit,
  task_switch,
  switch_in,  // perf's records of a switch tell each side apart
  switch_out,
  task_exit,  // takes the place of the last switch_out
  sample,     // of perf's: it shows only that its thread was on a CPU
  waking,
  wakeup,
  wakeup_new,
  migration,
  irq_entry,
  irq_exit,
  vector_entry,  // an interrupt that has no handler in the irq system, such as the local timer
  vector_exit,
  softirq_raise,
  softirq_entry,
  softirq_exit,
  timer_entry,  // a timer's function runs, in an interrupt that may have no events of its own
  timer_exit,
  io_done,     // a block device has completed a request
  page_fault,  // in user mode
  throttle,    // a cgroup has used up its quota, and its run queue on one CPU is set aside
  unthrottle,
  reclaim_entry,  // a thread that needs memory must free some first
  compaction_entry,
  memory_exit,  // from either
  call_entry,
  call_exit,
  stack,
  user_stack,
  guest_entry,  // a vCPU's thread runs its guest
  guest_exit,
  membership,  // LTTng tells a thread's process in events of its own
  loss,
};

// Every field that a meaning needs is there.
struct EventMeaning {
  Meaning meaning = Meaning::none;
  std::string name;  // of a system call or a vector
  // The number of a call, an irq or a softirq; a function; a stack; a device; an address; a run
  // queue; the task that wakes or leaves.
  const Field* key = nullptr;
  const Field* text = nullptr;   // that irq's or task's name
  const Field* state = nullptr;  // that the task leaves in; `preempted`; or a wake-up's `success`
  const Field* next = nullptr;   // the task that runs; or the process of a member
  const Field* next_comm = nullptr;
  const Field* target_cpu = nullptr;  // of a wake-up or a migration
  const Field* result = nullptr;      // of a system call, if its exit says
  const Field* priority = nullptr;    // of the task that leaves, if a switch says
  const Field* next_priority = nullptr;
  int priority_offset = 0;
};

// Real-time threads have lower numbers.
inline constexpr int kNormalPriority = 100;
// What to add to an event's priorities to get the kernel's own. LTTng subtracts it.
int priority_offset(const EventType& type);

EventMeaning meaning_of(const EventType& type);

// What a trace says of its kernel, or else `otherwise`.
KernelFacts kernel_of(const Trace& trace, const KernelFacts& otherwise);

enum class TaskState : std::uint8_t { runnable, dead, blocked };

struct LeavingState {
  TaskState state;
  char letter;  // as ps shows it
};

LeavingState decode_state(std::uint64_t prev_state, const KernelFacts& kernel);

// What a system call's name says of the wake-ups around it.
struct CallHabits {
  bool sends = false;  // it may deliver a packet over loopback
  bool times_out_with_zero = false;
  bool ends_process = false;

  // Of a call that has slept.
  bool has_timed_out(std::int64_t result) const;
};

CallHabits habits_of(std::string_view call);

// Whether a hard interrupt only keeps time or reschedules, and so brings no packet.
bool is_tick(std::string_view irq);

// Whether a thread of this name is the kernel's, and finishes what a disk has done for others.
bool completes_io(std::string_view comm);

std::string device_name(std::uint32_t device);  // "254,0", as the kernel's events print it

// These give the number where they know no name.
std::string syscall_name(std::uint32_t number, const KernelFacts& kernel);
std::string softirq_name(std::uint64_t vector);

}  // namespace weft
