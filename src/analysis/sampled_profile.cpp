#include "analysis/sampled_profile.h"

#include <algorithm>

namespace weft {
namespace {

constexpr std::size_t kMostSampledStacks = 1 << 19;

void add_capped(std::int64_t& total, std::int64_t ns) {
  total += std::min(ns, INT64_MAX / 2 - total);
}

std::int64_t& time_in(std::vector<std::int64_t>& times, const Sample& sample) {
  return times[&sample.activity - sample.chunk.activities.data()];
}

}  // namespace

std::size_t SampledProfile::own_place(const std::vector<std::uint32_t>& stack) const {
  return std::ranges::min_element(stack, {}, [this](std::uint32_t it) { return ranks_[it]; }) -
         stack.begin();
}

void SampledProfile::add(const SampleChunk& chunk, const std::vector<std::int64_t>& times) {
  std::vector<std::uint32_t> places;
  places.reserve(chunk.frames.size());
  for (const Frame& frame : chunk.frames) {
    const auto [place, is_new] = places_.try_emplace(frame, frames_.size());
    places.push_back(place->second);
    if (!is_new) continue;
    frames_.push_back(frame);
    ranks_.push_back(rank_of(frame));
  }
  for (std::size_t i = 0; i < times.size(); ++i) {
    const Activity& activity = chunk.activities[i];
    const bool is_running = activity.state == Activity::State::running;
    // Where there are stacks on the CPU, they stand for the running time.
    if (times[i] == 0 || (is_running && activity.obstacle == Activity::Obstacle::none)) continue;
    const bool is_on_cpu = is_running || activity.state == Activity::State::on_cpu;
    const bool is_plain = is_on_cpu && activity.reason == Activity::Reason::none;
    Key key{activity.comm, is_plain ? "" : summary_of(activity), is_on_cpu, activity.stack};
    for (std::uint32_t& frame : key.stack) frame = places[frame];
    if (stacks_.size() >= kMostSampledStacks && !key.stack.empty() && !stacks_.contains(key))
      key.stack = std::vector{key.stack[own_place(key.stack)]};
    add_capped(stacks_[std::move(key)], times[i]);
  }
}

void SampledProfile::add(const Timeline& timeline, const Selection& selection) {
  for (const Part& part : timeline.parts) {
    read_sample_chunks(timeline, part, selection.from, selection.to, [&](const SampleChunk& chunk) {
      std::vector<std::int64_t> times(chunk.activities.size());
      for_each_sample(
          chunk, [&](std::uint64_t ticks) { return timeline.time_of(Ticks{ticks}, part); },
          [&](const Sample& sample) {
            add_capped(time_in(times, sample), sample.ns_between(selection.from, selection.to));
          });
      add(chunk, times);
    });
  }
}

void SampledProfile::add(Bytes chunks, const Scale& scale) {
  while (const std::optional<StoredChunk> stored = take_chunk(chunks)) {
    const SampleChunk chunk = decode_samples(*stored);
    std::vector<std::int64_t> times(chunk.activities.size());
    for_each_sample(
        chunk, [&](std::uint64_t ticks) { return scale.since(Ticks{}, Ticks{ticks}); },
        [&](const Sample& sample) {
          add_capped(time_in(times, sample), sample.end - sample.begin);
        });
    add(chunk, times);
  }
}

std::vector<FunctionTime> SampledProfile::functions() const {
  struct Sum {
    FunctionTime time;
    std::int64_t in_line = 0;      // of `time.frame`
    const Key* counted = nullptr;  // the last stack, since a recursion counts once
  };
  std::map<std::pair<std::string_view, std::string_view>, Sum> sums;
  std::vector<Sum*> sum_of(frames_.size());
  std::vector<std::int64_t> lines(frames_.size());
  for (const auto& [key, ns] : stacks_) {
    const std::size_t own = own_place(key.stack);
    for (std::size_t depth = own; depth < key.stack.size(); ++depth) {
      const std::uint32_t place = key.stack[depth];
      const Frame& frame = frames_[place];
      if (depth != own && !has_name(frame)) continue;
      if (sum_of[place] == nullptr) sum_of[place] = &sums[{frame.function, frame.module}];
      Sum& sum = *sum_of[place];
      FunctionTime& time = sum.time;
      if (depth == own) add_capped(key.is_on_cpu ? time.on_cpu_ns : time.off_cpu_ns, ns);
      if (std::exchange(sum.counted, &key) == &key) continue;
      add_capped(key.is_on_cpu ? time.total_on_cpu_ns : time.total_off_cpu_ns, ns);
      add_capped(lines[place], ns);
    }
  }
  for (const auto& [frame, place] : places_) {
    if (lines[place] == 0 || lines[place] <= sum_of[place]->in_line) continue;
    sum_of[place]->in_line = lines[place];
    sum_of[place]->time.frame = frame;
  }
  std::vector<FunctionTime> functions;
  functions.reserve(sums.size());
  for (auto& [name, sum] : sums) functions.push_back(std::move(sum.time));
  std::ranges::stable_sort(functions, std::greater(), [](const FunctionTime& it) {
    return std::pair(it.on_cpu_ns + it.off_cpu_ns, it.total_on_cpu_ns + it.total_off_cpu_ns);
  });
  return functions;
}

}  // namespace weft
