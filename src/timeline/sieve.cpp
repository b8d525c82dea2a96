#include "timeline/sieve.h"

#include <algorithm>

namespace weft {

Sieve::Rule Sieve::make_rule(const Event& event) const {
  using Verdict = Rule::Verdict;
  const EventType& type = *event.type;
  if (type.kind == Kind::lost) return {.verdict = Verdict::always};
  if (selection_.verdicts && (type.kind == Kind::begin || type.kind == Kind::end) &&
      selection_.judges_whole(type.name)) {
    return {.verdict = Verdict::as_its_span};
  }
  Rule rule;
  bool restricted = false;
  for (const Filter& filter : selection_.filters) {
    if (filter.input && filter.input != timeline_.part_of(event.stream()).input) continue;
    restricted |= !filter.excludes;
    if (!filter.selects(type.name)) continue;
    if (!filter.condition.fields().empty()) {
      (filter.excludes ? rule.excludes : rule.includes).emplace_back(filter.condition, type);
    } else if (filter.excludes) {
      return {.verdict = Verdict::never};
    } else {
      rule.included = true;
    }
  }
  rule.included |= !restricted;
  if (selection_.hidden_flags != 0) rule.flags = type.find_field("common_flags");
  if (!rule.included && rule.includes.empty()) {
    const bool is_stack = type.name == "ftrace:kernel_stack";
    rule.verdict = is_stack ? Verdict::as_previous : Verdict::never;
  } else if (rule.included && rule.excludes.empty() && rule.flags == nullptr && !type.may_fold) {
    rule.verdict = Verdict::always;
  }
  return rule;
}

bool Sieve::ask(Rule& rule, const Event& event, const Thread* author) {
  if (rule.flags != nullptr &&
      (event.type->read(event, *rule.flags, scratch_).bits & selection_.hidden_flags) != 0) {
    return false;
  }
  const auto any_holds = [&](std::vector<Predicate>& predicates) {
    for (Predicate& predicate : predicates) {
      if (predicate.holds(event, author)) return true;
    }
    return false;
  };
  return (rule.included || any_holds(rule.includes)) && !any_holds(rule.excludes);
}

[[gnu::always_inline]] inline bool Sieve::decide(const Event& event, const Thread* author,
                                                 bool& previous_passed) {
  using Verdict = Rule::Verdict;
  Rule& rule = rules_.get(event.type, [this, &event] { return make_rule(event); });
  if (rule.verdict <= Verdict::always) return previous_passed = rule.verdict == Verdict::always;
  if (rule.verdict == Verdict::as_previous) return std::exchange(previous_passed, false);
  if (rule.verdict == Verdict::as_its_span)
    return previous_passed = selection_.verdicts->passes(event);
  // A folded event is part of the previous one's line, if that is printed.
  if (event.type->may_fold && previous_passed && selection_.folding &&
      event.type->is_folded(event, *selection_.folding)) {
    return false;
  }
  return previous_passed = ask(rule, event, author);
}

bool& Sieve::previous_passed_in(const Stream& stream) {
  return previous_passed_.get(&stream, [] { return false; });
}

bool Sieve::passes(const Event& event, const Thread* author) {
  return decide(event, author, previous_passed_in(event.stream()));
}

void Sieve::sift(std::vector<Event>& events) {
  if (events.empty()) return;
  bool& remembered = previous_passed_in(events[0].stream());
  if (selection_.filters.empty() && selection_.hidden_flags == 0) {
    const auto may_fold = [](const Event& event) { return event.type->may_fold; };
    if (!selection_.folding || std::none_of(events.begin(), events.end(), may_fold)) {
      remembered = true;
      return;
    }
  }
  bool previous_passed = remembered;
  Event* kept = events.data();
  for (const Event& event : events) {
    if (decide(event, nullptr, previous_passed)) *kept++ = event;
  }
  events.resize(kept - events.data());
  remembered = previous_passed;
}

}  // namespace weft
