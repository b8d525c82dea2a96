#include "analysis/why/handover.h"

#include <algorithm>
#include <array>

#include "model/gaps.h"

namespace weft::why {
namespace {

// The spans of the subject's name that its ender ended first.
struct Ahead {
  std::uint64_t count = 0;
  std::int64_t until = 0;
};

Ahead find_ahead(Inquirer& inquirer, const Subject& subject, const Thread& ender) {
  constexpr std::size_t kEventsAtOnce = 256;
  const std::array parts = {&inquirer.timeline().parts[subject.part]};
  Merge merge = open_window(parts, subject.begin, inquirer.progress());
  Ahead ahead{.until = subject.begin};
  for (MergedEvents merged; merge.read(merged, kEventsAtOnce);) {
    for (const Event& event : merged.events) {
      if (event.ts >= subject.end) return ahead;
      if (event.ts > subject.begin && event.type->kind == Kind::end &&
          event.type->name == subject.name && &inquirer.directory().author_of(event) == &ender) {
        ahead = {ahead.count + 1, event.ts};
      }
    }
  }
  return ahead;
}

}  // namespace

std::optional<Answer> answer_after_queue(Inquirer& inquirer, const Subject& subject,
                                         const Thread& ender, const Question& whole) {
  const Ahead ahead = find_ahead(inquirer, subject, ender);
  const std::int64_t ns = ahead.until - subject.begin;
  if (ahead.count == 0 || ns < (subject.end - subject.begin) / 5) return std::nullopt;
  Question after = whole;
  after.ranges = {ahead.until, subject.end};
  Question before{whole.machine, whole.tid, {subject.begin, ahead.until}, whole.has_kernel_tid};

  // The thread must have been busy with the same step that it then began for the subject. One that
  // only reports results, or that ends a batch at once, was not holding the subject back.
  Answer answer = inquirer.answer(after);
  const SpanTree& own = answer.breakdown.spans;
  const auto step = std::ranges::find_if(
      own, [&](const SpanTime& span) { return span.longest.begin >= ahead.until; });
  if (step == own.end()) return std::nullopt;
  before.wants_bystanders = whole.wants_bystanders;
  Answer earlier = inquirer.answer(before);
  before.wants_bystanders = false;
  if (std::ranges::none_of(earlier.breakdown.spans, [&](const SpanTime& span) {
        return span.name == step->name && span.ns >= ns / 4 * 3;
      })) {
    return std::nullopt;
  }

  std::vector<Item>& items = answer.breakdown.items;
  const auto place = std::ranges::find_if(items, [&](const Item& item) { return item.ns < ns; });
  if (place == items.begin()) answer.bystanders = std::move(earlier.bystanders);
  answer.follow_ups.insert(answer.follow_ups.begin() + (place - items.begin()), std::move(before));
  items.insert(place, {.share = Share::blocked,
                       .agent = Agent::queue,
                       .who = answer.breakdown.who,
                       .evidence = Evidence::inferred,
                       .ns = ns,
                       .count = ahead.count});
  answer.breakdown.ns += ns;
  answer.saw_loss |= earlier.saw_loss;
  return answer;
}

const Span* find_work_for(const Timeline& timeline, const SpanTracker& tracker, const Span& hung,
                          ThreadDirectory& directory, const Progress& progress) {
  // Each costs a seek.
  constexpr std::size_t kMostTried = 256;
  std::vector<const Span*> later;
  tracker.for_each_open([&](const Span& span) {
    if (!span.has_id && span.part == hung.part && span.author->process == hung.author->process &&
        span.begin >= hung.begin) {
      later.push_back(&span);
    }
  });
  std::ranges::sort(later, {}, &Span::begin);
  later.resize(std::min(later.size(), kMostTried));
  const auto found = std::ranges::find_if(later, [&](const Span* span) {
    const SpanPlace place{span->part, span->tid, span->begin, span->begin,
                          tracker.names()[span->name]};
    const std::optional<SpanEvents> events = read_span(timeline, place, directory, progress);
    const Field* field = events ? events->fields->find_field("id") : nullptr;
    if (field == nullptr) return false;
    std::string scratch;
    const Value id = events->fields->read(events->fields->event(), *field, scratch);
    return id.type >= Value::Type::signed_integer && id.type <= Value::Type::pointer &&
           id.bits == hung.id;
  });
  return found != later.end() ? *found : nullptr;
}

}  // namespace weft::why
