#include "render/why_wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"
#include "output/table.h"
#include "recording/python.h"
#include "timeline/samples.h"

namespace weft::why {
namespace {

bool is_woken_by_thread(const Item& item) {
  return item.share == Share::blocked && item.agent == Agent::thread;
}

std::string_view state_of(const Item& item) {
  if (item.agent == Agent::queue) return "queued";
  return item.share == Share::stolen ? "stalled" : name_of(item.share);
}

std::string throttled_by(Throttle throttle) {
  return throttle == Throttle::quota ? "throttled by its cgroup's CPU quota"
         : throttle == Throttle::real_time
             ? "throttled by the limit on real-time threads"
             : "throttled by a CPU quota or the real-time limit (inferred: its CPU went idle)";
}

std::string_view stalled_in(Stall::Kind stall) {
  return stall == Stall::Kind::minor_faults ? ", probably in minor page faults"
         : stall == Stall::Kind::reclaim    ? ", reclaiming memory"
         : stall == Stall::Kind::compaction ? ", compacting memory"
                                            : "";
}

std::string interrupt_name(bool is_soft, const std::string& name) {
  if (name.empty()) return is_soft ? "a softirq" : "an interrupt";
  if (is_soft) return fmt::format("the {} softirq", escaped(name));
  const bool has_number = name[0] >= '0' && name[0] <= '9';
  return has_number ? "interrupt " + escaped(name) : fmt::format("the {} interrupt", escaped(name));
}

// " in Cache::get (cache.cpp:41)". A library's function is followed by the line that called it.
std::string placed(const Item& item, bool follows_call) {
  const Stack& stack = item.stack;
  if (stack.empty()) return "";
  const auto with_line = std::ranges::find_if(
      stack, [](const Frame& frame) { return frame.line != 0 && !is_of_runtime(frame); });
  const Frame& named = own_frame(stack);
  const Frame& own = with_line != stack.end() ? *with_line : named;
  std::string text;
  if (item.stack_ns < item.ns / 5 * 4)
    text = fmt::format(", {}% of the time", item.stack_ns / (item.ns / 100 + 1));
  std::string place = escaped(summary_of(own));
  // A small helper says less than the function that it is part of.
  const Frame* outer = &own;
  while (outer->is_inlined && outer != &stack.back()) ++outer;
  if (outer != &own && !is_of_runtime(*outer)) place += ", inlined in " + escaped(outer->function);
  if (follows_call) return fmt::format("{} called from {}", text.empty() ? "," : text, place);
  std::string callee;
  if (&named != &own) {
    callee = summary_of(named);
  } else if (item.share == Share::running && stack[0].module != own.module) {
    callee = has_name(stack[0]) ? stack[0].function : stack[0].module;
  }
  return callee.empty() ? fmt::format("{} in {}", text, place)
                        : fmt::format("{} in {}, called from {}", text, escaped(callee), place);
}

// What a futex is part of, by the runtime's functions that lead to it.
std::string_view futex_within(const Stack& stack) {
  constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"pthread_cond_", "a condition variable"},
      {"pthread_rwlock_", "a read-write lock"},
      {"pthread_barrier_", "a barrier"},
      {"sem_", "a semaphore"},
      {"pthread_mutex_", "a mutex"}};
  for (const auto& [part, kind] : kKinds) {
    for (const Frame& frame : stack) {
      if (is_of_runtime(frame) && frame.function.find(part) != std::string::npos) return kind;
    }
  }
  return "";
}

// " on /var/log/a", or nothing.
std::string on_what(const Item& item) {
  const std::string what =
      item.syscall == "futex" ? std::string(futex_within(item.stack)) : escaped(item.target);
  return what.empty() ? "" : " on " + what;
}

