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
  if (item.agent == Agent::network) return Cause::Kind::network;
  if (item.stall == Stall::Kind::minor_faults) return Cause::Kind::faults;
  if (item.stall == Stall::Kind::reclaim) return Cause::Kind::reclaim;
  if (item.stall == Stall::Kind::compaction) return Cause::Kind::compaction;
  if (item.agent == Agent::irq || item.agent == Agent::softirq || item.agent == Agent::disk) {
    // The interrupt that ends such a wait only tells that a device is done.
    if (item.is_in_fault) return Cause::Kind::faults;
    return item.is_uninterruptible ? Cause::Kind::blocked : Cause::Kind::irq;
  }
  if ((item.is_sampled || item.is_reply) && item.agent == Agent::none) {
    if (item.is_in_fault) return Cause::Kind::faults;
    if (item.share == Share::blocked) return Cause::Kind::blocked;
    if (item.share == Share::runnable) return Cause::Kind::preempted;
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
  const bool is_passage = kind == Cause::Kind::queued || kind == Cause::Kind::network;
  // A thread that is not serving the request waits for nothing of it.
  if (item.agent == Agent::queue && (is_passage || (inner.is_reply && !item.passage.ahead)))
    return false;
  if (!is_another_threads(kind) && kind != Cause::Kind::throttled && !is_passage) return false;
  // In a deadlock, each holder is as much the cause as the next.
  if (inner.is_on_lock() && (inner.is_sampled || inner.evidence == Evidence::sampled) &&
      !inner.agents_breakdown)
    return false;
  if (item.passage.ahead) return inner.count == 1 && inner.ns > item.ns / 2;
  return inner.ns >= item.ns / kPartOfWait;
}

void place_at(Cause& cause, const Item& item) {
  cause.stack = item.stack;
  cause.stack_ns = item.stack_ns;
}

// The subject's own code, if that took most of the time, or much of it at a known place.
std::optional<Cause> own_code(const Breakdown& breakdown) {
  Cause own{Cause::Kind::running, breakdown.who};
  for (const Item& item : breakdown.items) {
    if (item.share != Share::running || kind_of(item)) continue;
    if (item.ns > breakdown.ns / 2) own.syscall = item.syscall;
    if (own.ns == 0) {
      place_at(own, item);
      own.who = item.owner.value_or(breakdown.who);
    }
    own.evidence = std::max(own.evidence, item.evidence);
    own.ns += item.ns;
  }
  const SpanTime* span = main_span(breakdown.spans);
  if (span != nullptr && span->ns > breakdown.ns / 2) own.span = span->name;
  const bool is_telling = own.ns > breakdown.ns / (own.stack.empty() ? 2 : 10);
  return is_telling ? std::optional(own) : std::nullopt;
}

// `chain` has what lies between the subject and this item, and as `who` the thread whose item it
// is.
void add_roots(const Item& item, Cause::Kind kind, const Cause& chain, std::vector<Cause>& roots) {
  Cause own{kind, item.who, item.ns, chain.syscall, "", chain.through};
  own.evidence = std::max(chain.evidence, item.evidence);
  own.is_major = item.is_in_fault;
  own.throttle = item.throttle;
  own.passage = item.passage;
  own.span = item.passage.span;
  const bool is_elsewhere = is_another_threads(kind) || kind == Cause::Kind::queued;
  if (!is_elsewhere && kind != Cause::Kind::irq) own.who = chain.who;
  if (item.agent == Agent::disk) own.device = item.who.comm;
  if (item.agent == Agent::idle) own.who.comm = "<idle>";
  const Stack& waited_at = chain.through.empty() ? item.stack : chain.waited_at;
  if (is_elsewhere || !chain.through.empty()) own.waited_at = waited_at;
  if (!is_elsewhere) place_at(own, item);
  own.target = item.target;
  const Breakdown* breakdown = item.agents_breakdown.get();
  // What a pool's thread did for others is no place of this request's.
  if (breakdown != nullptr && (is_another_threads(kind) || item.passage.is_in_socket)) {
    const Item* place = breakdown->main_place();
    if (place != nullptr) {
      place_at(own, *place);
    } else if (item.is_on_lock()) {
      own.stack = breakdown->unlocked_at;
      own.stack_ns = item.ns;
    }
    const SpanTime* span = main_span(breakdown->spans);
    // A place that had twice the span's time was mostly outside it.
    if (span != nullptr && span->ns >= breakdown->ns / kPartOfWait &&
        (place == nullptr || span->ns >= place->ns / 2))
      own.span = span->name;
  }
  if (breakdown != nullptr && (kind == Cause::Kind::woken || kind == Cause::Kind::queued)) {
    Cause longer = chain;
    longer.who = item.who;
    longer.through.push_back(item.who);
    longer.evidence = own.evidence;
    longer.waited_at = waited_at;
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

const Item* Breakdown::main_place() const {
  const auto has_stack = [](const Item& item) { return !item.stack.empty(); };
  const auto place = std::ranges::find_if(items, has_stack);
  // While it waits for a CPU, a thread stays where it was.
  return place != items.end() && place->ns + total(Share::runnable) >= ns / 3 ? &*place : nullptr;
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
    // These are known without the scheduler's events, but must not pass for the larger cause.
    if ((item.agent == Agent::queue || item.is_reply) && item.ns < breakdown.total(Share::unknown))
      continue;
    if (const auto kind = kind_of(item)) {
      add_roots(item, *kind, {.who = item.owner.value_or(breakdown.who), .syscall = item.syscall},
                roots);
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
                               : root.kind == Cause::Kind::network                 ? root.target
                               : root.is_major && root.kind == Cause::Kind::faults ? "major"
                                                                                   : "";
    const auto [place, is_new] =
        places.try_emplace({root.kind, root.who.host, root.who.tid, detail}, causes.size());
    if (is_new) {
      causes.push_back(std::move(root));
    } else {
      Cause& cause = causes[place->second];
      cause.ns += root.ns;
      if (cause.stack.empty() && root.ns > cause.ns / 3) cause.stack = root.stack;
      if (!root.stack.empty() && !cause.stack.empty() &&
          own_frame(root.stack) == own_frame(cause.stack))
        cause.stack_ns += root.stack_ns;
    }
  }
  std::stable_sort(causes.begin(), causes.end(), is_larger);
  // Nearly every request spends a moment in a queue and on the network.
  std::erase_if(causes, [&](const Cause& cause) {
    return (cause.kind == Cause::Kind::queued || cause.kind == Cause::Kind::network) &&
           cause.ns < breakdown.ns / 50;
  });
  // Samples say little of a small part, and nothing of the unknown.
  const std::int64_t least = std::max(breakdown.ns / 20, breakdown.total(Share::unknown) / 4);
  if (std::ranges::any_of(breakdown.items, &Item::is_sampled))
    std::erase_if(causes, [&](const Cause& cause) { return cause.ns < least; });
  return causes;
}

}  // namespace weft
