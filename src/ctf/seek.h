#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ctf/stream_reader.h"
#include "ctf/time_scale.h"

namespace weft::ctf {

// The last packet of a file that begins before the clock value `time`, or else its first. `path` is
// the file's, by which its index is found.
std::optional<PacketHead> find_packet_before(const PacketFile& packets, std::uint64_t time,
                                             const std::string& path);

struct Landing {
  std::size_t file = 0;
  PacketHead head;
};

// A packet from which a stream has every event from `ts` on, and every loss that reaches that far.
// Unset if that is the stream's start.
std::optional<Landing> land_before(const TracePlan& plan, const StreamFiles& stream,
                                   const TimeScale& scale, std::int64_t ts);

}  // namespace weft::ctf