// What follows "blocked", for a wait that the watcher saw and that no event explains.
std::string sampled_wait(const Item& item, const std::string& by) {
  using enum Activity::Reason;
  if (item.is_on_lock()) {
    const std::string_view lock = item.target == kGil    ? "the GIL"
                                  : item.reason == mutex ? "a mutex"
                                                         : "a read-write lock";
    return fmt::format(" on {}{}, held by {}", lock, placed(item, false),
                       by.empty() ? "another thread" : by);
  }
  if (item.reason == join) return fmt::format("{}, joining {}", placed(item, false), by);
  if (item.reason == stopped) return ", stopped by a signal or a debugger";
  if (item.is_in_fault) {
    return fmt::format("{} in major page faults{}",
                       item.evidence == Evidence::inferred ? ", probably" : "",
                       placed(item, false));
  }
  if (!item.syscall.empty()) {
    return fmt::format(" in {}{}{}", escaped(item.syscall), on_what(item), placed(item, true));
  }
  if (!item.target.empty()) return " in " + escaped(item.target);
  return item.stack.empty() ? ", in waits that were not seen" : placed(item, false);
}

std::string_view unknown_reason(const Item& item) {
  return item.agent == Agent::lost      ? ", since events were lost"
         : item.agent == Agent::missing ? ", since some switches were not recorded"
         : item.is_sampled              ? ", since no sample covers it"
                                        : ", since no scheduler event covers it";
}

}  // namespace

std::string_view name_of(Share share) {
  constexpr std::array kNames = {"unknown", "stolen",   "interrupted",
                                 "running", "runnable", "blocked"};
  return kNames.at(static_cast<std::size_t>(share));
}

std::string_view name_of(Cause::Kind kind) {
  constexpr std::array kNames = {"preempted", "woken",   "irq",        "stolen",
                                 "throttled", "faults",  "blocked",    "running",
                                 "queued",    "reclaim", "compaction", "network"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Evidence evidence) {
  constexpr std::array kNames = {"traced", "sampled", "inferred"};
  return kNames.at(static_cast<std::size_t>(evidence));
}

std::string fields_as(Notation notation, const KeptFields* fields) {
  TextBuffer text;
  if (fields != nullptr) FieldList(*fields, notation).write(fields->event(), text);
  return std::string(text.view());
}

std::string shown_fields(const std::shared_ptr<const KeptFields>& kept) {
  constexpr std::size_t kLongest = 200;
  const std::string fields = fields_as(Notation::text, kept.get());
  if (fields.empty()) return "";
  return fmt::format(" ({}{})", escaped(fields.substr(0, kLongest)),
                     fields.size() > kLongest ? "..." : "");
}

std::string paragraph(std::string_view opening, std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    const std::string_view bare = word.substr(0, word.find_first_of(",.;"));
    if (!words.empty() && (bare == "ns" || bare == "us" || bare == "ms" || bare == "s")) {
      words.back() += fmt::format(" {}", word);
    } else {
      words.emplace_back(word);
    }
  }
  std::string lines = fmt::format("\n{}", opening);
  std::size_t column = opening.size();
  for (const std::string& word : words) {
    if (&word != &words.front()) {
      const bool fits = column + 1 + word.size() <= kWidth;
      lines += fits ? " " : "\n" + std::string(opening.size(), ' ');
      column = fits ? column + 1 : opening.size();
    }
    lines += word;
    column += word.size();
  }
  return lines + "\n";
}

Queue queue_behind(const Item& item) {
  Queue queue{.head = &item};
  while (is_woken_by_thread(*queue.head) && queue.head->agents_breakdown != nullptr &&
         !queue.head->agents_breakdown->items.empty()) {
    const Item& next = queue.head->agents_breakdown->items[0];
    // A holder that waits for another lock is not ahead in the same queue.
    if (!is_woken_by_thread(next) || next.syscall != item.syscall || next.ns < item.ns / 4 * 3 ||
        next.evidence == Evidence::sampled || next.is_reply || queue.head->is_reply) {
      break;
    }
    queue.between.push_back(std::exchange(queue.head, &next));
  }
  return queue;
}

