#pragma once

#include <deque>
#include <map>
#include <vector>

#include "base/flat_map.h"
#include "output/perfetto/packets.h"
#include "timeline/threads.h"

namespace weft::perfetto {

// Its slices must nest: an end closes the innermost.
struct Track {
  std::uint64_t uuid = 0;
  std::uint64_t last_time = 0;
  std::uint32_t open_slices = 0;
  std::uint64_t owner = 0;              // of a thread's track: whose nesting the open slices follow
  std::vector<Track*>* pool = nullptr;  // of a lane: where it waits while it is free
};

// Interned; 0 for none.
struct SliceName {
  std::uint32_t name = 0;
  std::uint32_t category = 0;
};

// The tracks of one machine. Each is described when it is first needed.
class Tracks {
 public:
  explicit Tracks(Sequence& sequence) : sequence_(sequence) {}

  // Takes the processes and names that a trace of this machine lists.
  void learn_from(const Part& part);

  // Its category is what stands before a colon.
  SliceName name_of(std::string_view text);
  SliceName plain_name(std::string_view text) {
    return {sequence_.intern(InternedData::event_names, text)};
  }

  Track& make(std::string_view name, const Track* parent = nullptr, bool is_counter = false);
  Track& of_thread(const Thread& thread, std::int64_t ts) { return *place_of(thread, ts).track; }
  // One for each process and name.
  Track& of_counter(const Thread& thread, const Event& event, SliceName name);
  // A track of the thread's process with no open slice. Those of one name are drawn together.
  Track& take_lane(const Thread& thread, const Event& event, SliceName name);

  // Tells the importer, which has only thread ids from the kernel, whose thread this is. Returns
  // false if its process is not known.
  bool introduce(const Thread& thread, std::int64_t ts);

  // `fill` adds to the TrackEvent.
  template <class Fill>
  void write(Track& track, TrackEvent::Type type, SliceName name, std::int64_t ts, Fill fill) {
    // The importer sorts by time, which in a damaged trace could put an end before its begin.
    track.last_time = std::max(track.last_time, sequence_.file().time_of(ts));
    sequence_.write(TracePacket::track_event, track.last_time, [&](Message& event) {
      event.add_integer(TrackEvent::type, type);
      event.add_integer(TrackEvent::track_uuid, track.uuid);
      if (name.name != 0) event.add_integer(TrackEvent::name_iid, name.name);
      if (name.category != 0) event.add_integer(TrackEvent::category_iids, name.category);
      fill(event);
    });
    if (type == TrackEvent::Type::slice_begin) ++track.open_slices;
    if (type == TrackEvent::Type::slice_end && --track.open_slices == 0 && track.pool != nullptr)
      track.pool->push_back(&track);
  }
  void write(Track& track, TrackEvent::Type type, SliceName name, std::int64_t ts) {
    write(track, type, name, ts, [](Message&) {});
  }

 private:
  struct Named {
    Track track;
    std::string name;
  };
  struct Place {
    Track* track;
    Track* process;  // null if the trace does not say who wrote its events
    std::uint64_t key_of(SliceName name) const {
      return (process != nullptr ? process->uuid << 32 : 0) | name.name;
    }
  };

  Place& place_of(const Thread& thread, std::int64_t ts) {
    return places_.get(&thread, [&] { return make_place(thread, ts); });
  }
  Place make_place(const Thread& thread, std::int64_t ts);
  std::int32_t stand_in_for(std::int32_t inner_id, const Thread& thread);
  std::int32_t process_of(const Thread& thread) const;
  bool rename(Named& named, const std::string& name);
  Track& describe_process(std::int32_t pid, std::int32_t tid, const Thread& member,
                          std::uint64_t time);
  Track& describe_thread(std::int32_t pid, std::int32_t tid, const Thread& thread,
                         std::uint64_t time);

  Sequence& sequence_;
  std::map<std::int32_t, std::int32_t> listed_pids_;  // by thread
  std::map<std::int32_t, std::string> listed_names_;
  std::map<std::int32_t, Named> processes_;
  std::map<std::pair<std::int32_t, std::int32_t>, Named> threads_;
  std::map<std::uint64_t, std::int32_t> namespaces_;  // numbered from 1
  Track* anonymous_ = nullptr;
  std::deque<Track> others_;
  FlatMap<Place> places_;
  FlatMap<Track*> counters_;
  FlatMap<std::vector<Track*>> free_lanes_;
};

}  // namespace weft::perfetto
