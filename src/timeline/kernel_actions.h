#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/flat_map.h"
#include "timeline/kernel_rules.h"

namespace weft {

// A scheduler, interrupt, system call or KVM event, the same whether ftrace, perf or LTTng
// recorded it. Its text is not escaped, and lasts until the next event is decoded.
struct KernelAction {
  enum class What : std::uint8_t {
    none,
    task_switch,    // `tid` leaves in `leaving`, and `target` runs
    waking,         // `tid` starts to wake `target`; it runs in the waker
    wakeup,         // `target` is runnable; it may run on the target's CPU, in any thread
    wakeup_new,     // likewise, for a new thread
    migration,      // `target` moves to `target_cpu`
    irq_entry,      // `number`: see KernelDecoder::irq_name
    irq_exit,       //
    softirq_entry,  // `number`: see softirq_name
    softirq_exit,   //
    syscall_entry,  // `number`: see KernelDecoder::syscall_name
    syscall_exit,   // no number
    guest_entry,    // `number`: the vCPU, or kNoNumber
    guest_exit,
  };
  static constexpr std::uint32_t kNoNumber = UINT32_MAX;

  What what = What::none;
  std::int32_t cpu = kNoCpu;
  std::uint32_t lane = 0;  // a dense number for the CPU, even where the trace does not say which
  std::int32_t tid = kNoThread;  // who was on the CPU; 0 is the idle task
  std::int32_t target = kNoThread;
  std::int32_t target_cpu = kNoCpu;  // of a wake-up, if the event says
  std::uint32_t number = kNoNumber;
  LeavingState leaving{};
  std::string_view comm;  // only in a switch
  std::string_view target_comm;
};

// Decodes the kernel events of one trace, which it takes in each CPU's order. LTTng's events often
// do not say their thread, so it is the one that the CPU's last switch brought in.
class KernelDecoder {
 public:
  explicit KernelDecoder(const Trace& trace);

  // What the events of a type decode to.
  static KernelAction::What what_of(const EventType& type);

  // Takes any event of the trace, losses too. Every action has its `cpu`, `lane` and `tid`. The
  // result lasts until the next call.
  const KernelAction& decode(const Event& event);

  const std::string& irq_name(std::uint32_t number) const { return names_[number]; }  // "24 nvme0"
  std::string syscall_name(std::uint32_t number) const;                               // "futex"

 private:
  struct Rule : EventMeaning {
    KernelAction::What what;
    const Field* cpu;      // perf says it in each event
    std::uint32_t number;  // where the event's name decides it
  };
  struct Cpu {
    std::uint32_t lane;
    std::int32_t current = kNoThread;
  };
  // Calls that the trace names, and does not number, count from here.
  static constexpr std::uint32_t kFirstNamedCall = 1 << 13;

  Cpu& cpu_of(const Stream& stream);
  Rule make_rule(const EventType& type);
  std::uint32_t add_name(std::string name);
  std::uint32_t irq_number(const Event& event, const Rule& rule);
  std::int32_t id(const Event& event, const Field& field);
  void decode_switch(const Event& event, const Rule& rule);
  void decode_wakeup(const Event& event, const Rule& rule);

  const KernelFacts facts_;
  KernelAction action_;
  FlatMap<Rule> rules_;
  FlatMap<Cpu> cpus_;
  std::uint32_t lanes_ = 0;
  FlatMap<LeavingState> states_;
  FlatMap<std::uint32_t> irqs_;
  std::vector<std::string> names_;
  std::string scratch_;
  std::string comm_scratch_;
  std::string target_scratch_;
};

}  // namespace weft