std::string Wording::time(std::int64_t ns) const {
  return explanation_.in_nanoseconds ? format_duration(ns) : fmt::format("{} ticks", ns);
}

std::string Wording::name(const Who& who) const {
  std::string text =
      fmt::format("{}{}", who.comm.empty() ? "thread " : escaped(who.comm) + "-", who.tid);
  if (who.host != explanation_.who.host && !who.host.empty()) text += " on " + escaped(who.host);
  return text;
}

std::string Wording::agent(const Item& item) const {
  if (item.agent == Agent::irq || item.agent == Agent::softirq) {
    return interrupt_name(item.agent == Agent::softirq, item.who.comm);
  }
  return item.agent == Agent::thread || item.agent == Agent::host_wait ? name(item.who) : "";
}

// What follows the name of the state, and its time.
std::string Wording::manner(const Item& item, const std::string& by,
                            const std::string& through) const {
  std::string text = item.syscall.empty() ? "" : " in " + escaped(item.syscall);
  text += on_what(item);
  if (item.share == Share::running && item.is_sampled &&
      (item.is_in_fault || item.stall != Stall::Kind::none)) {
    text +=
        fmt::format("{} in {} page faults", item.evidence == Evidence::inferred ? ", probably" : "",
                    item.is_in_fault ? "major" : "minor");
  } else {
    text += stalled_in(item.stall);
  }
  text += placed(item, !item.syscall.empty());
  if (item.agent == Agent::queue || item.agent == Agent::network) return passage(item);
  if (item.is_reply && item.agent == Agent::none)
    return text + ", whose other end was not recorded";
  if (item.is_reply) {
    return fmt::format("{}, {}served by {}", text,
                       item.evidence == Evidence::inferred ? "probably " : "", by);
  }
  switch (item.share) {
    case Share::unknown:
      return std::string(unknown_reason(item));
    case Share::stolen:
      return item.agent == Agent::thread      ? ", its vCPU's core stolen by " + by
             : item.agent == Agent::host_wait ? fmt::format(", its vCPU's thread {} blocked", by)
                                              : ", its vCPU waiting for a core of the host";
    case Share::interrupted:
      return " by " + by;
    case Share::running:
      return item.agent == Agent::hypervisor ? " in the hypervisor" : text;
    case Share::runnable:
      if (item.agent == Agent::throttle) return ", " + throttled_by(item.throttle);
      return item.agent == Agent::idle ? ", waiting for an idle CPU to wake"
             : by.empty()              ? ", waiting for a CPU"
                                       : ", preempted by " + by;
    case Share::blocked:
      break;
  }
  if (item.is_sampled || item.reason != Activity::Reason::none)
    return sampled_wait(item, by + through);
  const bool is_inferred = item.evidence == Evidence::inferred;
  const bool awaits_device =
      item.is_uninterruptible && item.agent != Agent::thread && item.agent != Agent::none;
  if (item.is_in_fault) {
    text = fmt::format("{} in {}page faults", is_inferred ? ", probably" : "",
                       awaits_device ? "major " : "");
    text += placed(item, false);
  }
  if (item.count > 1) {
    text += fmt::format(" ({} times{})", format_count(item.count),
                        item.is_uninterruptible ? ", uninterruptible" : "");
  } else if (item.is_uninterruptible) {
    text += " (uninterruptible)";
  }
  if (item.agent == Agent::disk) return text + ", waiting for disk " + item.who.comm;
  if (by.empty()) return text;
  if (awaits_device) return fmt::format("{}, until {}", text, by);
  return fmt::format("{}, {}woken{} by {}", text,
                     is_inferred && !item.is_in_fault ? "probably " : "", through, by);
}

