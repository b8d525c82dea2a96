#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clock/clock_sync.h"

namespace weft {

// What the recorder itself knows of a peer. All that the peer sent lies in its directory, which is
// laid out as a recording and holds the peer's raw times.
struct PeerRecord {
  std::string name;  // as peer_name_from() leaves it
  ClockSync sync;
  std::vector<std::int32_t> vcpu_threads;  // of a guest: the recorder's thread for each CPU, or -1
  std::string ended_early;                 // why its data stops before the recording does

  bool operator==(const PeerRecord&) const = default;
};

// Any text, made fit to name a directory and to be printed. Never empty.
std::string peer_name_from(std::string_view text);
std::string peer_directory(const std::string& recording, const std::string& name);

// Empty if there is no peers.json. Throws an Error if it is damaged.
std::vector<PeerRecord> read_peers(const std::string& directory);
void write_peers(const std::string& directory, std::span<const PeerRecord> peers);

// One entry of peers.json. Decoding throws an Error.
std::string encode_peer(const PeerRecord& peer);
PeerRecord decode_peer(std::string_view text);

}  // namespace weft
