#pragma once

#include <array>
#include <cstdint>

#include "capture/totals.h"
#include "ring/reader.h"

namespace weft {

class Catalog;

using Uuid = std::array<std::uint8_t, 16>;

// The header and context of a CTF packet, as tsdl.cpp declares them. They are LTTng's.
struct [[gnu::packed]] PacketHeader {
  static constexpr std::uint32_t kMagic = 0xc1fc1fc1;

  std::uint32_t magic = kMagic;
  Uuid uuid{};
  std::uint32_t stream_id = 0;
  std::uint64_t stream_instance_id = 0;

  std::uint64_t timestamp_begin = 0;
  std::uint64_t timestamp_end = 0;
  std::uint64_t content_size = 0;  // in bits
  std::uint64_t packet_size = 0;   // in bits
  std::uint64_t packet_seq_num = 0;
  std::uint64_t events_discarded = 0;
  std::int32_t cpu_id = kNoCpu;
};

// The last bytes of a packet's padding. babeltrace2 would warn about them in the header.
struct PacketNote {
  std::uint64_t ring_sequence = 0;
  std::uint64_t ring_events = 0;
  std::uint64_t ring_lost = 0;
  std::uint32_t ring_offset = 0;
  std::uint32_t event_count = 0;
  std::uint32_t loss_reason = 0;
  std::uint32_t loss_suspect = 0;
  std::uint64_t end_time = 0;

  ring::Position ring_position() const {
    return {ring_sequence, ring_offset, ring_events, ring_lost};
  }
};
static_assert(sizeof(PacketHeader) == 84 && sizeof(PacketNote) == 48, "docs/internals/format.md");

// A run of checked events, or one loss. With neither events nor a count, the loss is of unknown
// size.
struct PacketContent {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  const std::uint8_t* data = nullptr;
  std::uint32_t size = 0;
  std::uint32_t events = 0;
  std::uint64_t lost = 0;
  LossReason reason = LossReason::unknown;
  std::uint32_t suspect = 0;  // see event/suspect.h
  ring::Position read_up_to;

  Totals totals() const {
    Totals totals{.events = events, .lowest = Ticks{begin}};
    totals.lost_to(reason) = lost;
    if (lost != 0 && reason == LossReason::overwritten) totals.whole_from = Ticks{end};
    return totals;
  }
};

// Which ring a packet came from.
struct RingId {
  std::uint32_t ring;
  int cpu;
};
inline constexpr RingId kNoRing{0xffff, kNoCpu};

// Where a Drain puts what it reads.
class PacketSink {
 public:
  virtual ~PacketSink() = default;

  // Called before packets that may need more of the catalog than earlier ones.
  virtual void describe(const Catalog& catalog) = 0;
  // The packet's data lasts only for the call.
  virtual void append(RingId ring, const PacketContent& packet) = 0;
  // The ring's last packet, if it has one from an earlier Drain.
  virtual std::optional<PacketNote> last_note(RingId) const { return std::nullopt; }
  // True if it has counted the packets of a ring that it has no last_note of.
  virtual bool has_removed_packets() const { return false; }
};

}  // namespace weft