// What follows "queued" or "blocked", for a request between two threads.
std::string Wording::passage(const Item& item) const {
  const Passage& passage = item.passage;
  const std::string_view inferred = item.evidence == Evidence::inferred ? " (inferred)" : "";
  if (item.agent == Agent::network) {
    std::string text = fmt::format(" on the network{}", inferred);
    if (item.who.host != explanation_.who.host) text += ", to and from " + escaped(item.who.host);
    if (!item.target.empty()) text += fmt::format(" ({})", escaped(item.target));
    if (!passage.error_ns) return text + ", with clocks of unknown error";
    return *passage.error_ns == 0
               ? text
               : fmt::format("{}, with clocks that agree within {}", text, time(*passage.error_ns));
  }
  const std::string place = passage.is_in_socket   ? " at " + name(item.who)
                            : passage.span.empty() ? ""
                                                   : " in " + escaped(passage.span);
  if (!passage.ahead) {
    return passage.is_in_socket
               ? fmt::format("{}{}, unread", place, inferred)
               : fmt::format("{}{}, with no thread working for it", place, inferred);
  }
  const Ahead& ahead = *passage.ahead;
  std::string others = counted(ahead.count, "other request");
  if (!ahead.field.empty()) {
    others = fmt::format("{} with {}={}", counted(ahead.count_with_value, "request"),
                         escaped(ahead.field), escaped(ahead.value));
    if (ahead.count > ahead.count_with_value)
      others += " and " + counted(ahead.count - ahead.count_with_value, "other");
  }
  const std::string pool = ahead.threads > 1 ? fmt::format("the {} workers were", ahead.threads)
                           : passage.is_in_socket ? "it was"
                                                  : name(item.who) + " was";
  return fmt::format("{}{}; {} serving {}", place, inferred, pool, others);
}

std::string Wording::owner(const Item& item) const {
  return item.owner ? name(*item.owner) + " was " : "";
}

std::string Wording::activity(const Item& item) const {
  return owner(item) + std::string(state_of(item)) + manner(item, agent(item));
}

std::string Wording::cause(const Cause& cause) const {
  const std::string text = bare_cause(cause);
  return cause.stack.empty()
             ? text
             : fmt::format("{}, at {}", text, escaped(own_frame(cause.stack).function));
}

std::string Wording::bare_cause(const Cause& cause) const {
  if (cause.kind == Cause::Kind::preempted && cause.who.tid == 0) return "waiting for a CPU";
  if (cause.kind == Cause::Kind::throttled) {
    return cause.throttle == Throttle::some_limit ? "throttled (inferred)"
                                                  : throttled_by(cause.throttle);
  }
  if (cause.kind == Cause::Kind::faults)
    return cause.is_major ? "major page faults" : "minor page faults";
  if (cause.kind == Cause::Kind::reclaim) return "reclaiming memory";
  if (cause.kind == Cause::Kind::compaction) return "compacting memory";
  if (cause.kind == Cause::Kind::queued)
    return cause.evidence == Evidence::inferred ? "queued (inferred)" : "queued";
  if (cause.kind == Cause::Kind::network) return "on the network";
  if (cause.kind == Cause::Kind::running) {
    return cause.span.empty() ? "running" : "running in " + escaped(cause.span);
  }
  if (cause.kind == Cause::Kind::blocked) {
    return "blocked" + (cause.syscall.empty() ? "" : " in " + escaped(cause.syscall)) +
           (cause.device.empty() ? "" : ", for disk " + cause.device);
  }
  if (cause.kind == Cause::Kind::irq) {
    const std::string interrupt = cause.who.comm.empty() ? "an interrupt" : escaped(cause.who.comm);
    return cause.syscall.empty()
               ? "irq: " + interrupt
               : fmt::format("in {}, woken by {}", escaped(cause.syscall), interrupt);
  }
  return fmt::format("{} by {}{}", name_of(cause.kind), name(cause.who),
                     cause.span.empty() ? "" : " in " + escaped(cause.span));
}

