#include "analysis/profile_ledger.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "model/event_stacks.h"
#include "timeline/placement.h"

namespace weft {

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

// Whether another task may end such a pair.
bool may_outlive_task(PairKind kind) {
  return kind == PairKind::span || kind == PairKind::hook;
}

}  // namespace

[[gnu::noinline]] std::uint32_t Ledger::name(PairKind kind, std::string_view text) {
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

// The task for what has no other, on the same machine.
ThreadId Ledger::nobody_beside(ThreadId task) {
  return threads_.holder_of(timeline_.parts[threads_[task].part], kNoThread);
}

std::vector<std::uint32_t>& Ledger::names_of(ThreadId task) {
  names_of_tasks_.resize(threads_.all().size());
  return names_of_tasks_[task];
}

void Ledger::shrink(ThreadId task) {
  settle();
  for (const std::uint32_t name : names_of(task)) {
    Profile::Name& shared = profile_.names[name];
    Profile::Entry& entry = entry_for(task, name);
    if (may_outlive_task(shared.kind) || entry.result) continue;
    entry.result = {entry.count(), entry.total(), entry.figures()};
    shared.ended.add(std::exchange(entry.durations, {}));
  }
}

std::uint32_t Ledger::stack(const Event& event, const Field* callers) {
  const Trace& trace = *event.stream().trace;
  addresses_.assign(reinterpret_cast<const char*>(&trace.index), sizeof trace.index);
  const std::size_t prefix = addresses_.size();
  if (callers != nullptr) {
    append_addresses(event, *callers, addresses_);
  } else {
    addresses_ += trace.stacks()->stack_of(event);
  }
  if (addresses_.size() == prefix) return kNoStack;
  if (const auto found = stacks_.find(addresses_); found != stacks_.end()) return found->second;
  if (stacks_.size() == kMostStacks) {
    profile_.too_many_stacks = true;
    return kNoStack;
  }
  // Calls from two places in one function have other addresses, and look the same.
  const std::string_view bytes = std::string_view(addresses_).substr(prefix);
  const auto [place, is_new] = frames_.try_emplace(
      callers != nullptr ? frames_at(bytes, trace) : carried_frames(bytes, *trace.stacks()),
      frames_.size());
  if (is_new) profile_.stacks.push_back(place->first);
  return stacks_[addresses_] = place->second;
}

Profile::Entry* Ledger::add_entry(std::uint32_t task, std::uint32_t name) {
  names_of(task).push_back(name);
  is_full_ = profile_.entries.size() + 1 >= kMostEntries;
  return &profile_.entries.emplace_back(Profile::Entry{.task = task, .name = name});
}

std::uint32_t Ledger::task_when_full(std::uint32_t task, std::uint32_t name) {
  const std::vector<std::uint32_t>& names = names_of(task);
  if (std::find(names.begin(), names.end(), name) != names.end()) return task;
  profile_.too_many_entries = true;
  return nobody_beside(task);
}

[[gnu::noinline]] void Ledger::settle() {
  for (const Charge& charge : std::span(charges_.data(), std::exchange(charged_, 0))) {
    // Time may run backwards between CPUs.
    const auto duration = static_cast<std::uint64_t>(
        std::max<std::int64_t>(wrapping_difference(charge.end, charge.start), 0));
    Profile::Entry* found = &entry_for(charge.task, charge.name);
    // A soft interrupt may wait for longer than the task that raised it lives.
    if (found->result) [[unlikely]] {
      found = &entry_for(nobody_beside(charge.task), charge.name);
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
