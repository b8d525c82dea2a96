#include "model/turns.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "model/call_turns.h"
#include "timeline/helper_events.h"

namespace weft {
namespace {

// A save holds a turn that has not ended yet, and a later one may hold all of it.
void add_sampled_turns(const Timeline& timeline, const Part& part, DerivedSpans& spans) {
  const DerivedSpans::Name name = spans.add_name(kTurnSpan);
  struct Latest {
    std::int64_t ended_at = INT64_MIN;
    std::optional<DerivedSpans::Edge> unfinished;
  };
  std::map<std::int32_t, Latest> threads;
  const auto add = [&](const Sample& sample) {
    const Activity& it = sample.activity;
    if (it.state != Activity::State::turn) return;
    Latest& latest = threads[it.tid];
    if (sample.begin < latest.ended_at) return;
    const Thread author{.pid = it.pid,
                        .tid = it.tid,
                        .comm = it.comm,
                        .process = static_cast<std::uint32_t>(it.pid)};
    latest.unfinished = spans.edge(sample.begin, author, it.tid, kNoCpu);
    if (it.reason == Activity::Reason::unfinished) return;
    spans.add(name, *latest.unfinished, spans.edge(sample.end, author, it.tid, kNoCpu));
    latest = {sample.end};
  };
  read_samples(timeline, part, INT64_MIN, INT64_MAX, add, Marks::included);
  for (const auto& [tid, latest] : threads) {
    if (latest.unfinished) spans.add(name, *latest.unfinished, std::nullopt);
  }
}

}  // namespace

bool derive_turns(Timeline& timeline, Problems& problems, Progress& progress) {
  std::set<std::size_t> helped;  // machines
  for (const Part& part : timeline.parts) {
    if (has_event_type(part, kTurnSpan) || has_event_type(part, kStartSpan))
      helped.insert(part.machine);
  }
  const std::size_t stored = timeline.parts.size();
  std::set<std::size_t> traced;
  std::uint64_t broken = 0;
  for (std::size_t index = 0; index < stored; ++index) {
    const Part& part = timeline.parts[index];
    if (helped.contains(part.machine) || !has_system_calls(part)) continue;
    DerivedSpans spans(part);
    broken += find_turns_in_calls(timeline, part, spans, progress);
    const std::size_t before = timeline.parts.size();
    spans.move_to(timeline);
    if (timeline.parts.size() != before) traced.insert(timeline.parts.back().machine);
  }
  for (std::size_t index = 0; index < stored; ++index) {
    const Part& part = timeline.parts[index];
    if (part.samples.empty() || traced.contains(part.machine)) continue;
    DerivedSpans spans(part);
    add_sampled_turns(timeline, part, spans);
    spans.move_to(timeline);
  }
  if (broken != 0) {
    problems.warn(
        fmt::format("losses broke {} of the turns, so a slower one may be missing\n`weft stats` "
                    "shows the losses.",
                    format_count(broken)));
  }
  return broken != 0;
}

}  // namespace weft