// "blocked 31 ms in futex, woken by compactor-812, which spent 30 ms in db:compact"
std::string Wording::story(const Item& item) const {
  const Queue queue = queue_behind(item);
  std::string through;
  if (!queue.between.empty()) {
    const std::size_t more = queue.between.size() - 1;
    through = fmt::format(" through {}{}", agent(item),
                          more == 0 ? "" : " and " + counted(more, "other"));
  }
  std::string rest = sequel(*queue.head);
  // "..., which spent" would seem to be said of the requests ahead.
  if (item.agent == Agent::queue && rest.starts_with(", which")) {
    const bool is_idle = !item.passage.ahead && !item.passage.is_in_socket &&
                         item.agents_breakdown->items[0].agent == Agent::none &&
                         item.agents_breakdown->items[0].share == Share::blocked;
    rest = is_idle ? "" : ". Meanwhile " + name(item.who) + rest.substr(sizeof ", which" - 1);
  }
  return fmt::format("{}{} {}{}{}", owner(item), state_of(item), time(item.ns),
                     manner(item, agent(*queue.head), through), rest);
}

// What the item's agent was doing.
std::string Wording::sequel(const Item& item) const {
  const Breakdown* breakdown = item.agents_breakdown.get();
  if (breakdown == nullptr || breakdown->items.empty()) return "";
  std::string text;
  const SpanTime* span = main_span(breakdown->spans);
  if (span != nullptr && span->ns >= breakdown->ns / 4) {
    text = fmt::format(", which spent {} in {}", time(span->ns), escaped(span->name));
  }
  if (item.share != Share::blocked) return text;
  if (item.is_on_lock() && breakdown->main_place() == nullptr && !breakdown->unlocked_at.empty()) {
    return fmt::format("{} unlocked it in {}", text.empty() ? ", which" : text + " and",
                       escaped(summary_of(own_frame(breakdown->unlocked_at))));
  }
  const Item& largest = breakdown->items[0];
  if (const Item* place = breakdown->main_place();
      place != nullptr && place->share == Share::running) {
    text += (text.empty() ? ", which was " : " and was ") + activity(*place);
    if (const std::int64_t waited = breakdown->total(Share::runnable);
        largest.share == Share::running) {
      return waited <= breakdown->ns / 3
                 ? text
                 : fmt::format("{}, and waited {} for a CPU", text, time(waited));
    }
  }
  const std::int64_t running =
      breakdown->total(Share::running) + breakdown->total(Share::interrupted);
  if (largest.share == Share::running &&
      (!largest.syscall.empty() || largest.stall != Stall::Kind::none) &&
      largest.ns > breakdown->ns / 2) {
    return text + (text.empty() ? ", which was " : " and was ") + story(largest);
  }
  if (running >= largest.ns) {
    return text.empty() ? fmt::format(", which ran for {}", time(running)) : text;
  }
  if (largest.share == Share::unknown) {
    if (item.agent == Agent::queue) return text;
    if (item.is_reply && breakdown->spans.empty() && largest.agent == Agent::none) {
      return fmt::format(
          "{}, which was in no span or slow turn for {}, and may have been waiting "
          "for a timer, a lock or a child",
          text, time(largest.ns));
    }
    return text + fmt::format("; {} of that thread's time is unknown{}", time(largest.ns),
                              unknown_reason(largest));
  }
  return text + (text.empty() ? ", which was " : " and was ") + story(largest);
}

