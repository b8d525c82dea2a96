#include "timeline/spans.h"

#include <algorithm>

#include "event/suspect.h"
#include "timeline/placement.h"

namespace weft {

bool has_spans(const Timeline& timeline) {
  for (const Part& part : timeline.parts) {
    for (const EventType* type : part.trace->types()) {
      if (type->kind == Kind::begin || type->kind == Kind::end) return true;
    }
  }
  return false;
}

SpanPairer::Rule SpanPairer::make_rule(const Event& event) {
  const auto [place, is_new] = name_places_.emplace(event.type->name, names_.size());
  if (is_new) names_.push_back({event.type->name});
  return {place->second, event.type->find_field(Field::Role::span_id),
          &state_of(event.stream().trace->index)};
}

SpanPairer::TraceState& SpanPairer::state_of(std::uint32_t trace) {
  while (traces_.size() <= trace) traces_.push_back(std::make_unique<TraceState>());
  return *traces_[trace];
}

SpanPairer::Identity SpanPairer::identity_of(const Event& event, const Rule& rule) {
  return {directory_.author_of(event).process, event.type->read(event, *rule.id, scratch_).bits,
          rule.name};
}

void SpanPairer::drop(const Open& open) {
  give_up(open);
  dropped_ += open.wanted;
}

void SpanPairer::drop_stack(TraceState& state, Stack& stack) {
  for (const Open& open : stack.opens) drop(open);
  state.open_count -= stack.opens.size();
  stack.opens.clear();
}

void SpanPairer::drop_stacks(TraceState& state) {
  for (Stack* stack : state.used_stacks) {
    drop_stack(state, *stack);
    stack->listed = false;
  }
  state.used_stacks.clear();
}

void SpanPairer::drop_by_id(TraceState& state) {
  for (const auto& [identity, open] : state.by_id) drop(open);
  state.open_count -= state.by_id.size();
  // clear() would sweep a large table at every loss.
  if (!state.by_id.empty()) state.by_id = OpenById();
}

void SpanPairer::give_up_all(TraceState& state) {
  drop_stacks(state);
  drop_by_id(state);
}

// No span lives through more than two calls, so their cost is that of the begins.
void SpanPairer::lose_by_id(TraceState& state, const Event& event) {
  const Loss& loss = event.loss();
  // The count of a damaged run is only a guess.
  if (loss.count != 1 || loss.reason == LossReason::damaged || event.ts < state.one_lost_until) {
    state.two_lost_until = std::max(state.two_lost_until, loss.until);
    drop_by_id(state);
  }
  state.one_lost_until = std::max(state.one_lost_until, loss.until);
  for (auto place = state.by_id.begin(); place != state.by_id.end();) {
    if (place->second.met_loss) {
      drop(place->second);
      --state.open_count;
      place = state.by_id.erase(place);
    } else {
      (place++)->second.met_loss = true;
    }
  }
}

void SpanPairer::lose(const Event& event) {
  const std::uint32_t suspect = suspect_of(event);
  if (suspect == kNoSuspect) return;
  TraceState& state = state_of(event.stream().trace->index);
  lose_by_id(state, event);
  if (suspect == kAnySuspect) {
    drop_stacks(state);
    state.lost_until = std::max(state.lost_until, event.loss().until);
    return;
  }
  Stack& stack = state.stack_of(suspect);
  drop_stack(state, stack);
  stack.lost_until = std::max(stack.lost_until, event.loss().until);
}

void SpanPairer::begin_by_id(const Event& event, const Rule& rule, Open open) {
  if (event.ts < rule.state->two_lost_until) return drop(open);
  open.met_loss = event.ts < rule.state->one_lost_until;
  OpenById& by_id = rule.state->by_id;
  const Identity identity = identity_of(event, rule);
  if (const auto place = by_id.find(identity); place != by_id.end()) {
    return give_up(std::exchange(place->second, open));
  }
  ++rule.state->open_count;
  if (spare_nodes_.empty()) {
    by_id.emplace(identity, open);
    return;
  }
  spare_nodes_.back().key() = identity;
  spare_nodes_.back().mapped() = open;
  by_id.insert(std::move(spare_nodes_.back()));
  spare_nodes_.pop_back();
}

bool SpanPairer::end_by_id(const Event& event, const Rule& rule, Open& open) {
  auto node = rule.state->by_id.extract(identity_of(event, rule));
  if (node.empty()) return false;
  --rule.state->open_count;
  open = node.mapped();
  spare_nodes_.push_back(std::move(node));
  return true;
}

// A longjmp skips the ends of the spans that it leaves.
bool SpanPairer::unwind_to(const Rule& rule, Stack& stack) {
  // Bounds the search for an end that has no begin.
  constexpr std::ptrdiff_t kMostSkippedEnds = 256;
  std::vector<Open>& opens = stack.opens;
  const auto deepest = opens.rbegin() + std::min(kMostSkippedEnds + 1, std::ssize(opens));
  const auto is_its_begin = [&](const Open& open) { return open.name == rule.name; };
  if (std::none_of(opens.rbegin(), deepest, is_its_begin)) return false;
  for (; !is_its_begin(opens.back()); opens.pop_back()) {
    give_up(opens.back());
    --rule.state->open_count;
  }
  return true;
}

inline void SpanPairer::begin(const Event& event, const Rule& rule, const Open& open) {
  TraceState& state = *rule.state;
  if (state.open_count == kMostOpen) give_up_all(state);
  if (rule.id != nullptr) return begin_by_id(event, rule, open);
  Stack& stack = state.stack_of(event.tid);
  if (event.ts < std::max(state.lost_until, stack.lost_until)) return drop(open);
  if (!std::exchange(stack.listed, true)) state.used_stacks.push_back(&stack);
  stack.opens.push_back(open);
  ++state.open_count;
}

inline bool SpanPairer::end(const Event& event, const Rule& rule, Open& open) {
  if (rule.id != nullptr) return end_by_id(event, rule, open);
  Stack& stack = rule.state->stack_of(event.tid);
  if (stack.opens.empty() || (stack.opens.back().name != rule.name && !unwind_to(rule, stack))) {
    return false;
  }
  open = stack.opens.back();
  stack.opens.pop_back();
  --rule.state->open_count;
  return true;
}

void SpanPairer::add(std::span<const Event> events, bool wanted, std::vector<Span>& spans,
                     std::uint32_t tag) {
  for (const Event& event : events) {
    const Kind kind = event.type->kind;
    if (kind == Kind::instant || kind == Kind::counter) continue;
    if (kind == Kind::lost) {
      lose(event);
      continue;
    }
    const Rule& rule = rules_.get(event.type, [this, &event] { return make_rule(event); });
    if (kind == Kind::begin) {
      begin(event, rule, {event.ts, tag, rule.name, wanted});
    } else if (Open open{}; !end(event, rule, open)) {
      names_[rule.name].unmatched += wanted;
    } else if (open.wanted) {
      const std::int64_t duration = wrapping_difference(event.ts, open.begin);
      spans.push_back({rule.name, open.tag, open.begin, std::max<std::int64_t>(duration, 0)});
    }
  }
}

void SpanPairer::finish() {
  for (const auto& state : traces_) give_up_all(*state);
}

}  // namespace weft
