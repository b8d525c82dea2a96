#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "timeline/merge.h"

namespace weft {

// A merge for one thread that has much to do with each event. Once the reading has proved long, a
// second thread decodes and merges meanwhile.
class MergeAhead {
 public:
  MergeAhead(Merge merge, std::size_t limit);
  ~MergeAhead();

  // What Merge::read gives with that limit, or nothing at the end. It lasts until the next call.
  std::span<const Event> read();

 private:
  class Helper;

  Merge merge_;
  const std::size_t limit_;
  MergedEvents merged_;
  std::size_t events_ = 0;
  std::unique_ptr<Helper> helper_;
};

// Calls `visit` with each event until it returns false, and returns whether it never did. The
// events' bytes are in another core's cache, so they are asked for early.
template <class Visit>
[[gnu::always_inline]] inline bool visit_each(std::span<const Event> events, Visit visit) {
  constexpr std::ptrdiff_t kLead = 12;
  const Event* const end = events.data() + events.size();
  for (const Event* event = events.data(); event != end; ++event) {
    if (end - event > kLead) __builtin_prefetch(event[kLead].data);
    if (!visit(*event)) return false;
  }
  return true;
}

// Likewise for all of a merge.
template <class Visit>
void visit_each(Merge merge, std::size_t at_once, Visit visit) {
  MergeAhead ahead(std::move(merge), at_once);
  for (auto events = ahead.read(); !events.empty(); events = ahead.read()) {
    if (!visit_each(events, [&](const Event& event) { return visit(event); })) return;
  }
}

}  // namespace weft
