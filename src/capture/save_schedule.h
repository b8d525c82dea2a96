#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "capture/segment_file.h"
#include "capture/totals.h"

namespace weft {

// Decides when a flight recorder saves. A save waits a little after its trigger, to show what came
// next; requests that come meanwhile are merged into it.
class SaveSchedule {
 public:
  // The first half and the latest half of this many saves are kept.
  static constexpr std::uint32_t kMostSaves = 16;

  struct Save {
    std::uint32_t number;
    std::string trigger;
    std::uint64_t merged;
    std::optional<Ticks> triggered_after;  // if a program on this machine is among the triggers

    // `programs` is of the history that was copied for it.
    bool may_lack_trigger(const Totals& programs) const {
      return triggered_after && programs.whole_from > triggered_after;
    }
  };

  explicit SaveSchedule(const SegmentFile& segment) : segment_(segment) {}

  void request_by_signal();
  // The peer has already waited for what follows its trigger.
  void request_by_peer(const std::string& trigger);
  // Takes the requests that programs and the save command have left in the segment.
  void collect(Ticks now);

  // How soon due() should be asked again; nothing if no save is pending.
  std::optional<std::int64_t> wait_ns() const;
  // The pending save, if it is time for it or `last` is set.
  std::optional<Save> due(bool last);
  // Tells the waiting save commands.
  void done(const Save& save, bool succeeded);

 private:
  void request(const std::string& trigger, std::uint64_t count, bool by_person);
  std::uint64_t sequence_of(std::uint32_t ring) const;
  bool history_is_at_risk() const;

  const SegmentFile& segment_;
  std::uint32_t program_requests_ = 0;
  std::uint32_t span_requests_ = 0;
  std::uint32_t command_requests_ = 0;
  Ticks collected_at_{};
  std::uint32_t saves_ = 0;
  bool last_failed_ = false;
  std::int64_t saved_at_ = 0;
  std::optional<Save> pending_;
  std::int64_t not_before_ = 0;
  std::int64_t deadline_ = 0;
  std::map<std::uint32_t, std::uint64_t> sequences_at_trigger_;  // by ring
};

}  // namespace weft
