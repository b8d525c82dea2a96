#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "ctf/stream_reader.h"
#include "event/problems.h"

namespace weft::ctf {

// LTTng's list of a stream file's packets, index/FILE.idx. Nothing in it is checked.
class PacketIndex {
 public:
  // Unset unless the stream file has an index that lists a packet.
  static std::optional<PacketIndex> of(const std::string& stream_path);

  std::size_t size() const;
  std::uint64_t offset(std::size_t packet) const;
  std::uint64_t begin_time(std::size_t packet) const;
  std::uint64_t end_time(std::size_t packet) const;
  // Unset in the index's first version.
  std::optional<std::uint64_t> stream_id() const;

 private:
  explicit PacketIndex(const std::string& path) : file_(path) {}
  std::uint32_t word(std::size_t at) const;
  std::uint64_t field(std::size_t packet, std::size_t at) const;

  MappedFile file_;
};

struct ShortFile {
  std::string path;
  bool is_empty = false;  // or gone
  MissingPackets missing;
  std::optional<std::uint64_t> stream_id;
};

// Only its index shows that a file is gone, or was cut between two packets. People remove streams
// from other tools' traces on purpose, so a missing file is damage only `in_recording`.
std::vector<ShortFile> report_missing_packets(const std::string& directory, bool in_recording,
                                              Problems& problems);

}  // namespace weft::ctf
