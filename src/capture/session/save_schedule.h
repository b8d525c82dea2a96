#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "capture/segment/segment_file.h"
#include "capture/totals.h"
#include "recording/manifest.h"

namespace weft {

// Decides when a flight recorder saves. A save waits a little after its trigger, to show what came
// next, and longer in a storm of triggers; requests that come meanwhile are merged into it. It
// never waits while the trigger's history is overwritten.
class SaveSchedule {
 public:
  // So many of the first saves are kept, of the latest, and of the slowest.
  static constexpr std::uint32_t kKeptOfAKind = 8;

  struct Save {
    std::uint32_t number;
    std::string trigger;
    std::uint64_t merged;
    std::optional<Ticks> triggered_after;  // if a program on this machine is among the triggers
    std::int64_t slowest_ns = 0;           // of the spans among them; 0 if none gave its duration
    bool by_person = false;

    // What an agent sends, for request_by_peer().
    std::string text_for_recorder() const;

    // `programs` is of the history that was copied for it.
    bool may_lack_trigger(const Totals& programs) const {
      return triggered_after && programs.whole_from > triggered_after;
    }
  };

  explicit SaveSchedule(const SegmentFile& segment) : segment_(segment) {}

  void request_by_signal();
  // The peer has already waited for what follows its trigger.
  void request_by_peer(std::string trigger);
  // Takes the requests that programs and the save command have left in the segment.
  void collect(const RecordingClock& clock);
  // The kernel's and the peers' buffers cannot be watched as the rings are. They were last seen to
  // hold this many nanoseconds, and a save waits for only a small part of that.
  void note_unwatched_history(std::int64_t ns);

  // How soon due() should be asked again; nothing if no save is pending.
  std::optional<std::int64_t> wait_ns() const;
  // The pending save, if it is time for it or `last` is set.
  std::optional<Save> due(bool last);
  // Tells the waiting save commands.
  void done(const Save& save, bool succeeded);

 private:
  using Sequences = std::map<std::uint32_t, std::uint64_t>;  // of sub-buffers, by ring

  void request(const std::string& trigger, std::uint64_t count, std::int64_t slowest_ns = 0);
  void request_by_person(const std::string& trigger, std::uint64_t count);
  void stop_throttling();
  bool disk_keeps_failing() const { return failures_in_a_row_ > 1; }
  Sequences sequences_of_rings() const;
  std::uint64_t sequence_of(std::uint32_t ring) const;
  bool history_is_at_risk() const;

  const SegmentFile& segment_;
  std::uint32_t program_requests_ = 0;
  std::uint32_t span_requests_ = 0;
  std::uint32_t command_requests_ = 0;
  Ticks collected_at_{};
  std::uint32_t saves_ = 0;
  std::uint32_t last_number_ = 0;
  std::uint32_t failures_in_a_row_ = 0;
  std::multiset<std::int64_t> slowest_ns_;  // of the slowest saves
  std::int64_t longest_delay_ = INT64_MAX;
  bool marked_before_save_ = false;
  std::int64_t saved_at_ = 0;
  std::optional<Save> pending_;
  std::int64_t not_before_ = 0;
  std::int64_t deadline_ = 0;
  Sequences sequences_at_trigger_;
  Sequences sequences_when_collected_;
};

}  // namespace weft
