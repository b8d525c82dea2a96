#include "analysis/why/sleep_stacks.h"

#include <algorithm>

#include "model/event_stacks.h"

namespace weft::why {

void SleepStacks::add_frames(const Event& event, const KernelDecoder::Rule& rule) {
  std::string addresses;
  append_addresses(event, *rule.key, addresses);
  if (stack_.empty()) since_ = event.ts;
  for (Frame& frame : frames_at(addresses, *event.stream().trace)) {
    if (rule.meaning == Meaning::stack) frame.module = "kernel";
    add_frame(std::move(frame));
  }
}

void SleepStacks::add_carried_frames(const Event& event) {
  const TraceStacks* stacks = event.stream().trace->stacks();
  if (stacks == nullptr) return;
  stack_.clear();
  since_ = event.ts;
  for (Frame& frame : carried_frames(stacks->stack_of(event), *stacks)) add_frame(std::move(frame));
}

void SleepStacks::add_frame(Frame frame) {
  // Every sleep ends in these.
  if (stack_.empty() && frame.function.find("schedule") != std::string::npos) return;
  stack_.push_back(std::move(frame));
}

void SleepStacks::end_sleep(std::int64_t ts) {
  tally_.add(std::exchange(stack_, {}), ranges_.total_between(since_, ts));
}

void SleepStacks::complete(std::vector<Item>& items) {
  end_sleep(INT64_MAX);
  const auto wait = std::ranges::find(items, Share::blocked, &Item::share);
  if (wait == items.end() || !wait->stack.empty()) return;
  std::int64_t others = 0;
  for (auto item = wait + 1; item != items.end(); ++item)
    others += item->share == Share::blocked ? item->ns : 0;
  // Whatever the other waits account for, the rest is this one's.
  auto [stack, ns] = tally_.main_stack();
  if (ns - others <= wait->ns / 2) return;
  wait->stack = std::move(stack);
  wait->stack_ns = std::min(ns, wait->ns);
}

}  // namespace weft::why