std::string Wording::share_story(Share share) const {
  const Breakdown& breakdown = explanation_.breakdown;
  const std::int64_t total = breakdown.total(share);
  const Item& largest = *std::find_if(breakdown.items.begin(), breakdown.items.end(),
                                      [share](const Item& item) { return item.share == share; });
  const bool is_plain = share == Share::running && manner(largest, "").empty() && !largest.owner;
  if (is_plain) return "running " + time(total);
  if (largest.ns >= total - total / 10) return story(largest);
  // The parts of a request's way each have a name.
  const auto is_on_way = [](const Item& item) {
    return item.is_reply || item.agent == Agent::queue;
  };
  if (is_on_way(largest)) {
    const Item* next = std::find_if(&largest + 1, breakdown.items.data() + breakdown.items.size(),
                                    [share](const Item& item) { return item.share == share; });
    if (next->ns >= total / 10) return fmt::format("{}. Also {}", story(largest), story(*next));
    return story(largest);
  }
  return fmt::format("{} {} in all. The largest part: {}", state_of({.share = share}), time(total),
                     story(largest));
}

std::string Wording::deadlock_sentence() const {
  const std::vector<Waiter>& cycle = explanation_.deadlock;
  if (cycle.empty()) return "";
  std::string text = "it looks like a deadlock: " + name(cycle[0].who);
  for (std::size_t i = 0; i < cycle.size(); ++i) {
    const Waiter& waiter = cycle[i];
    const std::string wait = waiter.span.empty()
                                 ? "for a lock" + placed({.stack = waiter.stack}, false)
                                 : "in " + escaped(waiter.span) + shown_fields(waiter.fields);
    text += fmt::format("{} waits {}, held by {}", i == 0 ? "" : ", which", wait,
                        name(cycle[(i + 1) % cycle.size()].who));
  }
  return text + ".";
}

// Major faults take time both on and off the CPU, and together that may be the largest part.
std::string Wording::faults_sentence(std::int64_t largest_share) const {
  const std::vector<Cause>& causes = explanation_.causes;
  if (causes.empty() || causes[0].kind != Cause::Kind::faults || causes[0].ns <= largest_share)
    return "";
  return fmt::format("{} was in major page faults{}.", time(causes[0].ns),
                     placed({.stack = causes[0].stack}, false));
}

// The time outside all child spans, if that is more than any of them took.
std::string Wording::own_sentence() const {
  const auto own_ns = [](const Breakdown& breakdown) {
    std::int64_t ns = breakdown.ns;
    for (const SpanTime& span : breakdown.spans) {
      if (span.depth == 0) ns = std::max<std::int64_t>(ns - span.ns, 0);
    }
    return ns;
  };
  const Breakdown& breakdown = explanation_.breakdown;
  if (breakdown.spans.empty() || own_ns(breakdown) <= breakdown.spans[0].ns) return "";
  const std::string& subject = explanation_.subject.name;
  const std::string text =
      fmt::format("{} was {}", time(own_ns(breakdown)),
                  subject.empty() ? "outside any span" : "outside the child spans");
  if (!explanation_.population) return text + ".";
  return fmt::format("{}, against {} in the median one.", text,
                     time(own_ns(explanation_.population->median->breakdown)));
}

// Which child span took the time, and what it takes in a median instance.
std::string Wording::span_sentence() const {
  const SpanTree& spans = explanation_.breakdown.spans;
  const SpanTime* span = main_span(spans);
  if (span == nullptr || span->ns < explanation_.duration() / 4) return "";
  const std::string times =
      span->count > 1 ? fmt::format(" ({} times)", format_count(span->count)) : "";
  std::string text = fmt::format("{} was in {}{}", time(span->ns), escaped(span->name), times);
  if (!explanation_.population) return text + ".";
  std::int64_t usual_ns = 0;
  std::uint64_t usual_count = 0;
  for (const SpanTime& usual : explanation_.population->median->breakdown.spans) {
    if (usual.name != span->name || usual.depth != span->depth) continue;
    usual_ns += usual.ns;
    usual_count += usual.count;
  }
  if (usual_count == 0) return text + ", which the median one does not have.";
  return text + fmt::format(", against {}{} in the median one.", time(usual_ns),
                            usual_count == span->count
                                ? ""
                                : fmt::format(" ({})", counted(usual_count, "time")));
}

