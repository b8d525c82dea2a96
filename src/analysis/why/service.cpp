#include "analysis/why/service.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/why/ahead.h"
#include "analysis/why/stretches.h"
#include "model/request_ids.h"
#include "timeline/input_waits.h"

namespace weft::why {
namespace {

// Each costs a reading of the request's events. The time of the others is unknown.
constexpr std::size_t kMostWorkers = 32;

// Spans by name and parent, added up over threads.
class SpanSum {
 public:
  void add(const SpanTree& spans) {
    std::vector<SpanSum*> parents = {this};
    for (const SpanTime& span : spans) {
      parents.resize(span.depth + 1);
      // It only says whose its children are.
      parents.push_back(is_resume(span.name) ? parents.back() : &parents.back()->add(span));
    }
  }

  void list(SpanTree& spans, std::uint32_t depth = 0) {
    std::ranges::stable_sort(children_, std::greater(),
                             [](const auto& child) { return child->time_.ns; });
    for (const auto& child : children_) {
      spans.push_back(child->time_);
      spans.back().depth = depth;
      child->list(spans, depth + 1);
    }
  }

 private:
  SpanSum& add(const SpanTime& span) {
    for (const auto& child : children_) {
      SpanTime& time = child->time_;
      if (time.name != span.name || time.has_id != span.has_id) continue;
      const SpanTime old = span.ns > time.ns ? std::exchange(time, span) : span;
      time.count += old.count;
      time.ns += old.ns;
      return *child;
    }
    children_.push_back(std::make_unique<SpanSum>());
    children_.back()->time_ = span;
    return *children_.back();
  }

  SpanTime time_;
  std::vector<std::unique_ptr<SpanSum>> children_;
};

std::int64_t time_in_spans(const Breakdown& breakdown) {
  std::int64_t ns = 0;
  for (const SpanTime& span : breakdown.spans) ns += span.depth == 0 ? span.ns : 0;
  return ns;
}

// In which it was known to do something else than wait for work. A reply is awaited in `recv`.
std::int64_t time_at_work(const Breakdown& breakdown) {
  std::int64_t ns = 0;
  for (const Item& item : breakdown.items) {
    const WaitKind kind = wait_kind_of(item.syscall);
    const bool may_be_idle = item.share == Share::blocked && !item.is_on_lock() &&
                             !item.is_uninterruptible && kind != WaitKind::sleep &&
                             !item.syscall.starts_with("recv") && !item.target.starts_with("TCP") &&
                             (kind != WaitKind::none || item.syscall.empty());
    ns += item.share == Share::unknown || may_be_idle ? 0 : item.ns;
  }
  return ns;
}

void add_lacks(Lacks& sum, const Lacks& more) {
  for (bool Lacks::*lack :
       {&Lacks::scheduler, &Lacks::thread, &Lacks::wakeups, &Lacks::syscalls, &Lacks::interrupts,
        &Lacks::host, &Lacks::spans, &Lacks::permission, &Lacks::sampler}) {
    sum.*lack |= more.*lack;
  }
}

// A call that is made in one stretch and awaited in a later one is found from both.
void order_steps(std::vector<Step>& steps) {
  std::ranges::stable_sort(steps, {}, &Step::begin);
  std::set<std::tuple<Step::Kind, std::string, std::int32_t, std::int64_t>> seen;
  std::erase_if(steps, [&](const Step& step) {
    return !seen.emplace(step.kind, step.who.host, step.who.tid, step.end).second;
  });
}

class Service {
 public:
  Service(Inquirer& inquirer, Replies* replies, const Subject& subject, const SpanEvents& events,
          const Question& whole)
      : inquirer_(inquirer),
        replies_(replies),
        subject_(subject),
        whole_(whole),
        stretches_(find_stretches(inquirer.timeline(), subject, events, inquirer.directory(),
                                  inquirer.progress())),
        list_(stretches_.list) {}

  Answer answer() {
    check_gaps();
    const bool is_one_threads =
        list_.empty() || (list_.back().begin == subject_.begin && !stretches_.are_stated);
    if (is_one_threads) {
      answer_ = answer_with_replies(inquirer_, replies_, whole_);
      spans_.add(answer_.breakdown.spans);
      doubt_handover();
    } else {
      answer_.breakdown.who = who_is(*list_.back().thread);
      answer_.breakdown.ns = whole_.ranges.total();
      add_work();
      add_gaps();
      order_steps(answer_.breakdown.steps);
      std::ranges::stable_sort(answer_.breakdown.places, std::greater(), &Place::ns);
    }
    spans_.add(stretches_.children);
    answer_.breakdown.spans.clear();
    spans_.list(answer_.breakdown.spans);
    return std::move(answer_);
  }

