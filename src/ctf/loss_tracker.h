#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ctf/packet.h"

namespace weft::ctf {

// Works out what a stream lost from the counters of consecutive packets.
class LossTracker {
 public:
  // Times are clock values.
  struct Found {
    std::uint64_t from = 0;
    std::uint64_t until = 0;
    std::optional<std::uint64_t> count;
    LossReason reason = LossReason::unknown;
    std::uint64_t packets = 0;
    bool has_times = true;
    std::uint32_t suspect = 0;
  };

  explicit LossTracker(bool from_recorder) : from_recorder_(from_recorder) {}

  // The losses to report before this packet's events.
  std::vector<Found> enter(const PacketHead& head);
  // After a seek: `head` is taken as read, with all that was lost before it.
  void start_after(const PacketHead& head);

  // Damage was reported, which accounts for the packets that are missing next.
  void note_damage() { after_damage_ = true; }

 private:
  std::optional<Found> missing_packets(const PacketHead& head) const;
  std::optional<Found> discarded_events(const PacketHead& head) const;

  bool from_recorder_;
  bool started_ = false;
  bool after_damage_ = false;
  std::optional<std::uint64_t> end_time_;
  std::optional<std::uint64_t> sequence_;
  std::uint64_t discarded_ = 0;
};

}  // namespace weft::ctf
