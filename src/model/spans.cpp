#include "model/spans.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "event/crossed_end.h"
#include "event/suspect.h"
#include "model/gaps.h"
#include "timeline/saves.h"

namespace weft {

using Extent = Span::Extent;

std::set<std::string> crossing_names(const Trace& trace) {
  std::set<std::string> names;
  for (const EventType* type : trace.types()) {
    if (began_field(*type) != nullptr) names.insert(type->name);
  }
  return names;
}

bool has_spans(const Part& part) {
  return std::ranges::any_of(part.trace->types(), [](const EventType* type) {
    return type->kind == Kind::begin || type->kind == Kind::end;
  });
}

bool has_spans(const Timeline& timeline) {
  return std::ranges::any_of(timeline.parts, [](const Part& part) { return has_spans(part); });
}

SpanTracker::SpanTracker(const Timeline& timeline, ThreadDirectory& directory,
                         SpanListener& listener, const Checkpoint& from)
    : timeline_(timeline),
      directory_(directory),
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
    } else if (span.is_loose) {
      trace.loose.emplace(by_begin(span), span.slot);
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
  const Field* id = event.type->find_field(Field::Role::span_id);
  const Field* began = began_field(*event.type);
  return {place->second, part, id, began, id == nullptr && began == nullptr, &state_of(part)};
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
    if (stack.top == kNoSlot) return;
    const Thread& before = *slots_[stack.top].author;
    if (before.process != author.process || before.reused_at < author.reused_at) {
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
  span.met_loss = false;
  span.is_loose = false;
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

// Pairs the events as if none were lost. A pair that is as far apart as a trigger took is that
// span.
std::vector<SpanTracker::Trigger> SpanTracker::find_triggers(const Part& part) const {
  struct Finder final : SpanListener {
    void end(const Span& span, const Event& event) override {
      if (span.extent != Extent::whole || span.has_id) return;
      const std::int64_t duration = span.duration_until(event.ts);
      // Times are rounded, and the clock's rate is measured anew for each save.
      const auto fits = [&](std::int64_t ns) { return std::abs(duration - ns) <= 2 + ns / 20'000; };
      if (std::ranges::any_of(durations, fits)) {
        found.push_back({span.tid, span.begin, event.ts, event.type->name});
      }
    }

    std::vector<std::int64_t> durations;
    std::vector<Trigger> found;
  } finder;
  finder.durations = trigger_durations(timeline_, part);
  if (finder.durations.empty()) return {};
  constexpr std::size_t kEventsAtOnce = 2048;
  ThreadDirectory directory(timeline_);
  SpanTracker tracker(timeline_, directory, finder);
  Merge merge(part.trace->open_sources(part.time));
  for (MergedEvents merged; merge.read(merged, kEventsAtOnce);) {
    std::erase_if(merged.events, [](const Event& event) { return event.type->kind == Kind::lost; });
    tracker.add(merged.events, true);
  }
  return std::move(finder.found);
}

[[gnu::noinline]] const SpanTracker::Trigger* SpanTracker::as_trigger(const Span& span) {
  std::optional<std::vector<Trigger>>& triggers = traces_[span.part]->triggers;
  if (!triggers) triggers = find_triggers(timeline_.parts[span.part]);
  const auto found = std::ranges::find_if(*triggers, [&](const Trigger& trigger) {
    return trigger.begin == span.begin && trigger.tid == span.tid &&
           trigger.name == names_[span.name];
  });
  return found != triggers->end() ? &*found : nullptr;
}

// The spans around a trigger stay open as long as it does, so that all end in order.
void SpanTracker::cut_stack(TraceState& trace, Stack& stack, const Event& event) {
  while (stack.top != kNoSlot) {
    Span& span = slots_[stack.top];
    if (as_trigger(span) != nullptr) {
      span.met_loss = true;
      return;
    }
    close(trace, std::exchange(stack.top, span.parent), Extent::cut, event);
  }
}

[[gnu::noinline]] void SpanTracker::end_trigger(const Event& event, const Rule& rule,
                                                const Thread& author, bool wanted) {
  Stack& stack = rule.trace->stack_of(event.tid);
  const Span& span = slots_[stack.top];
  if (event.ts < as_trigger(span)->end) return end_only(event, rule, author, wanted);
  close(*rule.trace, std::exchange(stack.top, span.parent), Extent::whole, event);
  cut_stack(*rule.trace, stack, event);
}

void SpanTracker::cut_stacks(TraceState& trace, const Event& event) {
  std::erase_if(trace.used_stacks, [&](Stack* stack) {
    cut_stack(trace, *stack, event);
    stack->is_listed = stack->top != kNoSlot;
    return !stack->is_listed;
  });
}

template <class Choose>
void SpanTracker::cut_loose(TraceState& trace, const Event& event, Choose choose) {
  std::erase_if(trace.loose, [&](const auto& open) {
    if (!choose(slots_[open.second])) return false;
    close(trace, open.second, Extent::cut, event);
    return true;
  });
}

// Frees half of the slots or more. A scoped span takes those inside it along.
[[gnu::noinline]] void SpanTracker::cut_leaks(TraceState& trace, const Event& event) {
  std::vector<std::size_t> counts(names_.size());
  for_each_open([&](const Span& span) { counts[span.name] += traces_[span.part].get() == &trace; });
  std::vector<std::uint32_t> commonest(names_.size());
  std::iota(commonest.begin(), commonest.end(), 0);
  std::ranges::stable_sort(commonest, std::greater(),
                           [&](std::uint32_t name) { return counts[name]; });
  std::vector<bool> leaks(names_.size());
  for (std::size_t place = 0, freed = 0; freed < kMostOpen / 2; ++place) {
    leaks[commonest[place]] = true;
    freed += counts[commonest[place]];
  }
  std::erase_if(trace.by_id, [&](const auto& open) {
    if (!leaks[open.first.name]) return false;
    close(trace, open.second, Extent::cut, event);
    return true;
  });
  cut_loose(trace, event, [&](const Span& span) -> bool { return leaks[span.name]; });
  for (Stack* stack : trace.used_stacks) {
    SpanSlot kept = stack->top;
    for (SpanSlot slot = stack->top; slot != kNoSlot; slot = slots_[slot].parent) {
      if (leaks[slots_[slot].name]) kept = slots_[slot].parent;
    }
    while (stack->top != kept) {
      close(trace, std::exchange(stack->top, slots_[stack->top].parent), Extent::cut, event);
    }
  }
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
  cut_loose(trace, event, [&](const Span& span) { return as_trigger(span) == nullptr; });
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
  cut_stack(trace, trace.stack_of(tid), event);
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
  // No long search for an end without a begin is made twice.
  constexpr std::size_t kLongSearch = 256;
  const std::pair key(event.tid, rule.name);
  const auto absent = rule.trace->absent_at.find(key);
  const std::int64_t floor = absent != rule.trace->absent_at.end() ? absent->second : INT64_MIN;
  SpanSlot own = stack.top;
  for (std::size_t skipped = 0; own == kNoSlot || slots_[own].name != rule.name; ++skipped) {
    if (own == kNoSlot || slots_[own].met_loss || slots_[own].begin < floor) {
      if (skipped >= kLongSearch) rule.trace->absent_at[key] = event.ts;
      return false;
    }
    own = slots_[own].parent;
  }
  while (stack.top != own) {
    close(*rule.trace, std::exchange(stack.top, slots_[stack.top].parent), Extent::left, event);
  }
  return true;
}

// A span whose name has no crossed end in the whole trace was left by a longjmp.
void SpanTracker::loosen_above(SpanSlot kept, TraceState& trace, Stack& stack, const Event& event) {
  const Trace& whole = *timeline_.part_of(event.stream()).trace;
  if (std::exchange(trace.type_count, whole.types().size()) != whole.types().size()) {
    trace.crossing_names = crossing_names(whole);
  }
  while (stack.top != kept) {
    Span& span = slots_[std::exchange(stack.top, slots_[stack.top].parent)];
    if (trace.crossing_names.contains(names_[span.name])) {
      span.parent = kNoSlot;
      span.depth = 0;
      span.is_loose = true;
      trace.loose.emplace(by_begin(span), span.slot);
    } else {
      close(trace, span.slot, Extent::left, event);
    }
  }
}

// Takes the span out of wherever it is kept. Returns kNoSlot if it is not open.
SpanSlot SpanTracker::take_begin(TraceState& trace, Stack& own, const Identity& begin,
                                 const Event& event) {
  if (const auto node = trace.loose.extract(begin)) return node.mapped();
  const auto link_to_it = [&](Stack& stack) -> SpanSlot* {
    for (SpanSlot* link = &stack.top; *link != kNoSlot; link = &slots_[*link].parent) {
      if (by_begin(slots_[*link]) == begin) return link;
      if (slots_[*link].begin < static_cast<std::int64_t>(begin.id)) break;
    }
    return nullptr;
  };
  const auto unlink = [&](Stack& stack, SpanSlot& link) {
    const SpanSlot slot = std::exchange(link, slots_[link].parent);
    // The spans around a trigger were kept only for its sake.
    if (slots_[slot].met_loss) cut_stack(trace, stack, event);
    return slot;
  };
  if (const SpanSlot* link = link_to_it(own)) {
    loosen_above(*link, trace, own, event);
    return unlink(own, own.top);
  }
  for (Stack* other : trace.used_stacks) {
    if (SpanSlot* link = link_to_it(*other)) return unlink(*other, *link);
  }
  return kNoSlot;
}

[[gnu::noinline]] void SpanTracker::end_crossed(const Event& event, const Rule& rule, bool wanted) {
  TraceState& trace = *rule.trace;
  Stack& stack = trace.stack_of(event.tid);
  const Thread& author = author_in(event, trace, stack);
  const auto begin = begin_of_crossed(event, *rule.began, timeline_.parts[rule.part].time);
  const SpanSlot slot =
      begin ? take_begin(trace, stack,
                         {author.process, static_cast<std::uint64_t>(*begin), rule.name}, event)
            : kNoSlot;
  if (slot == kNoSlot) return end_only(event, rule, author, wanted);
  close(trace, slot, Extent::whole, event);
}

inline void SpanTracker::begin_scoped(const Event& event, const Rule& rule, bool wanted) {
  TraceState& trace = *rule.trace;
  Stack& stack = trace.stack_of(event.tid);
  const Thread& author = author_in(event, trace, stack);
  Span& span = open(event, rule, author, stack, wanted);
  if (const Gaps& gaps = trace.gaps; event.ts < gaps.some_scoped) [[unlikely]] {
    const auto own = gaps.of_thread.find(event.tid);
    const bool is_in_gap =
        event.ts < gaps.scoped || (own != gaps.of_thread.end() && event.ts < own->second);
    span.met_loss = is_in_gap && as_trigger(span) != nullptr;
    if (is_in_gap && !span.met_loss) {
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
  if (slots_[stack.top].met_loss) [[unlikely]] {
    return end_trigger(event, rule, author, wanted);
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
      cut_leaks(*rule.trace, event);
    }
    if (!rule.is_nested) {
      rule.id != nullptr ? add_with_id(event, rule, wanted) : end_crossed(event, rule, wanted);
    } else if (kind == Kind::begin) {
      begin_scoped(event, rule, wanted);
    } else {
      end_scoped(event, rule, wanted);
    }
  }
}

}  // namespace weft
