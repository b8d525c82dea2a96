// Following a wait on a socket or a pipe by the watcher's samples and by times alone.

#include <algorithm>
#include <map>
#include <set>

#include "analysis/why/exchange.h"
#include "base/units.h"
#include "model/request_ids.h"
#include "model/spans.h"
#include "model/window.h"
#include "timeline/input_waits.h"

namespace weft::why {
namespace {

// The watcher needs about this long to notice a wait.
constexpr std::int64_t kUnseen = 2 * kMillisecond;
// It lists the far ends of a slow process this often at least.
constexpr std::int64_t kFarEndsLast = 6 * kSecond;
constexpr std::size_t kMostGuessed = 1 << 14;

using Process = std::pair<std::size_t, std::int32_t>;  // its machine and id

struct SeenWait {
  std::int64_t begin;
  std::int64_t end;
  std::string target;
  std::optional<std::uint64_t> id;  // of the span that it was in
  std::int64_t earliest = 0;        // that the request can have been sent
};

// A span or a turn that may have served a wait.
struct Candidate {
  Exchange::Party thread;
  std::int32_t pid;
  std::int64_t begin;
  std::int64_t end;
  std::optional<std::uint64_t> id;
};

// "TCP 10.0.0.1:4012 to 10.0.0.2:5432" does, unless both ends have one address.
bool crosses_network(std::string_view target) {
  const std::size_t middle = target.find(" to ");
  if (!target.starts_with("TCP ") || middle == std::string_view::npos) return false;
  const auto address = [](std::string_view end) { return end.substr(0, end.rfind(':')); };
  const std::string_view other = address(target.substr(middle + 4));
  return other != address(target.substr(4, middle - 4)) && !other.starts_with("127.");
}

class Guesser final : SpanListener {
 public:
  Guesser(Inquirer& inquirer, const Question& question)
      : inquirer_(inquirer),
        timeline_(inquirer.timeline()),
        question_(question),
        slack_(clock_slack(timeline_, question.ranges.begin())),
        from_(later_by(question.ranges.begin(), -slack_)),
        to_(later_by(later_by(question.ranges.end(), slack_ + kUnseen),
                     question.ranges.total() / 8)) {}

  std::vector<Exchange> guess() {
    find_waits();
    if (waits_.empty()) return {};
    find_holders();
    if (holders_.empty()) return {};
    read_spans();
    std::vector<Exchange> exchanges;
    for (const SeenWait& seen : waits_) {
      for (const SeenWait& wait : cut_at_own_events(seen)) {
        if (const Candidate* server = server_of(wait)) exchanges.push_back(join(wait, *server));
      }
    }
    return exchanges;
  }

 private:
  struct OwnEvent {
    std::int64_t ts;
    std::optional<std::uint64_t> id;  // of the innermost span with one, from then on
  };

  void find_waits() {
    const auto add = [&](const Sample& sample) {
      const Activity& it = sample.activity;
      const WaitKind kind = wait_kind_of(it.syscall);
      if (it.tid != question_.tid || it.state != Activity::State::blocked || it.target.empty() ||
          (kind != WaitKind::reading && kind != WaitKind::input) ||
          question_.ranges.total_between(sample.begin, sample.end) == 0) {
        return;
      }
      // A socket gets its name only when the wait has lasted.
      if (!waits_.empty() && sample.begin - waits_.back().end < kUnseen / 100 &&
          (waits_.back().target == it.target || waits_.back().target.starts_with("socket:"))) {
        waits_.back().end = sample.end;
        waits_.back().target = it.target;
      } else if (waits_.size() < kMostGuessed) {
        waits_.push_back({sample.begin, sample.end, it.target});
      }
    };
    for (const Part& part : timeline_.parts) {
      if (part.machine == question_.machine)
        read_samples(timeline_, part, question_.ranges.begin(), question_.ranges.end(), add);
    }
  }

