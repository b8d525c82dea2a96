#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "capture/programs/annex_translator.h"
#include "capture/programs/catalog.h"
#include "capture/programs/packet.h"
#include "ring/reader.h"

namespace weft {

// Moves events from a segment's rings to a sink, going on from whatever that already holds.
class Drain {
 public:
  enum class Reach : std::uint8_t {
    full_subbuffers,
    everything,
    final,  // also losses that no event has followed
  };

  // No event can be before `earliest`, or after what `now` returns; one that says so is damaged.
  Drain(const SegmentFile& segment, Catalog& catalog, PacketSink& sink, std::uint64_t earliest,
        std::function<std::uint64_t()> now);

  // Reads up to where the writers are when it starts.
  void run(Reach reach);
  // Whether a large ring has much more unread than makes its writer ring the doorbell.
  bool is_behind() const;

  // For a reader that takes each ring at its own pace: reads one more run, or else the losses that
  // no event has followed. Returns false if there was no run.
  bool step(std::uint32_t ring);
  // Losses that belong to no ring: of threads that found none, and of whole processes.
  void write_no_ring_losses();

  // From now on, no restartable sequence that starts commits an event earlier than `time`.
  void publish_floor(std::uint64_t time) const;

 private:
  struct Lane {
    RingId id;
    ring::Reader reader;
    std::uint64_t time = 0;       // of the last packet's end; 0 before the first
    bool adrift = false;          // after damage, times are unknown until the next sub-buffer
    std::uint64_t unwritten = 0;  // events that an earlier recorder read, and its disk refused
    ring::Head head{};
  };

  Lane& lane_of(std::uint32_t ring);
  bool read_one_run(Lane& lane);
  void write_run(Lane& lane, const ring::Run& run);
  void write_loss(Lane& lane, LossReason reason, std::uint64_t count, std::uint64_t until,
                  const ring::Position& position);
  void write_last_losses(Lane& lane);
  Verdict check(Lane& lane, const ring::Run& run, std::uint64_t& time);
  void write_stray_loss(LossReason reason, std::uint64_t count, std::uint64_t until,
                        std::uint32_t process = 0);
  std::uint64_t find_oldest_time(const std::vector<Lane*>& lanes);
  bool is_possible(std::uint64_t time) const { return time >= earliest_ && time <= latest_; }
  bool is_possible_count(std::uint64_t count) const;

  const SegmentFile& segment_;
  Catalog& catalog_;
  PacketSink& sink_;
  const bool overwrites_;
  const std::uint64_t earliest_;
  std::function<std::uint64_t()> now_;
  std::uint64_t latest_ = 0;
  std::uint64_t oldest_time_ = 0;  // in a flight recorder's rings
  std::uint64_t no_ring_count_ = 0;
  std::uint64_t no_ring_since_;
  std::uint32_t absences_ = 0;
  bool noted_spoiled_ = false;
  std::map<const SegmentFile*, AnnexTranslator> translators_;
  std::map<std::uint32_t, Lane> lanes_;
  std::vector<std::uint8_t> buffer_;
  std::vector<PacketContent> packets_;
};

}  // namespace weft
