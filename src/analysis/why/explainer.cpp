#include "analysis/why/explainer.h"

#include <algorithm>

#include "analysis/why/service.h"
#include "analysis/why/tasks.h"
#include "base/error.h"
#include "model/spans.h"
#include "recording/python.h"

namespace weft {
namespace why {
namespace {

// An item is followed if it is at least such a part of the subject, and of its own breakdown.
constexpr std::int64_t kPartOfSubject = 20;
constexpr std::int64_t kPartOfBreakdown = 5;
// Each thread in a lock's queue is one more breakdown.
constexpr unsigned kMostBreakdowns = 128;
// Each breakdown that shares a reading may take some megabytes meanwhile.
constexpr std::size_t kMostTogether = 8;
constexpr std::uint64_t kLeastEventLimit = 20'000'000;

// Whoever holds what the subject waits for is in another span than the subject, for most of the
// wait, and is done about when the wait ends.
std::optional<std::int64_t> ended_before(const Explanation& waiter, const SpanTime& span) {
  const SpanTree& own = waiter.breakdown.spans;
  const SpanTime* wait = waiter.longest_wait();
  const std::int64_t ns = wait != nullptr ? wait->ns : waiter.duration();
  const auto is_same = [&](const SpanTime& other) { return other.name == span.name; };
  if (!span.has_ended || span.ns < ns / 2 || span.name == waiter.subject.name ||
      std::any_of(own.begin(), own.end(), is_same)) {
    return std::nullopt;
  }
  // A span around the whole subject may as well be its caller, which waits for it.
  const Subject& subject = waiter.subject;
  if (!subject.name.empty() && span.longest.begin <= subject.begin &&
      span.longest.end > subject.end) {
    return std::nullopt;
  }
  const std::int64_t gap =
      (wait != nullptr ? wait->longest.end : waiter.subject.end) - span.longest.end;
  return gap >= -ns / 10 && gap <= ns / 2 ? std::optional(gap) : std::nullopt;
}

// The wait that a hung span was left in has no waker.
void add_endless_wait(Explanation& explanation) {
  const Breakdown& breakdown = explanation.breakdown;
  const auto wait = std::ranges::find_if(breakdown.items, [](const Item& item) {
    return item.share == Share::blocked && item.agent == Agent::none && !item.is_sampled;
  });
  if (wait == breakdown.items.end()) return;
  const SpanTime* span = main_span(breakdown.spans);
  std::vector<Cause>& causes = explanation.causes;
  causes.insert(
      std::ranges::find_if(causes, [&](const Cause& cause) { return cause.ns < wait->ns; }),
      {.kind = Cause::Kind::blocked,
       .who = breakdown.who,
       .ns = wait->ns,
       .syscall = wait->syscall,
       .span = span != nullptr && span->ns >= wait->ns / 2 ? span->name : "",
       .target = wait->target,
       .stack = wait->stack});
}

// Threads that each spent most of a hung span waiting for a lock that the next one held.
std::vector<Waiter> cycle_of_locks(const Breakdown& subjects) {
  std::vector<Waiter> path;
  for (const Breakdown* next = &subjects; next != nullptr && !next->items.empty();) {
    const Item& wait = next->items[0];
    if (wait.target == kGil || wait.ns <= next->ns / 2) break;
    if (path.empty() && wait.reason == Activity::Reason::join) {
      next = wait.agents_breakdown.get();
      continue;
    }
    if (!wait.is_on_lock()) break;
    path.push_back({.who = next->who, .stack = wait.stack});
    const auto again = std::ranges::find_if(
        path, [&](const Waiter& waiter) { return waiter.who.tid == wait.who.tid; });
    if (again != path.end()) return {again, path.end()};
    next = wait.agents_breakdown.get();
  }
  return {};
}

void rank_bystanders(Explanation& explanation) {
  for (Bystander& other : explanation.meanwhile) {
    other.ended_before = ended_before(explanation, *main_span(other.spans));
  }
  const auto rank = [](const Bystander& other) {
    return std::pair(other.ended_before.has_value(), main_span(other.spans)->ns);
  };
  std::stable_sort(explanation.meanwhile.begin(), explanation.meanwhile.end(),
                   [&](const Bystander& a, const Bystander& b) { return rank(a) > rank(b); });
}

}  // namespace

void Explainer::read_main_fields(SpanTree& spans) {
  if (spans.empty()) return;
  SpanTime& span = spans[main_span(spans) - spans.data()];
  if (span.count != 1 || span.longest.name.empty()) return;
  const std::optional<SpanEvents> events =
      read_span(inquirer_.timeline(), span.longest, inquirer_.directory(), inquirer_.progress());
  if (events) span.fields = events->fields;
}

std::vector<Explainer::Leads> Explainer::choose_leads(Answer& answer, std::int64_t least_ns,
                                                      unsigned depth) {
  std::vector<Leads> groups;
  for (std::size_t i = 0; i < answer.breakdown.items.size() && breakdowns_left_ != 0; ++i) {
    Item& item = answer.breakdown.items[i];
    Question& question = answer.follow_ups[i];
    if (item.ns < least_ns || (depth != 0 && item.ns < answer.breakdown.ns / kPartOfBreakdown))
      break;
    const auto is_agent = [&](const Who& who) {
      return who.tid == item.who.tid && who.host == item.who.host;
    };
    if ((item.evidence == Evidence::sampled || item.is_reply) &&
        std::ranges::any_of(followed_, is_agent)) {
      continue;
    }
    // A preemptor was running, so only its spans can add to the answer.
    if (question.ranges.empty() ||
        (item.share != Share::blocked && !inquirer_.has_programs(question.machine))) {
      continue;
    }
    --breakdowns_left_;
    // What wakes a hung server or a lock's holder in the end, such as its exit, is no cause.
    question.is_open = open_until_ && item.is_reply;
    question.horizon = open_until_.value_or(INT64_MAX);
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Leads& leads) {
      return leads.questions[0].machine == question.machine &&
             leads.questions[0].has_kernel_tid == question.has_kernel_tid &&
             leads.items.size() < kMostTogether;
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->items.push_back(&item);
    group->questions.push_back(std::move(question));
  }
  answer.follow_ups.clear();
  return groups;
}

void Explainer::follow(Answer& answer, std::int64_t least_ns, unsigned depth) {
  followed_.resize(depth);
  followed_.push_back(answer.breakdown.who);
  for (const Leads& leads : choose_leads(answer, least_ns, depth)) {
    if (inquirer_.events_read() > event_limit_) return;
    std::vector<Answer> answers = inquirer_.answer_together(leads.questions);
    for (std::size_t i = 0; i < answers.size(); ++i) {
      Item& item = *leads.items[i];
      Answer next = std::move(answers[i]);
      read_main_fields(next.breakdown.spans);
      if (item.share == Share::blocked) {
        replies_.add_to(next, leads.questions[i]);
        follow(next, least_ns, depth + 1);
      }
      answer.saw_loss = answer.saw_loss || next.saw_loss;
      answer.lacks.sampler |= item.is_on_lock() && next.lacks.sampler;
      if (item.who.comm.empty()) item.who.comm = next.breakdown.who.comm;
      item.agents_breakdown = std::make_shared<Breakdown>(std::move(next.breakdown));
    }
  }
}

Explanation Explainer::explain(const Subject& subject, Depth depth) {
  const Timeline& timeline = inquirer_.timeline();
  if (std::int64_t duration = 0; subject.part >= timeline.parts.size() ||
                                 __builtin_sub_overflow(subject.end, subject.begin, &duration) ||
                                 duration < 0) {
    fail("there is no range of times from {} to {}", subject.begin, subject.end);
  }
  const Part& part = timeline.parts[subject.part];
  const Machine& machine = timeline.machine_of(part);
  Explanation explanation{.subject = subject,
                          .in_nanoseconds = part.in_nanoseconds,
                          .is_unsynchronised = !machine.is_synchronised()};
  Question question{.machine = part.machine,
                    .tid = subject.tid,
                    .ranges = {subject.begin, subject.end},
                    .wants_bystanders = depth == Depth::full,
                    .is_patient = subject.name.empty(),
                    .is_open = subject.is_open};
  std::optional<SpanEvents> events;
  std::optional<TaskSpan> in_task;
  if (!subject.name.empty()) {
    events = read_span(timeline, subject, inquirer_.directory(), inquirer_.progress());
    if (!events) fail("no {} begins at {} in thread {}", subject.name, subject.begin, subject.tid);
    question.tid = events->ender->shown_tid();
    question.has_kernel_tid = events->ender->tid != kNoThread;
    question.parent = events->has_id ? nullptr : &subject;
    if (events->has_id) in_task = find_task_span(inquirer_, subject);
    explanation.has_no_thread = subject.is_open && events->has_id && !in_task;
    if (explanation.has_no_thread) {
      question.tid = kNoThread;
      question.has_kernel_tid = false;
    }
  }

  const std::uint64_t read_before = inquirer_.events_read();
  Replies* const replies = depth == Depth::full ? &replies_ : nullptr;
  Answer answer = in_task ? answer_for_task(inquirer_, replies, *in_task, question)
                  : events && events->has_id && !subject.is_open
                      ? answer_for_request(inquirer_, replies, subject, *events, question)
                      : answer_with_replies(inquirer_, replies, question);
  if (depth == Depth::full) {
    const std::uint64_t read = inquirer_.events_read();
    breakdowns_left_ = kMostBreakdowns;
    open_until_ = subject.is_open ? std::optional(subject.end) : std::nullopt;
    event_limit_ = read + std::max(kLeastEventLimit, 3 * (read - read_before));
    follow(answer, std::max<std::int64_t>(explanation.duration() / kPartOfSubject, 1), 0);
    read_main_fields(answer.breakdown.spans);
  }
  explanation.breakdown = std::move(answer.breakdown);
  explanation.who = explanation.breakdown.who;
  if (events) {
    if (!events->ender->comm.empty()) explanation.breakdown.who.comm = events->ender->comm;
    const Thread& beginner = *events->beginner;
    explanation.who = beginner.shown_tid() == question.tid
                          ? explanation.breakdown.who
                          : Who{machine.name, beginner.comm, beginner.shown_tid()};
    explanation.fields = events->fields;
    if (explanation.has_no_thread) {
      explanation.breakdown.who = explanation.who;
      answer.lacks.thread = false;
    }
  }
  explanation.causes = root_causes(explanation.breakdown);
  answer.lacks.fibers =
      events && !events->has_id && crossing_names(*part.trace).contains(subject.name);
  for (Cause& cause : explanation.causes) {
    if (answer.lacks.fibers) cause.evidence = Evidence::inferred;
    const bool is_another_tasks =
        in_task && cause.evidence == Evidence::inferred && cause.who.tid == question.tid;
    if (is_another_tasks && cause.waited_at.empty()) cause.waited_at = in_task->awaited_at;
  }
  if (subject.is_open) {
    add_endless_wait(explanation);
    explanation.deadlock = cycle_of_locks(explanation.breakdown);
  }
  explanation.meanwhile = std::move(answer.bystanders);
  rank_bystanders(explanation);
  if (!explanation.meanwhile.empty()) read_main_fields(explanation.meanwhile[0].spans);
  explanation.lacks = answer.lacks;
  explanation.saw_loss = answer.saw_loss;
  return explanation;
}

}  // namespace why

Explanation explain(const Timeline& timeline, const Subject& subject, Progress& progress) {
  return why::Explainer(timeline, progress).explain(subject, why::Explainer::Depth::full);
}

}  // namespace weft
