#include "view/layout.h"

namespace weft::view {

Layout::Layout(std::size_t machines) {
  for (const char* state : {"running", "runnable", "sleeping", "blocked"}) add(state);
  for (std::uint32_t machine = 0; machine < machines; ++machine) add(TrackKey{.machine = machine});
}

TrackId Layout::find(const TrackKey& key) const {
  const auto found = track_ids_.find(key);
  return found != track_ids_.end() ? found->second : kNowhere;
}

NameId Layout::find(std::string_view name) const {
  const auto found = name_ids_.find(name);
  return found != name_ids_.end() ? found->second : kNowhere;
}

TrackId Layout::find_thread(std::size_t machine, std::int32_t tid, Time time) const {
  const TrackKey first{TrackKind::thread, static_cast<std::uint32_t>(machine), tid};
  TrackId found = kNowhere;
  for (auto place = track_ids_.lower_bound(first); place != track_ids_.end(); ++place) {
    const auto& [key, id] = *place;
    if (key.kind != first.kind || key.machine != first.machine || key.number != tid) break;
    if (found == kNowhere || tracks[id].since <= time) found = id;
  }
  return found;
}

TrackId Layout::add(const TrackKey& key) {
  const auto [place, is_new] = track_ids_.try_emplace(key, tracks.size());
  if (is_new) tracks.push_back({.key = key});
  return place->second;
}

NameId Layout::add(std::string_view name) {
  const auto [place, is_new] = name_ids_.try_emplace(std::string(name), names.size());
  if (is_new) names.emplace_back(name);
  return place->second;
}

[[gnu::noinline]] LaneId Layout::add(const Lane& lane) {
  std::vector<LaneId>& rows = tracks[lane.track].lanes[static_cast<std::size_t>(lane.kind)];
  rows.resize(std::max<std::size_t>(rows.size(), lane.row + 1));
  rows[lane.row] = lanes.size();
  if (const std::size_t place = Track::near_place(lane.kind, lane.row); place < Track::kNearLanes)
    tracks[lane.track].near_lanes[place] = lanes.size();
  lanes.push_back(lane);
  ++version;
  return rows[lane.row];
}

void Layout::name_thread(TrackId thread, std::string_view comm) {
  if (comm.empty() || tracks[thread].comm == comm) return;
  tracks[thread].comm = comm;
  ++version;
}

void Layout::put_in_process(TrackId track, std::int32_t pid) {
  if (pid <= 0) return;
  const TrackId process = add(TrackKey{TrackKind::process, tracks[track].key.machine, pid});
  if (tracks[track].process == process) return;
  tracks[track].process = process;
  ++version;
}

}  // namespace weft::view
