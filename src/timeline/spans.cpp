#include "timeline/spans.h"

#include <algorithm>

#include "timeline/placement.h"

namespace weft {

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

void SpanPairer::give_up_all(TraceState& state) {
  for (Stack* stack : state.used_stacks) {
    for (const Open& open : stack->opens) drop(open);
    stack->opens.clear();
    stack->listed = false;
  }
  state.used_stacks.clear();
  for (const auto& [identity, open] : state.by_id) drop(open);
  // clear() would sweep a large table at every loss.
  if (!state.by_id.empty()) state.by_id = OpenById();
  state.open_count = 0;
}

void SpanPairer::begin_by_id(const Event& event, const Rule& rule, const Open& open) {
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
  if (event.ts < state.lost_until) return drop(open);
  if (state.open_count == kMostOpen) give_up_all(state);
  if (rule.id != nullptr) return begin_by_id(event, rule, open);
  Stack& stack = state.stack_of(event.tid);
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
      TraceState& state = state_of(event.stream().trace->index);
      give_up_all(state);
      state.lost_until = std::max(state.lost_until, event.loss().until);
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
