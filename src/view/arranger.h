#pragma once

#include "model/model.h"
#include "view/lanes.h"
#include "view/span_table.h"

namespace weft::view {

// Puts the model's spans and stints on lanes. An event that is not an edge of a span on its own
// thread's track, or a counter's value, becomes a mark.
//
// From the same open items and checkpoint, the same events always give the same items. So any
// segment can be read again, exactly as it was summarised.
class Arranger final : SpanListener {
 public:
  // Of spans. One row more shows when any span with an id is open that has found no other.
  static constexpr std::uint32_t kMostRows = 64;

  // In the first reading `growing` is `layout`, and `table` gets the spans. Later both are null,
  // and the open items must be in `lanes` already.
  Arranger(const Timeline& timeline, ThreadDirectory& directory, const Layout& layout,
           Layout* growing, SpanTable* table, Lanes& lanes, const Model::Checkpoint& from);

  // These take events in order. add_loss() returns the lane of the loss.
  void add(const Event& event, const Thread& author, Time now, bool wanted);
  LaneId add_loss(const Event& event, Time now, Time until);

  // For an event of this author that is soon to come; the track must be asked for earlier.
  void prefetch_track(const Thread& author) const { __builtin_prefetch(&likely_track(author)); }
  void prefetch_lanes(const Thread& author) const {
    const Track& track = likely_track(author);
    for (const std::uint32_t row : {0, 1}) lanes_.prefetch(track.lane(LaneKind::spans, row));
    lanes_.prefetch(track.lane(LaneKind::marks));
  }

  Model::Checkpoint checkpoint() { return model_.checkpoint(); }
  // After the last event of the first reading. Returns when each machine had its last event.
  std::vector<Time> finish(Time end);
  const SpanTracker& spans() const { return model_.spans; }

 private:
  struct StreamState {
    const Part* part;
    Scheduler* scheduler;  // null for program events
    Time last = 0;
    std::int32_t cpu = kNoCpu;  // the last that was asked for, and its track
    TrackId cpu_track = kNowhere;
    // Its last event, if that was a loss that does not say how long it lasts.
    LaneId blind_lane = kNowhere;
    NameId blind_reason = kNowhere;
  };
  struct TypeRule {
    std::uint32_t number;  // dense
    NameId name;
    bool has_id;                     // of a span
    const Field* value;              // of a counter
    const Scheduler::Rule* meaning;  // of a kernel event
  };
  // It holds until the model has another thread, since only that can take over a number.
  struct KnownAuthor {
    TrackId track = kNowhere;
    std::uint32_t part = 0;
    std::size_t thread_count = SIZE_MAX;
    const TypeRule* shared_rule = nullptr;  // the last that needed a shared track, and that track
    TrackId shared = kNowhere;
  };
  // One event, and what is known of it. A loss has only its stream and `open`.
  struct Step {
    StreamState* stream = nullptr;
    const Thread* author = nullptr;
    const TypeRule* rule = nullptr;
    Open open;
    TrackId thread = kNowhere;
    bool is_placed = false;  // so it needs no mark
  };

  const Track& likely_track(const Thread& author) const {
    return layout_.tracks[author.index < authors_.size() ? authors_[author.index].track : kNowhere];
  }
  TrackId track_of_author(const Stream& stream);
  void count_rowless(LaneId lane, int change);
  TrackId track_for(TrackKey key);
  NameId name_for(std::string_view name);
  [[gnu::always_inline]] LaneId lane_for(TrackId track, LaneKind kind, std::uint32_t row = 0) {
    const LaneId lane = layout_.tracks[track].lane(kind, row);
    return lane != kNowhere || growing_ == nullptr ? lane : growing_->add(Lane{track, kind, row});
  }
  StreamState& state_of(const Stream& stream);
  TrackId cpu_track(std::int32_t cpu);
  TrackId track_of(ThreadId thread);
  TrackId find_track(ThreadId thread);
  void describe(TrackId track, ThreadId thread);
  TrackId shared_track(TrackKind kind);
  LaneId loss_lane(const Stream& stream);
  void mark(TrackId track);
  void draw_stall(const Stall& stall, std::int64_t end);
  void end_blindness(StreamState& stream, Time end);

  void add_program_event(const Event& event);
  void begin(Span& span, const Event& event) override;
  void end(const Span& span, const Event& event) override;
  void set_counter(const Event& event);

  void add_kernel_event(const Event& event);
  void draw_stints(TrackId cpu);
  void replace(TrackId track, LaneKind kind, std::uint32_t row, NameId name);

  const Timeline& timeline_;
  const Layout& layout_;
  Layout* const growing_;
  SpanTable* const table_;
  Lanes& lanes_;
  Model model_;
  Step step_;
  FlatMap<StreamState> streams_;
  FlatMap<TypeRule> rules_;
  std::vector<TrackId> threads_;           // by ThreadId
  std::vector<KnownAuthor> authors_;       // by Thread::index
  std::map<LaneId, std::size_t> rowless_;  // how many spans each extra row stands for
  FlatMap<TrackId> cpus_;                  // by machine and number
  FlatMap<TrackId> shared_;                // by Thread::index and TypeRule::number
  FlatMap<NameId> irq_names_;
  FlatMap<LaneId> loss_lanes_;
  std::string scratch_;
};

}  // namespace weft::view