std::string Wording::bystander_sentence() const {
  const std::vector<Bystander>& others = explanation_.meanwhile;
  if (others.empty() || !others[0].ended_before) return "";
  const SpanTime& span = *main_span(others[0].spans);
  const SpanTime* wait = explanation_.longest_wait();
  const std::int64_t gap = *others[0].ended_before;
  return fmt::format("Meanwhile {} spent {} in {}, which ended {} {} {} did.", name(others[0].who),
                     time(span.ns), escaped(span.name), time(std::abs(gap)),
                     gap < 0 ? "after" : "before",
                     escaped(wait != nullptr                     ? wait->name
                             : explanation_.subject.name.empty() ? "the range"
                                                                 : explanation_.subject.name));
}

std::string Wording::answer() const {
  const Breakdown& breakdown = explanation_.breakdown;
  if (const Explanation* work = explanation_.likely_work.get()) {
    const std::string clue =
        work->subject.name.empty()
            ? "began it"
            : fmt::format("is still in {} with the same id", escaped(work->subject.name));
    return fmt::format("it is probably in {}, which {}. There: {}", name(work->who), clue,
                       Wording(*work).answer());
  }
  if (explanation_.has_no_thread) {
    return fmt::format(
        "unknown, since only its end would tell which thread had it. `--tid {}` with `--from` "
        "explains the thread that began it, and `--top` shows other spans that never ended.",
        explanation_.who.tid);
  }
  std::array shares = kShares;
  std::stable_sort(shares.begin(), shares.end(),
                   [&](Share a, Share b) { return breakdown.total(a) > breakdown.total(b); });
  const bool is_all_unknown = breakdown.total(Share::unknown) == breakdown.ns;
  const bool is_sampled = std::ranges::any_of(breakdown.items, &Item::is_sampled);
  std::vector<std::string> sentences = {deadlock_sentence()};
  const bool is_told = !explanation_.deadlock.empty() && explanation_.deadlock[0].span.empty() &&
                       explanation_.deadlock[0].who.tid == breakdown.who.tid;
  if (!is_all_unknown && !is_told) {
    const std::string faults = faults_sentence(breakdown.total(shares[0]));
    const auto is_faults = [&](Share share) {
      return !faults.empty() && std::ranges::any_of(breakdown.items, [&](const Item& item) {
        return item.share == share && item.is_in_fault && item.ns > breakdown.total(share) / 2;
      });
    };
    sentences.push_back(faults);
    if (!is_faults(shares[0])) sentences.push_back(share_story(shares[0]) + ".");
    for (const Share share : std::span(shares).subspan(1, is_sampled ? 2 : 1)) {
      // The first millisecond of a watched span is always unknown.
      const std::int64_t parts = !is_sampled ? 5 : share == Share::unknown ? 3 : 7;
      if (breakdown.total(share) > breakdown.ns / parts && !is_faults(share))
        sentences.push_back(fmt::format("Also {}.", share_story(share)));
    }
  }
  if (breakdown.is_handover_unknown && !is_all_unknown) {
    sentences.push_back(fmt::format(
        "That is inferred: nothing shows when {} took the request up, so it may have been idle or "
        "at other work. WEFT_RESUME would tell.",
        name(breakdown.who)));
  }
  const std::string in_child = span_sentence();
  if (!in_child.empty()) sentences.push_back(own_sentence());
  sentences.push_back(in_child);
  if (shares[0] == Share::unknown) {
    const bool has_span = !sentences.back().empty();
    if (!has_span && is_all_unknown && explanation_.deadlock.empty()) {
      sentences.push_back(fmt::format(
          "unknown{}.", unknown_reason(breakdown.items.empty() ? Item{} : breakdown.items[0])));
    }
    sentences.push_back(bystander_sentence());
  }
  std::erase(sentences, "");
  return joined(sentences, " ", [](const std::string& sentence) { return sentence; });
}

}  // namespace weft::why
