// What follows from a breakdown: its totals, its main span, and the roots of its chains.

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/why.h"

namespace weft {
namespace {

// What held up a waker is a cause of its own if it is at least such a part of the wait. Less than
// that, and the waker's own sleeps and interrupts, stay the waker's.
constexpr std::int64_t kPartOfWait = 5;

std::optional<Cause::Kind> kind_of(const Item& item) {
  if (item.share == Share::stolen) return Cause::Kind::stolen;
  if (item.agent == Agent::throttle) return Cause::Kind::throttled;
  if (item.agent == Agent::queue) return Cause::Kind::queued;
  if (item.stall == Stall::Kind::minor_faults) return Cause::Kind::faults;
  if (item.stall == Stall::Kind::reclaim) return Cause::Kind::reclaim;
  if (item.stall == Stall::Kind::compaction) return Cause::Kind::compaction;
  if (item.agent == Agent::irq || item.agent == Agent::softirq || item.agent == Agent::disk) {
    // The interrupt that ends such a wait only tells that a device is done.
    if (item.is_in_fault) return Cause::Kind::faults;
    return item.is_uninterruptible ? Cause::Kind::blocked : Cause::Kind::irq;
  }
  if (item.agent != Agent::thread) return std::nullopt;
  return item.share == Share::blocked ? Cause::Kind::woken : Cause::Kind::preempted;
}

bool is_another_threads(Cause::Kind kind) {
  return kind == Cause::Kind::woken || kind == Cause::Kind::preempted ||
         kind == Cause::Kind::stolen;
}

// A queue that one long wait held up has that wait's cause. One that is simply long has none.
bool is_passed_on(const Item& item, const Item& inner, Cause::Kind kind) {
  if (!is_another_threads(kind) && kind != Cause::Kind::throttled) return false;
  if (item.agent == Agent::queue) return inner.count == 1 && inner.ns > item.ns / 2;
  return inner.ns >= item.ns / kPartOfWait;
}

// The subject's own code, if that took most of the time.
std::optional<Cause> own_code(const Breakdown& breakdown) {
  Cause own{Cause::Kind::running, breakdown.who};
  for (const Item& item : breakdown.items) {
    if (item.share != Share::running || kind_of(item)) continue;
    if (item.ns > breakdown.ns / 2) own.syscall = item.syscall;
    own.ns += item.ns;
  }
  const SpanTime* span = main_span(breakdown.spans);
  if (span != nullptr && span->ns > breakdown.ns / 2) own.span = span->name;
  return own.ns > breakdown.ns / 2 ? std::optional(own) : std::nullopt;
}

// `chain` has what lies between the subject and this item, and as `who` the thread whose item it
// is.
void add_roots(const Item& item, Cause::Kind kind, const Cause& chain, std::vector<Cause>& roots) {
  Cause own{kind, item.who, item.ns, chain.syscall, "", chain.through};
  own.evidence = std::max(chain.evidence, item.evidence);
  own.is_major = item.is_in_fault;
  own.throttle = item.throttle;
  if (!is_another_threads(kind) && kind != Cause::Kind::irq) own.who = chain.who;
  if (item.agent == Agent::disk) own.device = item.who.comm;
  if (item.agent == Agent::idle) own.who.comm = "<idle>";
  const Breakdown* breakdown = item.agents_breakdown.get();
  if (breakdown != nullptr && is_another_threads(kind)) {
    const SpanTime* span = main_span(breakdown->spans);
    if (span != nullptr && span->ns >= breakdown->ns / kPartOfWait) own.span = span->name;
  }
  if (breakdown != nullptr && (kind == Cause::Kind::woken || kind == Cause::Kind::queued)) {
    Cause longer = chain;
    longer.who = item.who;
    longer.through.push_back(item.who);
    longer.evidence = own.evidence;
    for (const Item& inner : breakdown->items) {
      const std::optional<Cause::Kind> inner_kind = kind_of(inner);
      if (!inner_kind || !is_passed_on(item, inner, *inner_kind)) continue;
      own.ns -= inner.ns;
      add_roots(inner, *inner_kind, longer, roots);
    }
  }
  if (own.ns > 0) roots.push_back(std::move(own));
}

}  // namespace

std::int64_t Breakdown::total(Share share) const {
  std::int64_t sum = 0;
  for (const Item& item : items) sum += item.share == share ? item.ns : 0;
  return sum;
}

const SpanTime* main_span(const SpanTree& spans) {
  if (spans.empty()) return nullptr;
  std::size_t main = 0;
  while (main + 1 < spans.size() && spans[main + 1].depth > spans[main].depth &&
         spans[main + 1].ns > spans[0].ns / 2) {
    ++main;
  }
  return &spans[main];
}

const SpanTime* Explanation::longest_wait() const {
  const SpanTime* span = main_span(breakdown.spans);
  return span != nullptr && span->has_ended && span->ns >= duration() / 2 ? span : nullptr;
}

std::vector<Cause> root_causes(const Breakdown& breakdown) {
  std::vector<Cause> roots;
  for (const Item& item : breakdown.items) {
    // A queue is known without the scheduler's events, but must not pass for the larger cause.
    if (item.agent == Agent::queue && item.ns < breakdown.total(Share::unknown)) continue;
    if (const auto kind = kind_of(item)) {
      add_roots(item, *kind, {.who = breakdown.who, .syscall = item.syscall}, roots);
    }
  }
  if (const std::optional<Cause> own = own_code(breakdown)) roots.push_back(*own);
  const auto is_larger = [](const Cause& a, const Cause& b) { return a.ns > b.ns; };
  // The largest chain to a root stands for all. An interrupt that ends a sleep stays apart from one
  // that takes the CPU.
  std::stable_sort(roots.begin(), roots.end(), is_larger);
  std::vector<Cause> causes;
  std::map<std::tuple<Cause::Kind, std::string, std::int32_t, std::string>, std::size_t> places;
  for (Cause& root : roots) {
    const std::string detail = root.kind == Cause::Kind::irq || root.kind == Cause::Kind::blocked
                                   ? root.who.comm + '\0' + root.syscall
                               : root.is_major && root.kind == Cause::Kind::faults ? "major"
                                                                                   : "";
    const auto [place, is_new] =
        places.try_emplace({root.kind, root.who.host, root.who.tid, detail}, causes.size());
    if (is_new) {
      causes.push_back(std::move(root));
    } else {
      causes[place->second].ns += root.ns;
    }
  }
  std::stable_sort(causes.begin(), causes.end(), is_larger);
  return causes;
}

}  // namespace weft