 private:
  // Without spans or a wake-up, the thread's time before it took the request looks like any other.
  void doubt_handover() {
    Breakdown& breakdown = answer_.breakdown;
    if (list_.size() < 2 || list_[0].thread->shown_tid() == list_.back().thread->shown_tid() ||
        !list_.back().span.empty() || !stretches_.children.empty() ||
        time_in_spans(breakdown) > breakdown.ns / 2) {
      return;
    }
    for (Item& item : breakdown.items) {
      if (!item.is_sampled || item.share == Share::unknown) continue;
      item.evidence = Evidence::inferred;
      breakdown.is_handover_unknown = true;
    }
  }

  Who who_is(const Thread& thread) const {
    return {inquirer_.timeline().machines[whole_.machine].name, thread.comm, thread.shown_tid()};
  }
  Question about(const Thread& thread, Ranges ranges) const {
    return {whole_.machine, thread.shown_tid(), std::move(ranges), thread.tid != kNoThread};
  }
  Breakdown breakdown_of(const Thread& thread, std::int64_t begin, std::int64_t end) {
    return inquirer_.answer(about(thread, {begin, end})).breakdown;
  }
  Evidence evidence() const {
    return stretches_.are_certain ? Evidence::traced : Evidence::inferred;
  }
  bool is_large(std::int64_t ns) const { return ns >= whole_.ranges.total() / 20; }

  // The thread must have been busy with the same step that it then began for the subject. One that
  // only reports results, or that ends a batch at once, was not holding the subject back.
  bool was_held_back(std::int64_t since, const Stretch& next) {
    constexpr std::int64_t kLeastWork = 5000;
    const SpanTree own = breakdown_of(*next.thread, next.begin, next.end).spans;
    const Breakdown before = breakdown_of(*next.thread, since, next.begin);
    const auto step = std::ranges::find_if(
        own, [&](const SpanTime& span) { return span.longest.begin >= next.begin; });
    if (step == own.end()) {
      const std::int64_t known = before.ns - before.total(Share::unknown);
      return next.end - next.begin >= kLeastWork && known > before.ns / 4 &&
             time_at_work(before) >= known / 4 * 3;
    }
    return std::ranges::any_of(before.spans, [&](const SpanTime& span) {
      return span.name == step->name && span.ns >= before.ns / 4 * 3;
    });
  }

  // If the next thread was free, and the one that began the request was busy, that still had it.
  bool was_kept(const Stretch& first, const Stretch& next) {
    if (next.follows_others || !is_large(next.begin - first.end) ||
        first.thread->shown_tid() == next.thread->shown_tid() ||
        time_in_spans(breakdown_of(*next.thread, first.end, next.begin)) >
            (next.begin - first.end) / 2) {
      return false;
    }
    const Breakdown own = breakdown_of(*first.thread, first.end, next.begin);
    return own.total(Share::running) > own.ns / 2;
  }

  void check_gaps() {
    std::size_t checks_left = kMostWorkers;
    for (std::size_t i = 1; i < list_.size(); ++i) {
      if (!list_[i].is_guessed) continue;
      const bool is_held = checks_left != 0 && was_held_back(list_[i - 1].end, list_[i]);
      checks_left -= checks_left != 0 ? 1 : 0;
      if (!is_held) list_[i].begin = list_[i - 1].end;
    }
    if (list_.size() > 1 && !stretches_.are_stated && was_kept(list_[0], list_[1]))
      list_[0].end = list_[1].begin;
  }

  void add_work() {
    std::map<std::int32_t, std::pair<const Thread*, Ranges>> by_thread;
    for (const Stretch& stretch : list_) {
      if (stretch.begin == stretch.end) continue;
      auto& [thread, ranges] = by_thread[stretch.thread->shown_tid()];
      thread = stretch.thread;
      ranges.append(stretch.begin, stretch.end);
      if (is_large(stretch.end - stretch.begin) || answer_.breakdown.steps.size() < kMostSteps) {
        answer_.breakdown.steps.push_back({Step::Kind::work,
                                           who_is(*thread),
                                           stretch.begin,
                                           stretch.end,
                                           evidence(),
                                           {},
                                           "",
                                           true});
      }
    }
    std::vector<std::pair<const Thread*, Ranges>> workers;
    workers.reserve(by_thread.size());
    for (auto& [tid, worker] : by_thread) workers.push_back(std::move(worker));
    std::ranges::stable_sort(workers, std::greater(),
                             [](const auto& worker) { return worker.second.total(); });
    for (std::size_t i = 0; i < workers.size(); ++i) {
      const auto& [thread, ranges] = workers[i];
      if (i >= kMostWorkers) {
        answer_.add({.ns = ranges.total(), .count = 1}, {});
        continue;
      }
      Question question = about(*thread, ranges);
      question.wants_bystanders = i == 0 && whole_.wants_bystanders;
      add_part(who_is(*thread), answer_with_replies(inquirer_, replies_, question));
    }
  }

