#include "analysis/profile_ledger.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <span>

#include "timeline/placement.h"

namespace weft {

std::string_view name_of(PairKind kind) {
  constexpr std::array<std::string_view, kPairKinds> kNames = {
      "span",      "hook",    "syscall", "function", "wakeup",
      "preempted", "blocked", "irq",     "softirq",  "softirq_wait"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Profile::Figures Profile::Entry::figures() const {
  if (result) return result->figures;
  Figures figures{durations.percentile(50), durations.percentile(99), durations.max()};
  const auto counts = durations.by_width();
  for (unsigned width = 0; width < counts.size(); ++width) {
    if (counts.at(width) != 0) figures.by_width.emplace_back(width, counts.at(width));
  }
  return figures;
}

namespace profiling {
namespace {

constexpr std::size_t kMostFrames = 128;

void append_number(std::string& bytes, std::uint64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

class AddressCollector final : public FieldVisitor {
 public:
  explicit AddressCollector(std::string& bytes) : bytes_(bytes) {}

  void scalar(std::string_view /*name*/, const Value& value) override {
    // Old kernels end a stack with an address of all ones.
    if (value.bits == 0 || value.bits == UINT64_MAX || value.bits == UINT32_MAX) room_ = 0;
    if (room_ == 0) return;
    --room_;
    append_number(bytes_, value.bits);
  }
  void begin_array(std::string_view /*name*/) override {}
  void end_array() override {}
  void begin_structure(std::string_view /*name*/) override {}
  void end_structure() override {}

 private:
  std::string& bytes_;
  std::size_t room_ = kMostFrames;
};

// The frames that record the event are the same in every stack.
bool is_tracing_frame(std::string_view symbol) {
  return symbol.starts_with("trace_event_raw_event_") || symbol.starts_with("__traceiter_") ||
         symbol.starts_with("ftrace_raw_event_") || symbol == "trace_event_buffer_commit";
}

std::vector<std::string> frames_at(std::string_view addresses, const Trace& trace) {
  std::vector<std::string> frames;
  for (std::uint64_t address = 0; !addresses.empty(); addresses.remove_prefix(sizeof address)) {
    std::memcpy(&address, addresses.data(), sizeof address);
    const std::string_view symbol = trace.symbol_at(address);
    if (frames.empty() && is_tracing_frame(symbol)) continue;
    frames.push_back(symbol.empty() ? fmt::format("{:#x}", address) : std::string(symbol));
  }
  return frames;
}

// Whether another task may end such a pair.
bool may_outlive_task(PairKind kind) {
  return kind == PairKind::span || kind == PairKind::hook;
}

}  // namespace

std::uint32_t Ledger::name(PairKind kind, std::string_view text) {
  const auto [place, is_new] = names_.try_emplace({kind, std::string(text)}, names_.size());
  if (is_new) profile_.names.push_back({kind, std::string(text)});
  return place->second;
}

inline Profile::Entry& Ledger::entry_for(std::uint32_t task, std::uint32_t name) {
  if (is_full_) [[unlikely]] {
    task = task_when_full(task, name);
  }
  return *entries_.get(std::uint64_t{task} << 32 | name,
                       [=, this] { return add_entry(task, name); });
}

std::uint32_t Ledger::add_task(Profile::Task task) {
  profile_.tasks.push_back(std::move(task));
  names_of_tasks_.emplace_back();
  return static_cast<std::uint32_t>(profile_.tasks.size() - 1);
}

std::uint32_t& Ledger::place_of(const Part& part, std::int64_t number, std::int32_t tid) {
  const auto [place, is_new] = tasks_.try_emplace({part.input, part.host, number});
  if (is_new) place->second = add_task({.host = part.host, .tid = tid});
  return place->second;
}

std::uint32_t Ledger::nobody_on(const std::string& host) {
  const auto [place, is_new] = nobodies_.try_emplace(host);
  if (is_new) place->second = add_task({.host = host});
  return place->second;
}

std::uint32_t Ledger::task(const Part& part, std::int32_t tid) {
  return tid == kNoThread ? nobody_on(part.host) : place_of(part, tid, tid);
}

std::uint32_t Ledger::new_task(const Part& part, std::int32_t tid) {
  settle();
  std::uint32_t& place = place_of(part, tid, tid);
  if (!names_of_tasks_[place].empty() && !is_full_) {
    place = add_task({.host = part.host, .tid = tid});
  }
  return place;
}

std::uint32_t Ledger::end_task(const Part& part, std::int32_t tid, std::uint32_t task) {
  const std::uint32_t next = new_task(part, tid);
  if (next == task) return next;
  for (const std::uint32_t name : names_of_tasks_[task]) {
    Profile::Name& shared = profile_.names[name];
    Profile::Entry& entry = entry_for(task, name);
    if (may_outlive_task(shared.kind) || entry.result) continue;
    entry.result = {entry.count(), entry.total(), entry.figures()};
    shared.ended.add(std::exchange(entry.durations, {}));
  }
  return next;
}

std::uint32_t Ledger::task(const Part& part, const Thread& thread) {
  if (thread.shown_tid() == kNoThread) return nobody_on(part.host);
  // A number inside a namespace is unique only together with its process.
  const bool is_inner = thread.tid == kNoThread && thread.vtid != kNoThread;
  const std::int64_t number =
      is_inner ? static_cast<std::int64_t>(1ULL << 62 | (thread.process << 22 ^ thread.vtid))
               : thread.tid;
  std::uint32_t place = place_of(part, number, thread.shown_tid());
  if (thread.pid != kNoThread) {
    const std::int32_t known = profile_.tasks[place].pid;
    if (known != kNoThread && known != thread.pid) place = new_task(part, thread.tid);
    profile_.tasks[place].pid = thread.pid;
  }
  rename(place, thread.comm);
  return place;
}

void Ledger::rename(std::uint32_t task, std::string_view comm) {
  Profile::Task& known = profile_.tasks[task];
  // Each CPU's idle task has its own name, and all have the number 0.
  if (known.tid == 0) comm = "<idle>";
  if (!comm.empty() && known.comm != comm) known.comm = comm;
}

std::uint32_t Ledger::stack(const Event& event, const Field& callers) {
  const Trace& trace = *event.stream().trace;
  addresses_.clear();
  append_number(addresses_, trace.index);
  const std::size_t prefix = addresses_.size();
  AddressCollector collector(addresses_);
  event.type->visit_field(event, callers, collector);
  if (addresses_.size() == prefix) return kNoStack;
  if (const auto found = stacks_.find(addresses_); found != stacks_.end()) return found->second;
  if (stacks_.size() == kMostStacks) {
    profile_.too_many_stacks = true;
    return kNoStack;
  }
  // Calls from two places in one function have other addresses, and look the same.
  const auto [place, is_new] = frames_.try_emplace(
      frames_at(std::string_view(addresses_).substr(prefix), trace), frames_.size());
  if (is_new) profile_.stacks.push_back(place->first);
  return stacks_[addresses_] = place->second;
}

Profile::Entry* Ledger::add_entry(std::uint32_t task, std::uint32_t name) {
  names_of_tasks_[task].push_back(name);
  is_full_ = profile_.entries.size() + 1 >= kMostEntries;
  return &profile_.entries.emplace_back(Profile::Entry{.task = task, .name = name});
}

std::uint32_t Ledger::task_when_full(std::uint32_t task, std::uint32_t name) {
  const std::vector<std::uint32_t>& names = names_of_tasks_[task];
  if (std::find(names.begin(), names.end(), name) != names.end()) return task;
  profile_.too_many_entries = true;
  return nobody_on(profile_.tasks[task].host);
}

void Ledger::settle() {
  for (const Charge& charge : std::span(charges_.data(), std::exchange(charged_, 0))) {
    // Time may run backwards between CPUs.
    const auto duration = static_cast<std::uint64_t>(
        std::max<std::int64_t>(wrapping_difference(charge.end, charge.start), 0));
    Profile::Entry* found = &entry_for(charge.task, charge.name);
    // A soft interrupt may wait for longer than the task that raised it lives.
    if (found->result) [[unlikely]] {
      found = &entry_for(nobody_on(profile_.tasks[charge.task].host), charge.name);
    }
    Profile::Entry& entry = *found;
    if (duration >= entry.durations.max()) entry.max_at = charge.start;
    entry.durations.add(duration);
    if (charge.stack == kNoStack) continue;
    Profile::StackTotal& stack = entry.stacks[charge.stack];
    ++stack.count;
    stack.total += static_cast<double>(duration);
  }
}

}  // namespace profiling
}  // namespace weft