  void find_holders() {
    std::set<std::string> targets;
    for (const SeenWait& wait : waits_) targets.insert(wait.target);
    for (const Part& part : timeline_.parts) {
      const bool is_own = part.machine == question_.machine;
      if (!is_own && !(timeline_.machine_of(part).is_synchronised() &&
                       timeline_.machines[question_.machine].is_synchronised())) {
        continue;
      }
      const auto add = [&](const Sample& sample) {
        const Activity& it = sample.activity;
        if (it.state == Activity::State::turn && sample.end >= from_ && sample.begin <= to_) {
          add_candidate({{part.machine, it.tid, it.comm}, it.pid, sample.begin, sample.end});
        } else if (it.state == Activity::State::holding && targets.contains(it.target) &&
                   (is_own || crosses_network(it.target))) {
          holders_[it.target].insert({part.machine, it.pid});
          processes_.insert({part.machine, it.pid});
        }
      };
      read_samples(timeline_, part, later_by(from_, -kFarEndsLast), to_, add, Marks::included);
    }
  }

  void add_candidate(Candidate candidate) {
    if (candidates_.size() < kMostGuessed) candidates_.push_back(std::move(candidate));
  }

  void read_spans() {
    for (const Part& part : timeline_.parts) {
      const auto is_here = [&](const Process& process) { return process.first == part.machine; };
      machine_ = part.machine;
      if (!has_spans(part) ||
          (machine_ != question_.machine && std::ranges::none_of(processes_, is_here))) {
        continue;
      }
      const std::array parts = {&part};
      tracker_.emplace(timeline_, inquirer_.directory(), static_cast<SpanListener&>(*this));
      for_each_between(open_window(parts, from_, inquirer_.progress()), to_, [&](const Event& it) {
        tracker_->add(it, true);
        return true;
      });
      tracker_->for_each_open([&](const Span& span) {
        if (!span.has_id && !is_own(*span.author))
          add_span(span, *span.author, later_by(to_, kSecond));
      });
    }
    std::ranges::stable_sort(own_events_, {}, &OwnEvent::ts);
  }

  bool is_own(const Thread& thread) const {
    return machine_ == question_.machine && thread.shown_tid() == question_.tid;
  }

  void add_own_event(std::int64_t ts, SpanSlot innermost) {
    std::optional<std::uint64_t> id;
    for (; innermost != kNoSlot && !id; innermost = (*tracker_)[innermost].parent)
      id = ids_[innermost];
    if (own_events_.size() < 16 * kMostGuessed) own_events_.push_back({ts, id});
  }

  void begin(Span& span, const Event& event) override {
    const bool matters = is_own(*span.author) || processes_.contains({machine_, span.author->pid});
    ids_.resize(std::max<std::size_t>(ids_.size(), span.slot + 1));
    ids_[span.slot] = matters ? request_id_of(event) : std::nullopt;
    if (is_own(*span.author)) add_own_event(event.ts, span.slot);
  }

  void end(const Span& span, const Event& event) override {
    if (event.type->kind != Kind::end) return;
    const Thread& thread = inquirer_.directory().author_of(event);
    if (is_own(thread)) return add_own_event(event.ts, span.has_id ? kNoSlot : span.parent);
    if (span.extent == Span::Extent::whole) add_span(span, thread, event.ts);
  }

  void add_span(const Span& span, const Thread& thread, std::int64_t end) {
    if (processes_.contains({machine_, thread.pid}) &&
        (ids_[span.slot] || span.duration_until(end) >= kUnseen / 2)) {
      add_candidate(
          {Exchange::Party::of(machine_, thread), thread.pid, span.begin, end, ids_[span.slot]});
    }
  }

  // The looks do not tell one wait from the next, and miss the edges of each.
  std::vector<SeenWait> cut_at_own_events(const SeenWait& seen) const {
    std::vector<SeenWait> waits;
    auto next = std::ranges::upper_bound(own_events_, seen.begin, {}, &OwnEvent::ts);
    for (std::int64_t from = seen.begin; from < seen.end; ++next) {
      SeenWait wait{from, seen.end, seen.target, {}, later_by(from, -kUnseen)};
      if (next != own_events_.begin()) {
        wait.id = std::prev(next)->id;
        wait.earliest = std::prev(next)->ts;
        wait.begin = from - wait.earliest <= kUnseen ? wait.earliest : from;
      }
      if (next != own_events_.end() && next->ts - seen.end <= kUnseen / 2) wait.end = next->ts;
      if (std::min(wait.end, seen.end) - from >= kUnseen) waits.push_back(wait);
      if (next == own_events_.end()) break;
      from = next->ts;
    }
    return waits;
  }

