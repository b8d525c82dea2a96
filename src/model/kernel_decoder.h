#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/flat_map.h"
#include "model/kernel_rules.h"
#include "model/saved.h"

namespace weft {

inline constexpr std::uint32_t kNoNumber = UINT32_MAX;

// What a kernel event says, the same whether ftrace, perf or LTTng recorded it. Only the members
// that its meaning has are set.
struct KernelAction {
  Meaning meaning = Meaning::none;
  std::int32_t cpu = kNoCpu;
  std::int32_t tid = kNoThread;  // who was on the CPU; 0 is the idle task

  std::int32_t target = kNoThread;   // who is switched in, woken or moved
  std::int32_t target_cpu = kNoCpu;  // of a wake-up or a migration, if the event says
  LeavingState leaving{};            // of `tid`, in a switch
  std::string_view comm;             // likewise; not escaped, and lasts until the next event

  // Names a system call or a hard interrupt's entry; or is a softirq's vector. An exit from a
  // system call has kNoNumber if it does not say from which.
  std::uint32_t number = kNoNumber;
  // What pairs an interrupt's or a function's entry with its exit.
  std::uint64_t key = 0;

  bool is_wakeup() const {
    return meaning == Meaning::waking || meaning == Meaning::wakeup ||
           meaning == Meaning::wakeup_new;
  }
  bool has_target() const {
    return meaning == Meaning::task_switch || meaning == Meaning::migration || is_wakeup();
  }
};

// Decodes the events of one kernel. It keeps nothing of them but the names that it has numbered.
class KernelDecoder {
 public:
  struct Rule : EventMeaning {
    const Field* cpu;      // perf says it in each event
    const Field* flags;    // ftrace's, which tell an interrupt's events
    std::uint32_t number;  // where the event's name decides it
  };

  KernelDecoder(KernelFacts facts, const Saved<std::string>& names)
      : facts_(std::move(facts)), names_(names.rows()) {}

  // It stays where it is.
  const Rule& rule_of(const EventType& type) {
    return rules_.get(&type, [this, &type] { return make_rule(type); });
  }

  std::uint64_t number(const Event& event, const Field& field) {
    if (is_plain(event, field, 8)) return load<std::uint64_t>(event.data + field.offset);
    if (is_plain(event, field, 1) && field.type == Value::Type::unsigned_integer)
      return event.data[field.offset];
    return event.type->read(event, field, scratch_).bits;
  }
  std::int32_t id(const Event& event, const Field& field) {
    if (is_plain(event, field, 4)) [[likely]] {
      return load<std::int32_t>(event.data + field.offset);
    }
    return static_cast<std::int32_t>(number(event, field));
  }

  // Each fills in what its kind of event has.
  void decode_switch(const Event& event, const Rule& rule, KernelAction& action) {
    action.tid = id(event, *rule.key);
    action.target = id(event, *rule.next);
    const std::uint64_t state = number(event, *rule.state) & 0xffff;
    action.leaving = states_.get(state, [this, state] { return decode_state(state, facts_); });
    action.comm = text(event, rule.text, comm_scratch_);
  }
  void decode_move(const Event& event, const Rule& rule, KernelAction& action) {
    action.target = id(event, *rule.key);
    action.target_cpu = rule.target_cpu != nullptr ? id(event, *rule.target_cpu) : kNoCpu;
  }
  void decode_raw_syscall(const Event& event, const Rule& rule, KernelAction& action) {
    // A program may ask for any number.
    action.number = std::min<std::uint32_t>(id(event, *rule.key), kFirstNamedCall - 1);
  }
  void decode_irq_entry(const Event& event, const Rule& rule, KernelAction& action);

  // Of a switch or a wake-up. It is seldom needed, and lasts until the next call.
  std::string_view target_comm(const Event& event, const Rule& rule) {
    return text(event, rule.meaning == Meaning::task_switch ? rule.next_comm : rule.text, scratch_);
  }

  const std::string& irq_name(std::uint32_t number) const { return names_[number]; }  // "24 nvme0"
  std::string syscall_name(std::uint32_t number) const;                               // "futex"

  // Stands for an interrupt of which only its timer is known.
  std::uint32_t timer_irq() { return add_name("timer"); }
  bool is_tick(std::uint32_t irq) {
    return irq < names_.size() &&
           ticks_.get(irq, [this, irq] { return weft::is_tick(names_[irq]); });
  }
  CallHabits habits_of(std::uint32_t call) {
    if (call == kNoNumber) return {};
    return habits_.get(call, [this, call] { return weft::habits_of(syscall_name(call)); });
  }

  Saved<std::string> save() { return saver_.save(names_); }

 private:
  // Calls that the trace names, and does not number, count from here.
  static constexpr std::uint32_t kFirstNamedCall = 1 << 13;

  static bool is_plain(const Event& event, const Field& field, std::uint32_t width) {
    return field.width == width && field.order == std::endian::native &&
           std::uint64_t{field.offset} + width <= event.size;
  }
  static std::string_view text(const Event& event, const Field* field, std::string& scratch) {
    return field != nullptr ? event.type->read(event, *field, scratch).text : "";
  }
  Rule make_rule(const EventType& type);
  std::uint32_t add_name(std::string name);

  const KernelFacts facts_;
  FlatMap<Rule> rules_;
  FlatMap<LeavingState> states_;
  FlatMap<std::uint32_t> irqs_;
  FlatMap<bool> ticks_;
  FlatMap<CallHabits> habits_;
  std::vector<std::string> names_;
  Saver<std::string> saver_;
  std::string scratch_;
  std::string comm_scratch_;
};

}  // namespace weft
