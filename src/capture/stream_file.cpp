#include "capture/stream_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

namespace weft {
namespace {

constexpr std::uint64_t kHeaderSize = sizeof(PacketHeader);
constexpr std::uint64_t kPageSize = 4096;
constexpr std::uint32_t kIndexEntrySize = 72;

Bytes bytes_of(const PacketHeader& header) {
  return {reinterpret_cast<const std::uint8_t*>(&header), sizeof header};
}

std::string beside(const std::string& path, std::string_view prefix, std::string_view suffix) {
  const std::size_t name = path.rfind('/') + 1;
  return fmt::format("{}{}{}{}", path.substr(0, name), prefix, path.substr(name), suffix);
}

// Calls visit(offset, header) for each packet before `end`.
template <class Visit>
void walk_packets(const File& file, std::uint64_t end, Visit&& visit) {
  for (std::uint64_t offset = 0; offset < end;) {
    PacketHeader header;
    if (file.read_at(offset, &header, sizeof header) != sizeof header ||
        header.magic != PacketHeader::kMagic || header.packet_size / 8 < kHeaderSize ||
        header.packet_size / 8 > end - offset ||
        static_cast<int>(header.loss_reason) >= kLossReasons) {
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

StreamFile::StreamFile(std::string path, const PacketHeader& identity, std::uint64_t time,
                       std::uint64_t capacity)
    : path_(std::move(path)), capacity_(capacity), tail_(kHeaderSize), last_(identity) {
  last_.events_discarded = 0;
  last_ = header_after_last(time);
  last_.packet_seq_num = 0;
  PacketHeader padding = header_after_last(time);
  padding.packet_size = (capacity_ - tail_) * 8;

  const std::string hidden = beside(path_, ".", ".new");
  try {
    const File file(hidden, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
    file.resize(capacity_);
    file.write_at(0, bytes_of(last_));
    file.write_at(tail_, bytes_of(padding));
    rename_file(hidden, path_);
  } catch (const SystemError& error) {
    ::unlink(hidden.c_str());
    throw SystemError(error.code(), "cannot write " + path_);
  }
}

StreamFile::StreamFile(std::string path) : path_(std::move(path)) {
  const File file(path_, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  capacity_ = file.size();
  walk_packets(file, capacity_, [this](std::uint64_t offset, const PacketHeader& header) {
    const std::uint64_t lost = header.events_discarded - last_.events_discarded;
    if (header.event_count != 0 || lost != 0) {
      totals_ += PacketContent{.begin = header.timestamp_begin,
                               .end = header.timestamp_end,
                               .events = header.event_count,
                               .lost = lost,
                               .reason = header.loss_reason}
                     .totals();
    } else if (offset != 0) {
      return;  // the padding
    }
    last_ = header;
    tail_ = offset + header.packet_size / 8;
  });
}

PacketHeader StreamFile::header_after_last(std::uint64_t time) const {
  PacketHeader header = last_;
  header.loss_reason = LossReason::unknown;
  header.event_count = 0;
  header.timestamp_begin = header.timestamp_end = time;
  header.content_size = header.packet_size = kHeaderSize * 8;
  header.packet_seq_num = last_.packet_seq_num + 1;
  return header;
}

void StreamFile::append(const PacketContent& packet) {
  std::uint64_t next = tail_ + kHeaderSize + packet.size;
  if (next % kPageSize + kHeaderSize > kPageSize) next += kPageSize - next % kPageSize;

  PacketHeader header = header_after_last(packet.begin);
  header.loss_reason = packet.reason;
  header.event_count = packet.events;
  header.ring_sequence = packet.read_up_to.sequence;
  header.ring_offset = packet.read_up_to.offset;
  header.ring_events = packet.read_up_to.events;
  header.ring_lost = packet.read_up_to.lost;
  header.timestamp_end = packet.end;
  header.content_size += std::uint64_t{packet.size} * 8;
  header.packet_size = (next - tail_) * 8;
  header.events_discarded += packet.lost;

  StreamFile after = *this;
  after.last_ = header;
  after.tail_ = next;
  after.totals_ += packet.totals();
  PacketHeader padding = after.header_after_last(packet.end);
  padding.packet_size = (capacity_ - next) * 8;

  const File file(path_, O_WRONLY | O_NOFOLLOW);
  file.write_at(tail_ + kHeaderSize, {packet.data, packet.size});
  file.write_at(next, bytes_of(padding));
  file.write_at(tail_, bytes_of(header));
  *this = std::move(after);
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
