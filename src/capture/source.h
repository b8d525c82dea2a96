#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "capture/live_feed.h"
#include "capture/options.h"
#include "capture/peers/peer.h"
#include "capture/totals.h"
#include "event/problems.h"
#include "recording/peers.h"

// Where events come from: programs, the kernel, the watcher and peers. The recorder, the agent, a
// live session and `recover` loop over the table of sources, and know none by name.
namespace weft {

class SegmentFile;
class Subjects;
struct Timeline;

// One copy of a flight recorder's history. An agent's has no directory: it goes to the sink.
struct Snapshot {
  std::string directory;
  Manifest manifest;
  Totals totals;  // of this machine's sources, so far
};

// What came of one peer in a recording.
struct PeerSummary {
  PeerRecord record;
  Totals totals;  // its times are on the peer's clock, and so are left out
  std::vector<std::string> remarks;
};

// What the sources have delivered, and what the user should know about it.
struct Outcome {
  Totals totals;  // of this machine's sources, so far
  std::vector<PeerSummary> peers;
  std::vector<std::string> remarks;
  bool lost_uncounted = false;  // events are missing that `totals` knows nothing of
  bool failed = false;          // events are missing because weft could not write them

  void add(const std::vector<std::string>& more) {
    remarks.insert(remarks.end(), more.begin(), more.end());
  }
};

// A source while a session uses it. Making it sets everything up, with tracing off; destroying it
// puts the machine back as it was. Each step is taken for every source before the next:
//
//   start, { service | begin_snapshot, snapshot }..., last_look, ask_to_stop, stop, finish
//
// A recovered source is stopped already.
class ActiveSource {
 public:
  virtual ~ActiveSource() = default;

  virtual void start() {}
  // With `flush`, takes all that there is; without, only what cannot wait.
  virtual void service(bool /*flush*/) {}
  // Why it delivers no more, such as a full disk. Cheap.
  virtual std::optional<std::string> failure() const { return std::nullopt; }
  // Whether it has more to deliver that is out of this machine's hands.
  virtual bool is_pending() const { return false; }

  // Puts what it knows of the clock in place of weft's estimates.
  virtual void calibrate(RecordingClock& /*clock*/) const {}
  // The manifest's clock is better known.
  virtual void clock_changed() {}

  // Whether its events are those that trigger saves, so that a save should reach back to them.
  virtual bool holds_triggers() const { return false; }
  // Whether its history is sure to reach as far back as those events.
  virtual bool outlasts_triggers() const { return holds_triggers(); }
  // Why it wants the flight recorder to save.
  virtual std::vector<std::string> take_triggers() { return {}; }
  // Must be followed by snapshot() or abandon_snapshot().
  virtual void begin_snapshot(const Snapshot& /*snapshot*/) {}
  virtual void snapshot(Snapshot& /*snapshot*/) {}
  virtual void abandon_snapshot() {}

  // The recording is ending, and a flight recorder may still save once.
  virtual void last_look() {}
  // Returns for how many nanoseconds the others should go on while it is pending.
  virtual std::int64_t ask_to_stop() { return 0; }
  virtual void stop() {}
  virtual void finish(Outcome& /*outcome*/) {}
};

// What a session lends its sources. It outlives them, as does the place that their events go.
struct Stage {
  const RecordOptions& options;
  Subjects& subjects;
  PeerMaker make_peer;
  std::function<Pause(bool for_save)> pause;
};

// The four places that events can go. A recording that is being written:
struct ToDisk {
  std::string directory;
  std::string output;  // its path in the end, which differs for a plain trace.dat
};
// The recorder that an agent serves:
struct ToRecorder {
  PeerSink& sink;
  bool is_live;
};
// A live reader. A source adds parts to the timeline, and a feed for each in the same order:
struct ToReader {
  Timeline& timeline;
  const LiveClock& clock;
  Problems& problems;
  std::vector<LiveFeed*> feeds;
  bool has_gone = false;                             // so what it missed was not wanted
  bool gains_types = false;                          // as it runs
  std::map<std::size_t, std::string> architectures;  // of other machines, as uname gives them
  std::string sample_chunks;                         // for the reader to take
};
// A killed recorder's recording:
struct ToRecovery : ToDisk {
  const Manifest& manifest;
  const SegmentFile* segment;
  std::optional<std::string> why_no_segment;
};

// A way to open a source is null if it does not serve that kind of session.
struct SourceKind {
  bool (*is_wanted)(const RecordOptions&);
  std::unique_ptr<ActiveSource> (*record)(const Stage&, const ToDisk&);
  std::unique_ptr<ActiveSource> (*send)(const Stage&, const ToRecorder&);
  std::unique_ptr<ActiveSource> (*show)(const Stage&, ToReader&);
  // The options are no longer known, so the source must see for itself what it has left.
  std::unique_ptr<ActiveSource> (*recover)(const ToRecovery&);
};

// For a SourceKind: calls the constructor of `Made`.
template <class Made, class... Arguments>
std::unique_ptr<ActiveSource> make_source(Arguments&... arguments) {
  return std::make_unique<Made>(arguments...);
}

std::span<const SourceKind* const> source_kinds();

// The sources of one session, in the table's order.
class Sources {
 public:
  Sources() = default;
  Sources(const Sources&) = delete;
  ~Sources() {
    while (!active_.empty()) active_.pop_back();
  }

  template <class Open, class Place>
  void open(Open SourceKind::*way, const Stage& stage, Place& place) {
    for (const SourceKind* kind : source_kinds()) {
      if (kind->*way != nullptr && kind->is_wanted(stage.options))
        active_.push_back((kind->*way)(stage, place));
    }
  }
  void recover(const ToRecovery& recovery);

  auto begin() const { return active_.begin(); }
  auto end() const { return active_.end(); }

  void calibrate(RecordingClock& clock) const;
  std::optional<std::string> failure() const;
  bool any_is_pending() const;
  bool all_outlast_triggers() const;

 private:
  std::vector<std::unique_ptr<ActiveSource>> active_;
};

}  // namespace weft
