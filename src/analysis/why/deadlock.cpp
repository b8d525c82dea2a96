#include "analysis/why/deadlock.h"

#include <algorithm>
#include <map>
#include <set>

namespace weft::why {
namespace {

// Each span that is compared costs a seek.
constexpr std::size_t kMostCompared = 1 << 12;

bool are_equal(const KeptFields& a, const KeptFields& b) {
  std::string scratch;
  return std::ranges::equal(a.fields, b.fields, [&](const Field& one, const Field& other) {
    const Value x = a.read(a.event(), one, scratch);
    const Value y = b.read(b.event(), other, scratch);
    return one.name == other.name && x.type != Value::Type::compound && x.bits == y.bits &&
           x.text == y.text;
  });
}

class WaitGraph {
 public:
  WaitGraph(const Timeline& timeline, const SpanTracker& tracker, const Span& hung,
            ThreadDirectory& directory, const Progress& progress)
      : timeline_(timeline), tracker_(tracker), directory_(directory), progress_(progress) {
    tracker.for_each_open([&](const Span& span) {
      if (span.has_id || span.part != hung.part) return;
      const Span*& innermost = innermost_[span.tid];
      if (innermost == nullptr || innermost->depth < span.depth) innermost = &span;
    });
  }

  // Depth first. `path_` has the waits that lead to this thread.
  std::vector<Waiter> cycle_from(std::int32_t tid) {
    const Span& wait = *innermost_.at(tid);
    const auto again = std::ranges::find(path_, &wait);
    if (again != path_.end()) return waiters_in({again, path_.end()});
    // A span inside its like is a recursion.
    if (!visited_.insert(tid).second || holds(wait, wait)) return {};
    path_.push_back(&wait);
    for (const auto& [other, others_wait] : innermost_) {
      if (other == tid || !holds(*others_wait, wait)) continue;
      if (std::vector<Waiter> cycle = cycle_from(other); !cycle.empty()) return cycle;
    }
    path_.pop_back();
    return {};
  }

 private:
  const std::shared_ptr<const KeptFields>& fields_of(const Span& span) {
    const auto [place, is_new] = fields_.try_emplace(&span);
    if (is_new && fields_.size() <= kMostCompared) {
      const SpanPlace where{span.part, span.tid, span.begin, span.begin,
                            tracker_.names()[span.name]};
      if (const auto events = read_span(timeline_, where, directory_, progress_)) {
        place->second = events->fields;
      }
    }
    return place->second;
  }

  // Whether a span around `inner` is like `wanted`.
  bool holds(const Span& inner, const Span& wanted) {
    for (SpanSlot slot = inner.parent; slot != kNoSlot; slot = tracker_[slot].parent) {
      const Span& held = tracker_[slot];
      if (held.name == wanted.name && held.author->process == wanted.author->process &&
          fields_of(held) && fields_of(wanted) && are_equal(*fields_of(held), *fields_of(wanted))) {
        return true;
      }
    }
    return false;
  }

  std::vector<Waiter> waiters_in(std::span<const Span* const> waits) {
    std::vector<Waiter> waiters;
    for (const Span* wait : waits) {
      const std::string& host = timeline_.machine_of(timeline_.parts[wait->part]).name;
      waiters.push_back({{host, wait->author->comm, wait->author->shown_tid()},
                         tracker_.names()[wait->name],
                         fields_of(*wait)});
    }
    return waiters;
  }

  const Timeline& timeline_;
  const SpanTracker& tracker_;
  ThreadDirectory& directory_;
  const Progress& progress_;
  std::map<std::int32_t, const Span*> innermost_;  // by thread
  std::map<const Span*, std::shared_ptr<const KeptFields>> fields_;
  std::set<std::int32_t> visited_;
  std::vector<const Span*> path_;
};

}  // namespace

std::vector<Waiter> find_deadlock(const Timeline& timeline, const SpanTracker& tracker,
                                  const Span& hung, ThreadDirectory& directory,
                                  const Progress& progress) {
  if (hung.has_id) return {};
  return WaitGraph(timeline, tracker, hung, directory, progress).cycle_from(hung.tid);
}

}  // namespace weft::why