  // Null unless one thread fits much better than any other.
  const Candidate* server_of(const SeenWait& wait) const {
    const auto holders = holders_.find(wait.target);
    if (holders == holders_.end()) return nullptr;
    const std::int64_t ns = wait.end - wait.begin;
    const std::int64_t tolerance = std::max(kUnseen, ns / 8) + slack_;
    const bool is_far = crosses_network(wait.target);
    std::vector<std::pair<std::int64_t, const Candidate*>> fits;  // by how far off each is
    const Candidate* first = nullptr;  // to begin, of those that last until the reply
    for (const Candidate& it : candidates_) {
      const bool has_id = wait.id && it.id == wait.id;
      const std::int64_t early = wait.end - it.end;
      if (!holders->second.contains({it.thread.machine, it.pid}) ||
          (it.thread.machine == question_.machine && it.thread.tid == question_.tid) ||
          it.begin < wait.earliest - slack_ || it.begin >= wait.end + slack_) {
        continue;
      }
      // A server that loses its CPU to the client ends its span late.
      if (early <= tolerance && (first == nullptr || it.begin < first->begin)) first = &it;
      if ((!has_id && (early < -tolerance || it.end - it.begin < ns / 4)) ||
          (early > tolerance && !(is_far && (has_id || it.end - it.begin > ns / 2)))) {
        continue;
      }
      fits.emplace_back(has_id ? it.begin - wait.end - slack_ - kSecond : std::abs(early), &it);
    }
    if (fits.empty()) return nullptr;
    const auto [off, best] =
        *std::ranges::min_element(fits, {}, &decltype(fits)::value_type::first);
    if (off >= 0 && first != nullptr && first->begin < best->begin &&
        first->thread.tid != best->thread.tid) {
      return nullptr;
    }
    const Candidate* widest = best;  // of its thread's spans that fit alike
    for (const auto& [other_off, other] : fits) {
      if (off < 0 ? other_off >= 0 : other_off > 2 * off + kUnseen / 10) continue;
      if (other->thread.tid != best->thread.tid || other->thread.machine != best->thread.machine)
        return nullptr;
      if (other->begin < widest->begin && other->end >= widest->end) widest = other;
    }
    return widest;
  }

  Exchange join(const SeenWait& wait, const Candidate& server) const {
    Exchange it{
        .wait_begin = wait.begin,
        .wait_end = wait.end,
        .server = server.thread,
        .reader = server.thread,
        .asked = wait.begin,
        .returned = wait.end,
        .crosses_network = crosses_network(wait.target),
        .error_ns = error_between(timeline_, question_.machine, server.thread.machine, wait.begin),
        .evidence = Evidence::inferred,
        .target = wait.target};
    it.replied = std::clamp(server.end, wait.begin, wait.end);
    it.read = it.taken_up = std::clamp(server.begin, wait.begin, it.replied);
    it.arrived =
        it.crosses_network ? std::min(it.read, it.asked + it.returned - it.replied) : it.asked;
    return it;
  }

  Inquirer& inquirer_;
  const Timeline& timeline_;
  const Question& question_;
  const std::int64_t slack_;
  const std::int64_t from_;
  const std::int64_t to_;
  std::vector<SeenWait> waits_;
  std::map<std::string, std::set<Process>> holders_;  // by target
  std::set<Process> processes_;
  std::vector<Candidate> candidates_;
  std::vector<OwnEvent> own_events_;
  // While one part's spans are read:
  std::size_t machine_ = 0;
  std::optional<SpanTracker> tracker_;
  std::vector<std::optional<std::uint64_t>> ids_;  // by slot
};

}  // namespace

std::vector<Exchange> guess_exchanges(Inquirer& inquirer, const Question& question) {
  return Guesser(inquirer, question).guess();
}

}  // namespace weft::why
