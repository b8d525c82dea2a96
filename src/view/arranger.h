#pragma once

#include <map>
#include <memory>

#include "base/flat_map.h"
#include "timeline/kernel_actions.h"
#include "timeline/threads.h"
#include "view/lanes.h"

namespace weft::view {

// What an Arranger knows at the start of a segment, beside the open items.
struct Carry {
  // Until when the gaps last in which these may be missing.
  struct Gaps {
    Time scoped = -1;     // any thread's scoped spans
    Time one_async = -1;  // one begin or end with an id
    Time two_async = -1;  // two or more
  };

  std::map<std::uint32_t, Gaps> gaps;         // by trace
  std::map<std::uint64_t, Time> own_gaps;     // of one thread's scoped spans; see writer_of()
  std::map<TrackId, std::uint64_t> too_deep;  // open spans that have no row, by thread
};

// Puts each event on lanes: spans by SpanPairer's rules, and what the scheduler says of CPUs and
// threads. An event that is not an edge of a span or a counter's value becomes a mark.
//
// From the same open items and Carry, the same events always give the same items. So any segment
// can be read again, exactly as it was summarised.
class Arranger {
 public:
  static constexpr std::size_t kMostRows = 64;

  // `growing` is `catalog` in the first reading, and null in later ones. The open items must be in
  // `lanes` already.
  Arranger(const Timeline& timeline, const Catalog& catalog, Catalog* growing, Lanes& lanes,
           Time begin, Carry carried);

  // These take events in order.
  void add(const Event& event, const Thread& author, Time now, bool wanted);
  void add_loss(const Event& event, Time now, Time until);

  // After the last event of the first reading.
  void finish(Time end);

  // When each machine had its last event.
  std::vector<Time> last_times();

  Carry carry;

 private:
  struct StreamState {
    std::uint32_t part;
    std::uint32_t machine;
    KernelDecoder* decoder;  // null for program events
    TrackId cpu = kNowhere;
    Time last;
    // Its last event, if that was a loss that does not say how long it lasts.
    LaneId blind_lane = kNowhere;
    NameId blind_reason = kNowhere;
  };
  struct TypeRule {
    std::uint32_t number;  // dense
    NameId name;
    const Field* id;     // of an async span
    const Field* value;  // of a counter
    // LTTng tells a thread's process in events of its own.
    const Field* member;
    const Field* process;
  };
  struct ThreadState {
    TrackId track;
    std::size_t depth = 0;
    std::uint64_t writer = UINT64_MAX;  // of its last event
  };
  // One event, and what is known of it.
  struct Step {
    const Event& event;
    const Thread& author;
    StreamState& stream;
    const TypeRule& rule;
    Open open;
  };

  TrackId track_for(const TrackKey& key);
  NameId name_for(std::string_view name);
  LaneId lane_for(TrackId track, LaneKind kind, std::uint32_t row = 0) {
    const LaneId lane = catalog_.tracks[track].lane(kind, row);
    return lane != kNowhere || growing_ == nullptr ? lane : growing_->add(Lane{track, kind, row});
  }
  StreamState& state_of(const Stream& stream);
  TypeRule make_rule(const EventType& type);
  TrackId cpu_of(const Stream& stream, StreamState& state);
  TrackId thread_for(const StreamState& stream, std::int32_t tid, std::string_view comm);
  ThreadState& author_of(const Step& step);
  TrackId shared_track(const Step& step, TrackKind kind);
  LaneId loss_lane(const Stream& stream, StreamState& state);
  void mark(const Step& step, TrackId track);
  void end_blindness(StreamState& stream, Time end);

  void add_program_event(const Step& step);
  void count_own_event(const Step& step, ThreadState& thread);
  bool begins_in_gap(const Step& step) const;
  bool begin_scoped(const Step& step, ThreadState& thread);
  bool end_scoped(const Step& step, ThreadState& thread);
  bool pair_by_id(const Step& step);
  bool set_counter(const Step& step);
  void cut_spans(const Event& loss, const StreamState& stream, Time now, Time until);

  void add_kernel_event(const Step& step);
  void set_state(const Step& step, TrackId thread, NameId state);
  void switch_task(const Step& step, const KernelAction& action, TrackId cpu);
  void wake(const Step& step, const KernelAction& action, TrackId cpu);
  void enter_irq(const Step& step, const KernelAction& action, TrackId cpu);
  TrackId thread_on(const Step& step, TrackId cpu);
  void cut_schedule(const StreamState& stream, Time since);

  const Timeline& timeline_;
  const Catalog& catalog_;
  Catalog* const growing_;
  Lanes& lanes_;
  const Time begin_;
  std::map<std::uint32_t, std::unique_ptr<KernelDecoder>> decoders_;
  FlatMap<StreamState> streams_;
  FlatMap<TypeRule> rules_;
  FlatMap<ThreadState> threads_;   // by track
  FlatMap<ThreadState*> authors_;  // by trace and Thread::index
  FlatMap<TrackId> tids_;          // by machine and tid
  FlatMap<TrackId> shared_;        // by Thread::index and TypeRule::number
  FlatMap<NameId> irq_names_;
  FlatMap<LaneId> loss_lanes_;
  std::string scratch_;
};

}  // namespace weft::view
