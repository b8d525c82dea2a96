#pragma once

#include <array>
#include <cstdint>

#include "capture/totals.h"
#include "ring/reader.h"

namespace weft {

using Uuid = std::array<std::uint8_t, 16>;

// The header and context of a CTF packet, as tsdl.cpp declares them.
struct [[gnu::packed]] PacketHeader {
  static constexpr std::uint32_t kMagic = 0xc1fc1fc1;

  std::uint32_t magic = kMagic;
  Uuid uuid{};
  std::uint32_t stream_id = 0;
  std::uint64_t stream_instance_id = 0;
  LossReason loss_reason = LossReason::unknown;
  std::uint32_t event_count = 0;
  std::uint64_t ring_sequence = 0;
  std::uint32_t ring_offset = 0;
  std::uint64_t ring_events = 0;
  std::uint64_t ring_lost = 0;

  std::uint64_t timestamp_begin = 0;
  std::uint64_t timestamp_end = 0;
  std::uint64_t content_size = 0;  // in bits
  std::uint64_t packet_size = 0;   // in bits
  std::uint64_t packet_seq_num = 0;
  std::uint64_t events_discarded = 0;
  std::int32_t cpu_id = kNoCpu;

  ring::Position ring_position() const {
    return {ring_sequence, ring_offset, ring_events, ring_lost};
  }
};

// A run of checked events, or one loss.
struct PacketContent {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  const std::uint8_t* data = nullptr;
  std::uint32_t size = 0;
  std::uint32_t events = 0;
  std::uint64_t lost = 0;
  LossReason reason = LossReason::unknown;
  ring::Position read_up_to;

  Totals totals() const {
    Totals totals{.events = events, .lowest = Ticks{begin}};
    totals.lost_to(reason) = lost;
    if (lost != 0 && reason == LossReason::overwritten) totals.whole_from = Ticks{end};
    return totals;
  }
};

}  // namespace weft
