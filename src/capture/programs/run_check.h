#pragma once

#include <cstdint>
#include <vector>

#include "capture/programs/catalog.h"
#include "capture/programs/packet.h"

namespace weft {

// A buffer that holds a run needs this much after it, so that a header can be read before its
// length is checked.
inline constexpr std::size_t kRunSlack = 32;

enum class Verdict : std::uint8_t { sound, unknown_id, no_id_left, damaged };

// Walks a run once to check its ids, lengths, count and times, and cuts it into packets at the
// markers of lost events. Times must lie in [time, latest]; `time` becomes the last one.
Verdict check_run(const ring::Run& run, const std::uint8_t* data, const Catalog& catalog,
                  std::uint64_t& time, std::uint64_t latest, std::vector<PacketContent>& packets);

// The same walk for a packet from elsewhere: whether its events are as many, as long and as late as
// it says. Its data needs kRunSlack too.
bool holds_its_events(const PacketContent& packet, const std::vector<Catalog::Shape>& shapes);

}  // namespace weft
