#include "view/flame_graph.h"

#include "view/stack_chart.h"

namespace weft::view {

FlameGraph::FlameGraph(const Timeline& timeline, std::vector<Scope> scopes, bool names_threads,
                       const Progress& progress)
    : names_threads_(names_threads) {
  if (scopes.empty()) return;
  std::ranges::sort(scopes, {}, &Scope::from);
  for (const Scope& scope : scopes) {
    std::vector<Indexed>& own = scopes_[{scope.machine, scope.tid}];
    own.push_back({scope, own.empty() ? scope.to : std::max(scope.to, own.back().latest_end)});
  }
  const std::int64_t to = std::ranges::max(scopes, {}, &Scope::to).to;
  for (const Part& part : timeline.parts) {
    read_sample_chunks(timeline, part, scopes[0].from, to, [&](const SampleChunk& chunk) {
      if (!progress.cancelled) add(chunk, timeline, part);
    });
  }
}

void FlameGraph::add(const SampleChunk& chunk, const Timeline& timeline, const Part& part) {
  std::vector<std::array<double, 2>> times(chunk.activities.size());
  const auto count = [&](const Sample& sample) {
    const Activity& activity = sample.activity;
    // Where there are stacks on the CPU, they stand for the running time.
    if (activity.state == Activity::State::running && activity.obstacle == Activity::Obstacle::none)
      return;
    auto own = scopes_.find({part.machine, kAnyThread});
    if (own == scopes_.end()) own = scopes_.find({part.machine, activity.tid});
    if (own == scopes_.end()) return;
    const std::vector<Indexed>& list = own->second;
    auto it = std::ranges::lower_bound(list, sample.end, {},
                                       [](const Indexed& one) { return one.scope.from; });
    while (it != list.begin() && (--it)->latest_end > sample.begin) {
      const Scope& scope = it->scope;
      if (scope.is_span && sample.sleeps_through(scope.from, scope.to)) continue;
      times[&activity - chunk.activities.data()].at(scope.side) +=
          scope.weight * static_cast<double>(sample.ns_between(scope.from, scope.to));
    }
  };
  for_each_sample(
      chunk, [&](std::uint64_t ticks) { return timeline.time_of(Ticks{ticks}, part); }, count);
  for (std::size_t i = 0; i < times.size(); ++i) {
    if (times[i][0] + times[i][1] != 0) add({0, 0, chunk, chunk.activities[i]}, times[i]);
  }
}

// The words are those of `export --format folded`.
void FlameGraph::add(const Sample& sample, const std::array<double, 2>& ns) {
  constexpr std::size_t kMostNodes = 1 << 18;
  const Activity& activity = sample.activity;
  const bool is_on_cpu =
      activity.state == Activity::State::running || activity.state == Activity::State::on_cpu;
  std::vector<std::string> path;
  if (names_threads_) path.push_back(activity.comm.empty() ? "[unknown]" : activity.comm);
  for (Frame& frame : telling_frames(sample)) path.push_back(std::move(frame.function));
  if (!is_on_cpu || activity.reason != Activity::Reason::none || activity.stack.empty())
    path.push_back(fmt::format("[{}]", summary_of(activity)));
  for (std::size_t place = 0, depth = 0;; ++depth) {
    Node& node = nodes_[place];
    for (const std::size_t side : {0, 1})
      (is_on_cpu ? node.on_cpu : node.off_cpu)[side] += ns[side];
    if (depth == path.size() ||
        (nodes_.size() >= kMostNodes && !node.children.contains(path[depth])))
      return;
    place = node.children.try_emplace(path[depth], nodes_.size()).first->second;
    if (place == nodes_.size()) nodes_.emplace_back();
  }
}

}  // namespace weft::view
