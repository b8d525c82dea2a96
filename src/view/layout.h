#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "event/event.h"
#include "view/item.h"

namespace weft::view {

// In the order in which like siblings are shown.
enum class TrackKind : std::uint8_t { cpu, counter, async, process, thread, machine };

// What makes a track the same one in every reading of the trace.
struct TrackKey {
  TrackKind kind = TrackKind::machine;
  std::uint32_t machine = 0;
  std::int32_t number = 0;  // of a CPU, a process or a thread; else a trace's index
  std::uint64_t scope = 0;  // Thread::process, where the number alone could mislead
  NameId name = kNowhere;
  std::uint32_t generation = 0;  // how many threads had the number before

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const TrackKey&) const = default;
};

// What nearly every event needs of it is in its first cache line.
struct alignas(64) Track {
  static constexpr std::size_t kNearLanes = 12;

  std::array<LaneId, kNearLanes> near_lanes{};  // copies from `lanes`, at near_place()
  std::uint64_t own_events = 0;                 // the program events that concern no other track
  std::uint64_t last_writer = UINT64_MAX;       // among `writers`

  std::array<std::vector<LaneId>, kLaneKinds> lanes;  // by kind and row; a row may be kNowhere
  TrackKey key;
  TrackId process = kNowhere;

  // Of a thread.
  std::string comm;
  std::vector<std::uint64_t> writers;  // see writer_of()
  Time since = 0;                      // when it was first met

  // Of a counter: its finite values.
  double least = HUGE_VAL;
  double most = -HUGE_VAL;

  // kNearLanes or more for the others.
  static std::size_t near_place(LaneKind kind, std::size_t row) {
    if (kind == LaneKind::spans) return 6 + row;
    if (kind == LaneKind::irq && row < 2) return 4 + row;
    return row != 0                    ? kNearLanes
           : kind == LaneKind::running ? 0
           : kind == LaneKind::state   ? 1
           : kind == LaneKind::counter ? 2
           : kind == LaneKind::marks   ? 3
                                       : kNearLanes;
  }
  [[gnu::always_inline]] LaneId lane(LaneKind kind, std::size_t row = 0) const {
    if (const std::size_t place = near_place(kind, row); place < kNearLanes)
      return near_lanes[place];
    const std::vector<LaneId>& rows = lanes[static_cast<std::size_t>(kind)];
    return row < rows.size() ? rows[row] : kNowhere;
  }
  std::size_t rows(LaneKind kind) const { return lanes[static_cast<std::size_t>(kind)].size(); }
};

// Tells threads apart without a ThreadDirectory: a trace's index and an Event::tid.
inline std::uint64_t writer_of(std::uint32_t part, std::int32_t tid) {
  return std::uint64_t{part} << 32 | static_cast<std::uint32_t>(tid);
}

struct Lane {
  TrackId track = kNowhere;
  LaneKind kind = LaneKind::marks;
  std::uint32_t row = 0;
  const Stream* stream = nullptr;  // of losses: each stream's have a row on its CPU's track
};

// The tracks, lanes and names that the trace has shown so far. Their ids never change.
class Layout {
 public:
  explicit Layout(std::size_t machines);

  // These give kNowhere for what has not been added.
  TrackId find(const TrackKey& key) const;
  NameId find(std::string_view name) const;
  // The thread that had this number then, or else the first to have it.
  TrackId find_thread(std::size_t machine, std::int32_t tid, Time time) const;

  TrackId add(const TrackKey& key);
  NameId add(std::string_view name);
  LaneId add(const Lane& lane);

  void name_thread(TrackId thread, std::string_view comm);
  void put_in_process(TrackId track, std::int32_t pid);

  std::vector<Track> tracks{1};
  std::vector<Lane> lanes{1};
  std::vector<std::string> names{1};
  std::uint64_t version = 0;  // grows whenever the list of tracks would look different

 private:
  std::map<TrackKey, TrackId> track_ids_;
  std::map<std::string, NameId, std::less<>> name_ids_;
};

}  // namespace weft::view
