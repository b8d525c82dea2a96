#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/units.h"
#include "event/trace.h"
#include "recording/manifest.h"
#include "recording/threads.h"

namespace weft {

// A source that has been silent for this long stops holding the merge.
inline constexpr std::int64_t kLongestSilence = kSecond;
inline constexpr std::size_t kThreadHistory = 16 << 10;

// Nanoseconds since a live session's start, on the clock of its events.
struct LiveClock {
  RecordingClock clock;
  Ticks origin{};

  std::int64_t at(std::uint64_t ticks) const { return clock.scale.since(origin, Ticks{ticks}); }
  std::uint64_t ticks() const;
  std::int64_t now() const { return at(ticks()); }
  TimeOptions time_options() const;
};

// One ring or kernel buffer. read() returns false when it has nothing yet, and may be called again.
class LiveSource : public Source {
 public:
  void seek(std::int64_t /*ts*/) final {}
  std::uint64_t bytes_total() const final { return 0; }
  std::uint64_t bytes_done() const final { return 0; }

  Stream stream;
  std::uint32_t rank = 0;  // its place among its feed's sources, which breaks ties

 protected:
  void give_loss(Batch& batch, std::int64_t from, std::int64_t until, LossReason reason,
                 std::optional<std::uint64_t> count) const;
};

// The live side of one trace: the programs' rings, or the kernel's buffers. It never blocks.
class LiveFeed {
 public:
  virtual ~LiveFeed() = default;

  // What is new since the last call.
  virtual std::vector<LiveSource*> take_sources() = 0;
  // Covers the authors of all events before the last watermark.
  virtual std::vector<ThreadRecord> take_threads() = 0;
  // Of the living threads, and about the last kThreadHistory records.
  virtual std::vector<ThreadRecord> recent_threads() = 0;

  // A time before which its sources already have every event. It never falls.
  virtual std::int64_t watermark() = 0;
  // Events wait for the watermark to move. Returns when to ask for it again.
  virtual std::int64_t hurry() = 0;
  // Before each wait of a reader that shows events at once, and has no other feed to wait for.
  // Returns when to look for new ones, unless the doorbell rings first.
  virtual std::int64_t await_events() { return INT64_MAX; }

  // Adds what to wait for besides the time; after the wait, gets those same entries back.
  virtual void add_descriptors(std::vector<pollfd>& /*all*/) {}
  virtual void woken(const pollfd* /*entries*/) {}

  // Whether threads came and went faster than it could follow.
  virtual bool missed_names() const { return false; }
};

}  // namespace weft
