#include "view/stack_chart.h"

#include "timeline/placement.h"

namespace weft::view {
namespace {

constexpr std::size_t kMostStays = 1 << 21;
constexpr std::size_t kMostPlaces = 1 << 15;
constexpr std::uint32_t kNoPlace = UINT32_MAX;

bool is_charted(const Activity& activity) {
  return !activity.stack.empty() &&
         (activity.state == Activity::State::on_cpu || activity.state == Activity::State::blocked);
}

const Frame& innermost_own(const Stack& outermost_first) {
  const std::size_t size = outermost_first.size();
  return outermost_first[size - (size > 1 && is_of_runtime(outermost_first.back()) ? 2 : 1)];
}

}  // namespace

Stack telling_frames(const Sample& sample) {
  Stack frames = sample.stack();
  if (frames.empty()) return frames;
  if (!is_of_runtime(own_frame(frames)))
    frames.erase(std::remove_if(frames.begin() + 1, frames.end(), is_of_runtime), frames.end());
  std::ranges::reverse(frames);
  return frames;
}

std::uint32_t StackChart::place_for(const Sample& sample) {
  const bool is_on_cpu = sample.activity.state == Activity::State::on_cpu;
  std::pair key(telling_frames(sample), is_on_cpu ? "" : summary_of(sample.activity));
  if (places_.size() >= kMostPlaces && !place_ids_.contains(key))
    key.first = {{innermost_own(key.first).function}};
  const auto [place, is_new] = place_ids_.try_emplace(key, places_.size());
  if (is_new) places_.push_back({std::move(key.first), std::move(key.second)});
  return place->second;
}

// Puts each thread's stays in order, and joins those that are alike or fit in `grain` together.
// Returns how many are left.
std::size_t StackChart::tidy(Time grain) {
  std::size_t left = 0;
  for (auto& [number, thread] : by_number_) {
    std::ranges::stable_sort(thread.stays, {}, &Stay::end);
    std::vector<Stay> kept;
    for (Stay stay : thread.stays) {
      Stay* last = kept.empty() ? nullptr : &kept.back();
      // A stack on the CPU stands for CPU time, which need not have been in one piece.
      if (last != nullptr) stay.begin = std::max(stay.begin, last->end);
      if (stay.begin == stay.end) continue;
      const bool goes_on = last != nullptr && last->place == stay.place && last->end == stay.begin;
      if (!goes_on && (last == nullptr || stay.end - last->begin > grain)) {
        kept.push_back(stay);
        continue;
      }
      if (stay.end - stay.begin > last->end - last->begin) last->place = stay.place;
      last->end = stay.end;
      last->count += stay.count - (goes_on ? 1 : 0);
    }
    left += kept.size();
    thread.stays = std::move(kept);
  }
  return left;
}

StackChart::StackChart(const Timeline& timeline, const Selection& selection, std::int64_t origin,
                       const Progress& progress) {
  const auto time_of = [&](std::int64_t ts) {
    return ts <= origin ? 0
                        : std::clamp<Time>(wrapping_difference(std::min(ts, selection.to), origin),
                                           0, kLatest);
  };
  std::size_t count = 0;
  Time grain = 0;
  for (const Part& part : timeline.parts) {
    read_sample_chunks(timeline, part, selection.from, selection.to, [&](const SampleChunk& chunk) {
      if (progress.cancelled) return;
      std::vector<std::uint32_t> places(chunk.activities.size(), kNoPlace);
      const auto add = [&](const Sample& sample) {
        const Activity& activity = sample.activity;
        const Time begin = time_of(sample.begin);
        const Time end = time_of(sample.end);
        if (!is_charted(activity) || activity.tid <= 0 || begin >= end) return;
        std::uint32_t& place = places[&activity - chunk.activities.data()];
        if (place == kNoPlace) place = place_for(sample);
        Sampled& thread = by_number_[{part.machine, activity.tid}];
        thread.pid = activity.pid;
        thread.comm = activity.comm;
        thread.stays.push_back({begin, end, place});
        ++count;
      };
      for_each_sample(
          chunk, [&](std::uint64_t ticks) { return timeline.time_of(Ticks{ticks}, part); }, add);
      if (count < kMostStays) return;
      while ((count = tidy(grain)) > kMostStays / 2 && grain < kLatest) grain = 2 * grain + 1000;
    });
  }
  tidy(grain);
  place_ids_.clear();
}

Time StackChart::settle_in(Layout& layout) {
  for (Place& place : places_) {
    place.names = {layout.add(innermost_own(place.frames).function)};
    for (const Frame& frame : place.frames) {
      // The last row of a deep stack has its innermost frame.
      if (place.names.size() == kMostRows) place.names.pop_back();
      place.names.push_back(layout.add(frame.function));
    }
  }
  Time last = 0;
  for (const auto& [number, thread] : std::exchange(by_number_, {})) {
    const auto [machine, tid] = number;
    for (const Stay& stay : thread.stays) {
      TrackId track = layout.find_thread(machine, tid, stay.end);
      if (track == kNowhere) {
        track = layout.add(TrackKey{TrackKind::thread, static_cast<std::uint32_t>(machine), tid});
        layout.name_thread(track, thread.comm);
        layout.put_in_process(track, thread.pid);
      }
      Sampled& own = by_track_[track];
      own.stays.push_back(stay);
      own.rows = std::max(own.rows, place_of(stay).names.size());
      last = std::max(last, stay.end);
    }
  }
  layout.version += by_track_.size();
  return last;
}

std::size_t StackChart::rows_of(TrackId track) const {
  const auto found = by_track_.find(track);
  return found != by_track_.end() ? found->second.rows : 0;
}

std::span<const StackChart::Stay> StackChart::stays_of(TrackId track) const {
  const auto found = by_track_.find(track);
  return found != by_track_.end() ? found->second.stays : std::span<const Stay>();
}

std::vector<Item> StackChart::draw(TrackId track, std::size_t row, Time from, Time to,
                                   Time pixel) const {
  const std::span<const Stay> stays = stays_of(track);
  std::vector<Item> items;
  auto stay = std::ranges::lower_bound(stays, from, {}, &Stay::end);
  while (stay != stays.end() && stay->begin <= to) {
    const auto next =
        std::ranges::lower_bound(stay + 1, stays.end(), stay->begin + pixel, {}, &Stay::end);
    const Place& place = place_of(stay[(next - stay) / 2]);
    Item item{stay->begin, next[-1].end, static_cast<std::uint32_t>(next - stay) + stay->count - 1};
    stay = next;
    if (row >= place.names.size()) continue;
    item.name = place.names[row];
    item.amount = place.state.empty() ? static_cast<double>(item.duration()) : 0;
    Item* last = items.empty() ? nullptr : &items.back();
    if (last != nullptr && last->name == item.name && (last->amount == 0) == (item.amount == 0) &&
        item.begin - last->end < std::max<Time>(pixel, 1)) {
      const bool is_exact = last->count == 1 && item.count == 1;
      last->absorb(LaneKind::spans, item);
      if (is_exact) last->count = 1;
    } else {
      items.push_back(item);
    }
  }
  return items;
}

}  // namespace weft::view
