#include "model/spans.h"

#include <algorithm>

#include "event/suspect.h"
#include "model/gaps.h"

namespace weft {

using Extent = Span::Extent;

bool has_spans(const Part& part) {
  return std::ranges::any_of(part.trace->types(), [](const EventType* type) {
    return type->kind == Kind::begin || type->kind == Kind::end;
  });
}

bool has_spans(const Timeline& timeline) {
  return std::ranges::any_of(timeline.parts, [](const Part& part) { return has_spans(part); });
}

SpanTracker::SpanTracker(ThreadDirectory& directory, SpanListener& listener, const Checkpoint& from)
    : directory_(directory),
      listener_(listener),
      slots_(from.spans.rows()),
      names_(from.names.rows()) {
  for (const std::string& name : names_) name_places_.emplace(name, name_places_.size());
  for (std::uint32_t part = 0; part < from.gaps.size(); ++part) {
    state_of(part).gaps = from.gaps[part];
  }
  for (Span& span : slots_) {
    if (span.extent != Extent::open) {
      span.parent = std::exchange(free_, span.slot);
      continue;
    }
    TraceState& trace = state_of(span.part);
    ++trace.open_count;
    if (span.has_id) {
      trace.by_id.emplace(Identity{span.author->process, span.id, span.name}, span.slot);
    } else if (Stack& stack = trace.stack_of(span.tid);
               stack.top == kNoSlot || slots_[stack.top].depth < span.depth) {
      trace.push(stack, span.slot);
    }
  }
}

SpanTracker::Checkpoint SpanTracker::checkpoint() {
  Checkpoint made{name_saver_.save(names_), span_saver_.save(slots_)};
  for (const auto& trace : traces_) made.gaps.push_back(trace->gaps);
  return made;
}

SpanTracker::Rule SpanTracker::make_rule(const Event& event) {
  const auto [place, is_new] = name_places_.emplace(event.type->name, names_.size());
  if (is_new) names_.push_back(event.type->name);
  const std::uint32_t part = event.stream().trace->index;
  return {place->second, part, event.type->find_field(Field::Role::span_id), &state_of(part)};
}

SpanTracker::TraceState& SpanTracker::state_of(std::uint32_t part) {
  while (traces_.size() <= part) traces_.push_back(std::make_unique<TraceState>());
  return *traces_[part];
}

// What an earlier thread with this number left open is not this one's.
[[gnu::always_inline]] inline const Thread& SpanTracker::author_in(const Event& event,
                                                                   TraceState& trace,
                                                                   Stack& stack) {
  return directory_.author_of(event, stack.writer, [&](const Thread& author) {
    if (stack.top != kNoSlot && slots_[stack.top].author->process != author.process) {
      close_stack(trace, stack, Extent::left, event);
    }
  });
}

[[gnu::always_inline]] inline Span& SpanTracker::open(const Event& event, const Rule& rule,
                                                      const Thread& author, const Stack& stack,
                                                      bool wanted) {
  if (free_ == kNoSlot) [[unlikely]] {
    free_ = slots_.size();
    slots_.push_back({.slot = free_});
  }
  Span& span = slots_[free_];
  free_ = span.parent;
  ++rule.trace->open_count;
  span.begin = event.ts;
  span.author = &author;
  span.name = rule.name;
  span.part = rule.part;
  span.tid = event.tid;
  span.parent = stack.top;
  span.depth = stack.top != kNoSlot ? slots_[stack.top].depth + 1 : 0;
  span.extent = Extent::open;
  span.has_id = false;
  span.is_wanted = wanted;
  return span;
}

[[gnu::always_inline]] inline void SpanTracker::close(TraceState& trace, SpanSlot slot,
                                                      Extent extent, const Event& event) {
  Span& span = slots_[slot];
  span.extent = extent;
  listener_.end(span, event);
  span.parent = std::exchange(free_, slot);
  --trace.open_count;
}

[[gnu::noinline]] void SpanTracker::close_stack(TraceState& trace, Stack& stack, Extent extent,
                                                const Event& event) {
  while (stack.top != kNoSlot) {
    close(trace, std::exchange(stack.top, slots_[stack.top].parent), extent, event);
  }
}

void SpanTracker::cut_stacks(TraceState& trace, const Event& event) {
  for (Stack* stack : trace.used_stacks) {
    close_stack(trace, *stack, Extent::cut, event);
    stack->is_listed = false;
  }
  trace.used_stacks.clear();
}

[[gnu::noinline]] void SpanTracker::cut_by_id(TraceState& trace, const Event& event) {
  for (const auto& [identity, slot] : trace.by_id) close(trace, slot, Extent::cut, event);
  // clear() would sweep a large table at every loss.
  if (!trace.by_id.empty()) trace.by_id = OpenById();
}

// No span lives through more than two calls, so their cost is that of the begins.
void SpanTracker::lose_by_id(TraceState& trace, const Event& event) {
  const Loss& loss = event.loss();
  Gaps& gaps = trace.gaps;
  // The count of a damaged run is only a guess.
  if (loss.count != 1 || loss.reason == LossReason::damaged || event.ts < gaps.one_with_id) {
    gaps.two_with_id = std::max(gaps.two_with_id, end_of_gap(event));
    cut_by_id(trace, event);
  }
  gaps.one_with_id = std::max(gaps.one_with_id, end_of_gap(event));
  std::erase_if(trace.by_id, [&](const auto& open) {
    if (!std::exchange(slots_[open.second].met_loss, true)) return false;
    close(trace, open.second, Extent::cut, event);
    return true;
  });
}

[[gnu::noinline]] void SpanTracker::lose(const Event& event) {
  const std::uint32_t suspect = suspect_of(event);
  if (suspect == kNoSuspect || event.stream().domain == Domain::kernel) return;
  TraceState& trace = state_of(event.stream().trace->index);
  lose_by_id(trace, event);
  Gaps& gaps = trace.gaps;
  const std::int64_t until = end_of_gap(event);
  gaps.some_scoped = std::max(gaps.some_scoped, until);
  if (suspect == kAnySuspect) {
    gaps.scoped = std::max(gaps.scoped, until);
    return cut_stacks(trace, event);
  }
  const auto tid = static_cast<std::int32_t>(suspect);
  std::erase_if(gaps.of_thread, [&](const auto& gap) { return gap.second <= event.ts; });
  std::int64_t& own = gaps.of_thread.try_emplace(tid, until).first->second;
  own = std::max(own, until);
  close_stack(trace, trace.stack_of(tid), Extent::cut, event);
}

[[gnu::noinline]] void SpanTracker::end_only(const Event& event, const Rule& rule,
                                             const Thread& author, bool wanted) {
  const SpanSlot top = rule.trace->stack_of(event.tid).top;
  listener_.end({.author = &author,
                 .name = rule.name,
                 .part = rule.part,
                 .tid = event.tid,
                 .depth = top != kNoSlot ? slots_[top].depth + 1 : 0,
                 .extent = Extent::end_only,
                 .has_id = rule.id != nullptr,
                 .is_wanted = wanted},
                event);
}

[[gnu::noinline]] void SpanTracker::add_with_id(const Event& event, const Rule& rule, bool wanted) {
  TraceState& trace = *rule.trace;
  Stack& stack = trace.stack_of(event.tid);
  const Thread& author = author_in(event, trace, stack);
  const Identity identity{author.process, event.type->read(event, *rule.id, scratch_).bits,
                          rule.name};
  const bool begins = event.type->kind == Kind::begin;
  if (auto node = trace.by_id.extract(identity)) {
    close(trace, node.mapped(), begins ? Extent::left : Extent::whole, event);
    spare_nodes_.push_back(std::move(node));
  } else if (!begins) {
    end_only(event, rule, author, wanted);
  }
  if (!begins) return;
  Span& span = open(event, rule, author, stack, wanted);
  span.id = identity.id;
  span.has_id = true;
  span.met_loss = event.ts < trace.gaps.one_with_id;
  if (event.ts < trace.gaps.two_with_id) span.extent = Extent::cut;
  listener_.begin(span, event);
  if (span.extent == Extent::cut) return close(trace, span.slot, Extent::cut, event);
  if (spare_nodes_.empty()) {
    trace.by_id.emplace(identity, span.slot);
    return;
  }
  spare_nodes_.back().key() = identity;
  spare_nodes_.back().mapped() = span.slot;
  trace.by_id.insert(std::move(spare_nodes_.back()));
  spare_nodes_.pop_back();
}

// A longjmp skips the ends of the spans that it leaves.
[[gnu::noinline]] bool SpanTracker::unwind_to(const Rule& rule, Stack& stack, const Event& event) {
  // Bounds the search for an end that has no begin.
  constexpr std::size_t kMostSkippedEnds = 256;
  SpanSlot own = stack.top;
  for (std::size_t skipped = 0; own == kNoSlot || slots_[own].name != rule.name; ++skipped) {
    if (own == kNoSlot || skipped == kMostSkippedEnds) return false;
    own = slots_[own].parent;
  }
  while (stack.top != own) {
    close(*rule.trace, std::exchange(stack.top, slots_[stack.top].parent), Extent::left, event);
  }
  return true;
}

inline void SpanTracker::begin_scoped(const Event& event, const Rule& rule, bool wanted) {
  TraceState& trace = *rule.trace;
  Stack& stack = trace.stack_of(event.tid);
  const Thread& author = author_in(event, trace, stack);
  Span& span = open(event, rule, author, stack, wanted);
  if (const Gaps& gaps = trace.gaps; event.ts < gaps.some_scoped) [[unlikely]] {
    const auto own = gaps.of_thread.find(event.tid);
    if (event.ts < gaps.scoped || (own != gaps.of_thread.end() && event.ts < own->second)) {
      span.extent = Extent::cut;
      listener_.begin(span, event);
      return close(trace, span.slot, Extent::cut, event);
    }
  }
  trace.push(stack, span.slot);
  listener_.begin(span, event);
}

inline void SpanTracker::end_scoped(const Event& event, const Rule& rule, bool wanted) {
  Stack& stack = rule.trace->stack_of(event.tid);
  const Thread& author = author_in(event, *rule.trace, stack);
  if (stack.top == kNoSlot || slots_[stack.top].name != rule.name) [[unlikely]] {
    if (!unwind_to(rule, stack, event)) return end_only(event, rule, author, wanted);
  }
  close(*rule.trace, std::exchange(stack.top, slots_[stack.top].parent), Extent::whole, event);
}

[[gnu::flatten]] void SpanTracker::add(std::span<const Event> events, bool wanted) {
  for (const Event& event : events) {
    const Kind kind = event.type->kind;
    if (kind == Kind::instant || kind == Kind::counter) continue;
    if (kind == Kind::lost) [[unlikely]] {
      lose(event);
      continue;
    }
    const Rule& rule = rules_.get(event.type, [this, &event] { return make_rule(event); });
    if (kind == Kind::begin && rule.trace->open_count == kMostOpen) [[unlikely]] {
      cut_stacks(*rule.trace, event);
      cut_by_id(*rule.trace, event);
    }
    if (rule.id != nullptr) {
      add_with_id(event, rule, wanted);
    } else if (kind == Kind::begin) {
      begin_scoped(event, rule, wanted);
    } else {
      end_scoped(event, rule, wanted);
    }
  }
}

}  // namespace weft
