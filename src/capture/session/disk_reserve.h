#pragma once

#include <cstdint>
#include <string>

namespace weft {

// Creates a file that takes up `bytes` of the disk. Removing it gives them back.
void hold_ballast(const std::string& path, std::uint64_t bytes);

// Keeps a peer from filling the recorder's disk. What it leaves free is a quarter of what was free
// at the start, up to 1 GiB, and room to make a trace.dat of the peer's spool.
class DiskReserve {
 public:
  // `directory` must exist, and `spool` need not.
  DiskReserve(std::string directory, std::string spool);

  // Throws an Error, now and ever after, if writing `bytes` would eat into the reserve.
  void admit(std::uint64_t bytes);

 private:
  bool has_room_for(std::uint64_t bytes);

  const std::string directory_;
  const std::string spool_;
  const std::uint64_t reserve_;
  std::uint64_t unchecked_ = 0;      // admitted since the disk was last asked
  std::uint64_t most_in_spool_ = 0;  // an upper bound, since measuring the spool is slow
  bool is_reached_ = false;
};

}  // namespace weft
