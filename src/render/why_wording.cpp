#include "render/why_wording.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"
#include "output/table.h"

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

std::string_view unknown_reason(Agent agent) {
  return agent == Agent::lost      ? ", since events were lost"
         : agent == Agent::missing ? ", since some switches were not recorded"
                                   : ", since no scheduler event covers it";
}

}  // namespace

std::string_view name_of(Share share) {
  constexpr std::array kNames = {"unknown", "stolen",   "interrupted",
                                 "running", "runnable", "blocked"};
  return kNames.at(static_cast<std::size_t>(share));
}

std::string_view name_of(Cause::Kind kind) {
  constexpr std::array kNames = {"preempted", "woken",   "irq",    "stolen",  "throttled", "faults",
                                 "blocked",   "running", "queued", "reclaim", "compaction"};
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
    if (!is_woken_by_thread(next) || next.syscall != item.syscall || next.ns < item.ns / 4 * 3)
      break;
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
  text += stalled_in(item.stall);
  if (item.agent == Agent::queue) {
    return fmt::format(" behind {} (inferred) in {}", counted(item.count, "other"), name(item.who));
  }
  switch (item.share) {
    case Share::unknown:
      return std::string(unknown_reason(item.agent));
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
  const bool is_inferred = item.evidence == Evidence::inferred;
  const bool awaits_device =
      item.is_uninterruptible && item.agent != Agent::thread && item.agent != Agent::none;
  if (item.is_in_fault) {
    text = fmt::format("{} in {}page faults", is_inferred ? ", probably" : "",
                       awaits_device ? "major " : "");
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

std::string Wording::activity(const Item& item) const {
  return std::string(state_of(item)) + manner(item, agent(item));
}

std::string Wording::cause(const Cause& cause) const {
  if (cause.kind == Cause::Kind::throttled) {
    return cause.throttle == Throttle::some_limit ? "throttled (inferred)"
                                                  : throttled_by(cause.throttle);
  }
  if (cause.kind == Cause::Kind::faults)
    return cause.is_major ? "major page faults" : "minor page faults";
  if (cause.kind == Cause::Kind::reclaim) return "reclaiming memory";
  if (cause.kind == Cause::Kind::compaction) return "compacting memory";
  if (cause.kind == Cause::Kind::queued) return "queued (inferred)";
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
  return fmt::format("{} {}{}{}", state_of(item), time(item.ns),
                     manner(item, agent(*queue.head), through), sequel(*queue.head));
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
  const Item& largest = breakdown->items[0];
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
    return text + fmt::format("; {} of that thread's time is unknown{}", time(largest.ns),
                              unknown_reason(largest.agent));
  }
  return text + (text.empty() ? ", which was " : " and was ") + story(largest);
}

std::string Wording::share_story(Share share) const {
  const Breakdown& breakdown = explanation_.breakdown;
  const std::int64_t total = breakdown.total(share);
  const Item& largest = *std::find_if(breakdown.items.begin(), breakdown.items.end(),
                                      [share](const Item& item) { return item.share == share; });
  const bool is_plain = share == Share::running && manner(largest, "").empty();
  if (is_plain) return "running " + time(total);
  if (largest.ns >= total - total / 10) return story(largest);
  return fmt::format("{} {} in all. The largest part: {}", state_of(largest), time(total),
                     story(largest));
}

std::string Wording::deadlock_sentence() const {
  const std::vector<Waiter>& cycle = explanation_.deadlock;
  if (cycle.empty()) return "";
  std::string text = "it looks like a deadlock: " + name(cycle[0].who);
  for (std::size_t i = 0; i < cycle.size(); ++i) {
    text +=
        fmt::format("{} waits in {}{}, held by {}", i == 0 ? "" : ", which", escaped(cycle[i].span),
                    shown_fields(cycle[i].fields), name(cycle[(i + 1) % cycle.size()].who));
  }
  return text + ".";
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
  std::vector<std::string> sentences = {deadlock_sentence()};
  if (!is_all_unknown) {
    sentences.push_back(share_story(shares[0]) + ".");
    if (breakdown.total(shares[1]) > breakdown.ns / 5) {
      sentences.push_back(fmt::format("Also {}.", share_story(shares[1])));
    }
  }
  const std::string in_child = span_sentence();
  if (!in_child.empty()) sentences.push_back(own_sentence());
  sentences.push_back(in_child);
  if (shares[0] == Share::unknown) {
    const bool has_span = !sentences.back().empty();
    if (!has_span && is_all_unknown && explanation_.deadlock.empty()) {
      sentences.push_back(fmt::format(
          "unknown{}.",
          unknown_reason(breakdown.items.empty() ? Agent::none : breakdown.items[0].agent)));
    }
    sentences.push_back(bystander_sentence());
  }
  std::erase(sentences, "");
  return joined(sentences, " ", [](const std::string& sentence) { return sentence; });
}

}  // namespace weft::why
