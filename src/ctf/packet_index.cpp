#include "ctf/packet_index.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/path.h"

namespace weft::ctf {
namespace {

constexpr std::string_view kSuffix = ".idx";
constexpr std::uint32_t kMagic = 0xC1F1DCC1;
constexpr std::size_t kVersionAt = 4;
constexpr std::size_t kEntrySizeAt = 12;
constexpr std::size_t kIndexHeaderBytes = 16;
constexpr std::size_t kShortestEntry = 56;
constexpr std::size_t kBeginTimeAt = 24;
constexpr std::size_t kEndTimeAt = 32;
constexpr std::size_t kStreamIdAt = 56;

ShortFile short_file(const std::string& path, std::uint64_t size, const PacketIndex& index) {
  const std::size_t last = index.size() - 1;
  std::size_t first = last;
  while (first != 0 && index.offset(first - 1) >= size) --first;
  return {path, size == 0, {index.begin_time(first), index.end_time(last)}, index.stream_id()};
}

}  // namespace

std::optional<PacketIndex> PacketIndex::of(const std::string& stream_path) {
  const std::string path = beside(stream_path, "index/", kSuffix);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  try {
    PacketIndex index(path);
    if (index.file_.bytes().size() >= kIndexHeaderBytes && index.word(0) == kMagic &&
        index.word(kVersionAt) == 1 && index.word(kEntrySizeAt) >= kShortestEntry &&
        index.size() != 0) {
      return index;
    }
    return std::nullopt;
  } catch (const SystemError&) {
    return std::nullopt;
  }
}

std::size_t PacketIndex::size() const {
  return (file_.bytes().size() - kIndexHeaderBytes) / word(kEntrySizeAt);
}

std::uint64_t PacketIndex::offset(std::size_t packet) const {
  return field(packet, 0);
}

std::uint64_t PacketIndex::begin_time(std::size_t packet) const {
  return field(packet, kBeginTimeAt);
}

std::uint64_t PacketIndex::end_time(std::size_t packet) const {
  return field(packet, kEndTimeAt);
}

std::optional<std::uint64_t> PacketIndex::stream_id() const {
  if (word(kEntrySizeAt) < kStreamIdAt + sizeof(std::uint64_t)) return std::nullopt;
  return field(0, kStreamIdAt);
}

std::uint32_t PacketIndex::word(std::size_t at) const {
  return load<std::uint32_t>(&file_.bytes()[at], std::endian::big);
}

std::uint64_t PacketIndex::field(std::size_t packet, std::size_t at) const {
  return load<std::uint64_t>(&file_.bytes()[kIndexHeaderBytes + packet * word(kEntrySizeAt) + at],
                             std::endian::big);
}

std::vector<ShortFile> report_missing_packets(const std::string& directory, bool in_recording,
                                              Problems& problems) {
  std::vector<ShortFile> files;
  for (const std::string& name : list_directory(directory + "/index")) {
    if (!name.ends_with(kSuffix)) continue;
    const std::string path = directory + "/" + name.substr(0, name.size() - kSuffix.size());
    // The file first: a writer that removes both takes the index away before it.
    struct stat status {};
    const bool exists = ::stat(path.c_str(), &status) == 0;
    const std::optional<PacketIndex> index = PacketIndex::of(path);
    if (!index) continue;
    if (!exists) {
      const std::string message = fmt::format(
          "{} is missing, though it has an index\nIts events are not counted as lost.", path);
      in_recording ? problems.damaged(message) : problems.warn(message);
      files.push_back(short_file(path, 0, *index));
      continue;
    }
    // And again after the index, since a tracer that is running adds to the file first.
    const std::uint64_t last = index->offset(index->size() - 1);
    if (::stat(path.c_str(), &status) != 0 || last < static_cast<std::uint64_t>(status.st_size)) {
      continue;
    }
    problems.damaged(
        fmt::format("{} ends at byte {}, but its index lists a packet at byte {}\n"
                    "The file was cut short; every whole event in it was read.",
                    path, status.st_size, last));
    files.push_back(short_file(path, status.st_size, *index));
  }
  return files;
}

}  // namespace weft::ctf
