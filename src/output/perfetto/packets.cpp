#include "output/perfetto/packets.h"

#include <fcntl.h>

namespace weft::perfetto {

TraceFile::TraceFile(const std::string& path, std::int64_t first_ts, std::int64_t shift)
    : file_(path, O_WRONLY | O_CREAT | O_EXCL), first_ts_(first_ts), shift_(shift) {}

void TraceFile::flush() {
  file_.write(bytes_of(buffer_.view()));
  buffer_.clear();
}

// StagedOutput knows an earlier export by the host's first packet.
Sequence::Sequence(TraceFile& file, std::uint32_t machine) : file_(file), machine_(machine) {
  write_packet([](Message& packet) {
    packet.add_integer(TracePacket::sequence_flags, TracePacket::kStateCleared);
    packet.add_integer(TracePacket::first_packet_on_sequence, 1);
  });
}

std::uint32_t Sequence::intern(InternedData table, std::string_view text) {
  const auto field = static_cast<std::uint32_t>(table);
  auto& known = interned_.at(field - 1);
  if (const auto found = known.find(text); found != known.end()) return found->second;
  const auto iid = static_cast<std::uint32_t>(known.size() + 1);
  known.emplace(text, iid);
  write_packet([&](Message& packet) {
    packet.add_integer(TracePacket::sequence_flags, TracePacket::kNeedsState);
    Message data(packet, TracePacket::interned_data);
    Message entry(data, field);
    entry.add_integer(InternedString::iid, iid);
    entry.add_text(InternedString::name, text);
  });
  return iid;
}

}  // namespace weft::perfetto
