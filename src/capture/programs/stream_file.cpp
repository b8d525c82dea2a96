#include "capture/programs/stream_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace weft {
namespace {

constexpr std::uint64_t kHeaderSize = sizeof(PacketHeader);
constexpr std::uint64_t kPageSize = 4096;
constexpr std::uint32_t kIndexEntrySize = 72;

template <class Plain>
Bytes raw_bytes(const Plain& value) {
  return {reinterpret_cast<const std::uint8_t*>(&value), sizeof value};
}

// An empty packet of `size` bytes that follows `previous`.
PacketHeader empty_after(const PacketHeader& previous, std::uint64_t time, std::uint64_t size) {
  PacketHeader header = previous;
  header.timestamp_begin = header.timestamp_end = time;
  header.content_size = kHeaderSize * 8;
  header.packet_size = size * 8;
  ++header.packet_seq_num;
  return header;
}

// Ends the packet before `next` with its note, and pads from there to `capacity` with an empty one.
void write_seam(const File& file, const PacketHeader& header, const PacketNote& note,
                std::uint64_t next, std::uint64_t capacity) {
  const struct [[gnu::packed]] {
    std::array<std::uint8_t, sizeof(PacketNote)> note;
    PacketHeader padding;
  } seam{std::bit_cast<decltype(seam.note)>(note),
         empty_after(header, header.timestamp_end, capacity - next)};
  file.write_at(next - sizeof note, raw_bytes(seam));
}

// Calls visit(offset, header) for each packet before `end`.
template <class Visit>
void walk_packets(const File& file, std::uint64_t end, Visit&& visit) {
  for (std::uint64_t offset = 0; offset < end;) {
    PacketHeader header;
    if (file.read_at(offset, &header, sizeof header) != sizeof header ||
        header.magic != PacketHeader::kMagic ||
        header.packet_size / 8 < kHeaderSize + sizeof(PacketNote) ||
        header.packet_size / 8 > end - offset) {
      fail("{}: no whole packet starts at byte {}", file.path(), offset);
    }
    visit(offset, header);
    offset += header.packet_size / 8;
  }
}

template <class Integer>
void append_big_endian(std::string& out, std::initializer_list<Integer> values) {
  for (const Integer value : values) {
    out.resize(out.size() + sizeof value);
    store(&out[out.size() - sizeof value], value, std::endian::big);
  }
}

}  // namespace

StreamFile::StreamFile(std::string path, const PacketHeader& identity, const PacketNote& note,
                       std::uint64_t time, std::uint64_t capacity)
    : path_(std::move(path)),
      capacity_(capacity),
      tail_(kHeaderSize + sizeof note),
      last_(empty_after(identity, time, tail_)),
      note_(note) {
  last_.packet_seq_num = 0;
  note_.event_count = 0;
  note_.loss_reason = 0;
  note_.loss_suspect = 0;
  note_.end_time = time;

  const std::string hidden = beside(path_, ".", ".new");
  try {
    const File file(hidden, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    file.resize(capacity_);
    file.write_at(0, raw_bytes(last_));
    write_seam(file, last_, note_, tail_, capacity_);
    rename_file(hidden, path_);
  } catch (const SystemError& error) {
    ::unlink(hidden.c_str());
    throw SystemError(error.code(), "cannot write " + path_);
  }
}

StreamFile::StreamFile(std::string path) : path_(std::move(path)) {
  const File file(path_, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  capacity_ = file.size();
  walk_packets(file, capacity_, [&](std::uint64_t offset, const PacketHeader& header) {
    const std::uint64_t next = offset + header.packet_size / 8;
    PacketNote note;
    file.read_at(next - sizeof note, &note, sizeof note);
    if (note.end_time != header.timestamp_end || note.loss_reason >= kLossReasons)
      return;  // the padding
    if (offset != 0) {
      totals_ += PacketContent{.begin = header.timestamp_begin,
                               .end = header.timestamp_end,
                               .events = note.event_count,
                               .lost = header.events_discarded - last_.events_discarded,
                               .reason = static_cast<LossReason>(note.loss_reason)}
                     .totals();
    }
    last_ = header;
    note_ = note;
    tail_ = next;
  });
  if (tail_ == 0) fail("{} is not a stream that weft recorded", path_);
}

void StreamFile::append(const PacketContent& packet) {
  std::uint64_t next = tail_ + kHeaderSize + packet.size + sizeof note_;
  if (next % kPageSize + kHeaderSize > kPageSize) next += kPageSize - next % kPageSize;

  PacketHeader header = empty_after(last_, packet.begin, next - tail_);
  header.timestamp_end = packet.end;
  header.content_size += std::uint64_t{packet.size} * 8;
  header.events_discarded += packet.lost;
  // A missing packet is CTF's only way to say that an unknown number of events was lost.
  if (packet.events == 0 && packet.lost == 0) ++header.packet_seq_num;
  const ring::Position& position = packet.read_up_to;
  const PacketNote note{position.sequence, position.events,
                        position.lost,     position.offset,
                        packet.events,     static_cast<std::uint32_t>(packet.reason),
                        packet.suspect,    packet.end};

  const File file(path_, O_WRONLY | O_NOFOLLOW);
  file.write_at(tail_ + kHeaderSize, {packet.data, packet.size});
  write_seam(file, header, note, next, capacity_);
  file.write_at(tail_, raw_bytes(header));
  last_ = header;
  note_ = note;
  tail_ = next;
  totals_ += packet.totals();
}

void StreamFile::finish() {
  const File file(path_, O_RDWR | O_NOFOLLOW);
  file.resize(tail_);
  capacity_ = tail_;

  // babeltrace2 warns about an index that does not match its file, so an unfinished one has none.
  std::string index;
  append_big_endian<std::uint32_t>(index, {0xc1f1dcc1, 1, 1, kIndexEntrySize});
  walk_packets(file, tail_, [&](std::uint64_t offset, const PacketHeader& header) {
    append_big_endian<std::uint64_t>(
        index, {offset, header.packet_size, header.content_size, header.timestamp_begin,
                header.timestamp_end, header.events_discarded, header.stream_id,
                header.stream_instance_id, header.packet_seq_num});
  });
  make_directory(path_.substr(0, path_.rfind('/')) + "/index");
  replace_file(index_path(), index);
}

void StreamFile::cut_and_rename(const std::string& path) {
  File(path_, O_WRONLY | O_NOFOLLOW).resize(tail_);
  capacity_ = tail_;
  rename_file(path_, path);
  path_ = path;
}

void StreamFile::remove() const {
  ::unlink(index_path().c_str());
  ::unlink(path_.c_str());
}

std::uint64_t StreamFile::footprint() const {
  const auto pages = [](std::uint64_t size) {
    return (size + kPageSize - 1) / kPageSize * kPageSize;
  };
  return pages(capacity_) + pages(16 + kIndexEntrySize * (last_.packet_seq_num + 1));
}

std::string StreamFile::index_path() const {
  return beside(path_, "index/", ".idx");
}

}  // namespace weft
