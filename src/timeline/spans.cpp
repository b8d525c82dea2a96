#include "timeline/spans.h"

#include <algorithm>

#include "timeline/placement.h"

namespace weft {

SpanPairer::Rule SpanPairer::make_rule(const Event& event) {
  const auto [place, is_new] = name_places_.emplace(event.type->name, names_.size());
  if (is_new) names_.push_back({event.type->name});
  const std::uint32_t trace = event.stream().trace->index;
  state_of(trace);
  return {place->second, event.type->find_field(Field::Role::span_id), trace};
}

SpanPairer::TraceState& SpanPairer::state_of(std::uint32_t trace) {
  while (traces_.size() <= trace) traces_.push_back(std::make_unique<TraceState>());
  return *traces_[trace];
}

SpanPairer::Identity SpanPairer::identity_of(const Event& event, const Rule& rule) {
  return {directory_.author_of(event).process, event.type->read(event, *rule.id, scratch_).bits,
          rule.name};
}

void SpanPairer::give_up_all(TraceState& state) {
  for (Stack* stack : state.used_stacks) {
    for (const Open& open : stack->opens) give_up(open);
    stack->opens.clear();
    stack->listed = false;
  }
  state.used_stacks.clear();
  for (const auto& [identity, open] : state.by_id) give_up(open);
  // clear() would sweep a large table at every loss.
  if (!state.by_id.empty()) state.by_id = decltype(state.by_id)();
  state.open_count = 0;
}

inline void SpanPairer::begin(const Event& event, const Rule& rule, const Open& open) {
  TraceState& state = *traces_[rule.trace];
  if (event.ts < state.lost_until) return give_up(open);
  if (state.open_count == kMostOpen) give_up_all(state);
  if (rule.id != nullptr) {
    const auto [place, is_new] = state.by_id.try_emplace(identity_of(event, rule), open);
    if (!is_new) return give_up(std::exchange(place->second, open));
  } else {
    Stack& stack = state.stacks.get(event.tid, [] { return Stack(); });
    if (!std::exchange(stack.listed, true)) state.used_stacks.push_back(&stack);
    stack.opens.push_back(open);
  }
  ++state.open_count;
}

inline std::optional<SpanPairer::Open> SpanPairer::end(const Event& event, const Rule& rule) {
  // Bounds the search for an end that has no begin.
  constexpr std::ptrdiff_t kMostSkippedEnds = 256;
  TraceState& state = *traces_[rule.trace];
  if (rule.id != nullptr) {
    const auto node = state.by_id.extract(identity_of(event, rule));
    if (node.empty()) return std::nullopt;
    --state.open_count;
    return node.mapped();
  }
  std::vector<Open>& opens = state.stacks.get(event.tid, [] { return Stack(); }).opens;
  const auto deepest = opens.rbegin() + std::min(kMostSkippedEnds, std::ssize(opens));
  auto found = opens.rbegin();
  while (found != deepest && found->name != rule.name) ++found;
  if (found == deepest) return std::nullopt;
  // A longjmp skipped the ends of the spans inside this one.
  for (auto inner = opens.rbegin(); inner != found; ++inner) give_up(*inner);
  const Open open = *found;
  state.open_count -= found - opens.rbegin() + 1;
  opens.erase(found.base() - 1, opens.end());
  return open;
}

std::optional<Span> SpanPairer::add(const Event& event, bool wanted) {
  const Kind kind = event.type->kind;
  if (kind == Kind::lost) {
    TraceState& state = state_of(event.stream().trace->index);
    give_up_all(state);
    state.lost_until = std::max(state.lost_until, event.loss().until);
    return std::nullopt;
  }
  const Rule& rule = rules_.get(event.type, [&] { return make_rule(event); });
  if (kind == Kind::begin) {
    begin(event, rule, {event.ts, rule.name, wanted});
    return std::nullopt;
  }
  const std::optional<Open> open = end(event, rule);
  if (!open) names_[rule.name].unmatched += wanted;
  if (!open || !open->wanted) return std::nullopt;
  return Span{rule.name, open->begin,
              std::max<std::int64_t>(wrapping_difference(event.ts, open->begin), 0)};
}

void SpanPairer::finish() {
  for (const auto& state : traces_) give_up_all(*state);
}

}  // namespace weft