  void add_part(const Who& who, Answer part) {
    Breakdown& sum = answer_.breakdown;
    for (std::size_t i = 0; i < part.breakdown.items.size(); ++i) {
      Item& item = part.breakdown.items[i];
      if (who.tid != sum.who.tid) item.owner = who;
      answer_.add(std::move(item), std::move(part.follow_ups[i]));
    }
    spans_.add(part.breakdown.spans);
    std::ranges::move(part.breakdown.places, std::back_inserter(sum.places));
    std::ranges::move(part.breakdown.steps, std::back_inserter(sum.steps));
    std::ranges::move(part.bystanders, std::back_inserter(answer_.bystanders));
    add_lacks(answer_.lacks, part.lacks);
    answer_.saw_loss |= part.saw_loss;
  }

  // A request that is suspended may be waiting for the reply to what it sent last.
  Ranges add_calls(const Ranges& gaps) {
    if (replies_ == nullptr || gaps.empty()) return {};
    std::vector<Exchange> exchanges;
    for (std::size_t i = 1; i < list_.size(); ++i) {
      const Stretch& last = list_[i - 1];
      const Stretch& next = list_[i];
      if (last.end == next.begin) continue;
      std::optional<Exchange> exchange =
          replies_->find_between(whole_, about(*last.thread, {last.begin, last.end}),
                                 about(*next.thread, {next.begin, next.end}));
      if (!exchange) continue;
      exchange->evidence = std::max(exchange->evidence, evidence());
      exchanges.push_back(std::move(*exchange));
    }
    return replies_->add_legs(answer_, exchanges, gaps, nullptr);
  }

  void add_gaps() {
    struct Queue {
      Ranges ranges;
      const Stretch* next = nullptr;  // after its longest gap
      std::int64_t since = 0;
    };
    Ranges gaps;
    for (std::size_t i = 1; i < list_.size(); ++i) gaps.append(list_[i - 1].end, list_[i].begin);
    gaps = gaps.without(add_calls(gaps));
    std::map<std::int32_t, Queue> queues;
    for (std::size_t i = 1; i < list_.size(); ++i) {
      const Stretch& next = list_[i];
      Ranges own;
      own.append(gaps, list_[i - 1].end, next.begin);
      if (own.empty()) continue;
      Queue& queue = queues[next.thread->shown_tid()];
      queue.ranges.append(own, INT64_MIN, INT64_MAX);
      if (queue.next == nullptr || next.begin - own.begin() > queue.next->begin - queue.since) {
        queue.next = &next;
        queue.since = own.begin();
      }
      own.for_each([&](std::int64_t begin, std::int64_t end) {
        if (is_large(end - begin) || answer_.breakdown.steps.size() < kMostSteps) {
          answer_.breakdown.steps.push_back({Step::Kind::queued,
                                             who_is(*next.thread),
                                             begin,
                                             end,
                                             evidence_of(next),
                                             {},
                                             "",
                                             true});
        }
      });
    }
    for (auto& [tid, queue] : queues) add_queue(queue.ranges, queue.since, *queue.next);
  }

  Evidence evidence_of(const Stretch& next) const {
    return next.span.empty() ? Evidence::inferred : evidence();
  }

  void add_queue(const Ranges& ranges, std::int64_t since, const Stretch& next) {
    Item item{.share = Share::blocked,
              .agent = Agent::queue,
              .who = who_is(*next.thread),
              .evidence = evidence_of(next),
              .ns = ranges.total(),
              .count = ranges.size()};
    for (const SpanTime& child : stretches_.children) {
      if (ranges.total_between(child.longest.begin, child.longest.end) > item.ns / 2)
        item.passage.span = child.name;
    }
    Question question = about(*next.thread, ranges);
    if (replies_ != nullptr && is_large(item.ns)) {
      question.wants_bystanders = whole_.wants_bystanders && item.ns > answer_.breakdown.ns / 2;
      Answer before = inquirer_.answer(question);
      if (std::exchange(question.wants_bystanders, false))
        answer_.bystanders = std::move(before.bystanders);
      // A thread that was mostly free did not keep the request waiting, whatever else it served.
      if (std::max(time_in_spans(before.breakdown), time_at_work(before.breakdown)) > item.ns / 2 ||
          next.is_guessed || (next.follows_others && next.span.empty())) {
        item.passage.ahead = find_ahead(inquirer_, subject_, since, next);
      }
    }
    answer_.add(std::move(item), std::move(question));
  }

  Inquirer& inquirer_;
  Replies* const replies_;
  const Subject& subject_;
  const Question& whole_;
  Stretches stretches_;
  std::vector<Stretch>& list_;
  SpanSum spans_;
  Answer answer_;
};

}  // namespace

Answer answer_for_request(Inquirer& inquirer, Replies* replies, const Subject& subject,
                          const SpanEvents& events, const Question& whole) {
  return Service(inquirer, replies, subject, events, whole).answer();
}

}  // namespace weft::why
