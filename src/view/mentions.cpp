#include "view/mentions.h"

#include "base/escape.h"

namespace weft::view {

TrackId Mentions::track_of(const Who& who) const {
  const std::vector<Machine>& machines = survey_.timeline.machines;
  std::size_t machine = survey_.timeline.parts[explanation_.subject.part].machine;
  if (who.host != machines[machine].name && !who.host.empty())
    machine = std::ranges::find(machines, who.host, &Machine::name) - machines.begin();
  if (who.tid <= 0) return kNowhere;
  return survey_.layout.find_thread(machine, who.tid, survey_.time_of(explanation_.subject.end));
}

// Leaves an object open if it returns true.
bool Mentions::open(std::string_view kind, const std::string& text, TrackId track) {
  constexpr std::size_t kMostMentions = 1000;
  if (track == kNowhere || text.empty() || written_.size() == kMostMentions ||
      !written_.emplace(kind, text, track).second)
    return false;
  out_.open('{').member("kind", kind).member("text", text).member("track", track);
  return true;
}

void Mentions::add(const Who& who) {
  const std::string text =
      why::Wording(explanation_).name({explanation_.who.host, who.comm, who.tid});
  if (open("thread", text, track_of(who))) out_.close('}');
}

// A span's begin may lie before all that `why` has read.
void Mentions::add(const Who& who, const SpanTree& spans) {
  for (const SpanTime& span : spans) {
    if (!open("span", escaped(span.name), track_of(who))) continue;
    const Subject& subject = explanation_.subject;
    const Subject& longest = span.longest;
    const bool is_whole = span.has_ended && !longest.name.empty();
    const Time begin =
        survey_.time_of(is_whole ? longest.begin : std::max(longest.begin, subject.begin));
    const Time end = survey_.time_of(span.has_ended ? longest.end : subject.end);
    out_.member("name", span.name).member("whole", is_whole).member("ns", span.ns);
    out_.member("from", begin).member("to", std::max(begin, end)).close('}');
  }
}

void Mentions::add(const Who& who, const Stack& stack) {
  for (const Frame& frame : stack) {
    if (is_of_runtime(frame) && &frame != stack.data()) continue;
    if (open("function", escaped(frame.function), track_of(who)))
      out_.member("name", frame.function).close('}');
  }
}

void Mentions::add(const Breakdown& breakdown) {
  constexpr std::size_t kMostItems = 16;
  add(breakdown.who);
  add(breakdown.who, breakdown.spans);
  add(breakdown.who, breakdown.unlocked_at);
  for (const Place& place : breakdown.places) add(breakdown.who, Stack{place.frame});
  for (const Step& step : breakdown.steps) add(step.who);
  for (const weft::Item& item :
       std::span(breakdown.items).first(std::min(breakdown.items.size(), kMostItems))) {
    add(item.who);
    if (item.owner) add(*item.owner);
    add(item.owner.value_or(breakdown.who), item.stack);
    if (item.agents_breakdown) add(*item.agents_breakdown);
  }
}

void Mentions::add(const Explanation& explanation) {
  const Subject& subject = explanation.subject;
  add(explanation.who);
  add(explanation.who, SpanTree{{.name = subject.name, .longest = subject, .has_ended = true}});
  add(explanation.breakdown);
  for (const Cause& cause : explanation.causes) {
    add(cause.who);
    add(cause.who, cause.stack);
    add(explanation.breakdown.who, cause.waited_at);
  }
  for (const Waiter& waiter : explanation.deadlock) {
    add(waiter.who);
    add(waiter.who, SpanTree{{.name = waiter.span, .longest = {.begin = subject.end - 1}}});
    add(waiter.who, waiter.stack);
  }
  if (explanation.likely_work) add(*explanation.likely_work);
}

void Mentions::write() {
  constexpr std::size_t kMostBystanders = 8;
  out_.open('[');
  add(explanation_);
  const std::span<const Bystander> others = explanation_.meanwhile;
  for (const Bystander& other : others.first(std::min(others.size(), kMostBystanders))) {
    add(other.who);
    // Only the cause's own spans are worth a row of the waterfall.
    SpanTree spans = other.spans;
    for (SpanTime& span : spans) span.ns = 0;
    add(other.who, spans);
  }
  if (explanation_.population) add(explanation_.population->median->who);
  out_.close(']');
}

}  // namespace weft::view
