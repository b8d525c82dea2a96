#include "analysis/sampled_profile.h"

#include <algorithm>
#include <set>

namespace weft {
namespace {

constexpr std::size_t kMostSampledStacks = 1 << 17;

void add_capped(std::int64_t& total, std::int64_t ns) {
  total += std::min(ns, INT64_MAX / 2 - total);
}

}  // namespace

void SampledProfile::add(const Sample& sample, std::int64_t ns) {
  const Activity& activity = sample.activity;
  const bool is_on_cpu =
      activity.state == Activity::State::running || activity.state == Activity::State::on_cpu;
  // Where there are stacks on the CPU, they stand for the running time.
  if (ns == 0 || (activity.state == Activity::State::running &&
                  activity.obstacle == Activity::Obstacle::none)) {
    return;
  }
  const bool is_plain = is_on_cpu && activity.reason == Activity::Reason::none;
  Key key{activity.comm, is_plain ? "" : summary_of(activity), is_on_cpu, sample.stack()};
  if (stacks_.size() >= kMostSampledStacks && !key.stack.empty() && !stacks_.contains(key))
    key.stack = {own_frame(key.stack)};
  add_capped(stacks_[key], ns);
}

void SampledProfile::add(const Timeline& timeline, const Selection& selection) {
  for (const Part& part : timeline.parts) {
    read_samples(timeline, part, selection.from, selection.to, [&](const Sample& sample) {
      add(sample, sample.ns_between(selection.from, selection.to));
    });
  }
}

void SampledProfile::add(Bytes chunks, const Scale& scale) {
  while (const std::optional<StoredChunk> stored = take_chunk(chunks)) {
    for_each_sample(
        decode_samples(*stored),
        [&](std::uint64_t ticks) { return scale.since(Ticks{}, Ticks{ticks}); },
        [this](const Sample& sample) { add(sample, sample.end - sample.begin); });
  }
}

std::vector<FunctionTime> SampledProfile::functions() const {
  struct Sum {
    FunctionTime time;
    std::map<Frame, std::int64_t> lines;
  };
  std::map<std::pair<std::string_view, std::string_view>, Sum> sums;
  for (const auto& [key, ns] : stacks_) {
    if (key.stack.empty()) continue;
    const Frame& own = own_frame(key.stack);
    std::set<const Sum*> counted;
    for (const Frame& frame : std::span(key.stack).subspan(&own - key.stack.data())) {
      if (&frame != &own && !has_name(frame)) continue;
      Sum& sum = sums[{frame.function, frame.module}];
      FunctionTime& time = sum.time;
      if (&frame == &own) add_capped(key.is_on_cpu ? time.on_cpu_ns : time.off_cpu_ns, ns);
      if (!counted.insert(&sum).second) continue;
      add_capped(key.is_on_cpu ? time.total_on_cpu_ns : time.total_off_cpu_ns, ns);
      add_capped(sum.lines[frame], ns);
    }
  }
  std::vector<FunctionTime> functions;
  for (auto& [name, sum] : sums) {
    sum.time.frame = std::ranges::max_element(sum.lines, {}, [](const auto& line) {
                       return line.second;
                     })->first;
    functions.push_back(std::move(sum.time));
  }
  std::ranges::stable_sort(functions, std::greater(), [](const FunctionTime& it) {
    return std::pair(it.on_cpu_ns + it.off_cpu_ns, it.total_on_cpu_ns + it.total_off_cpu_ns);
  });
  return functions;
}

}  // namespace weft
