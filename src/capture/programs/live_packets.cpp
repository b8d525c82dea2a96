#include "capture/programs/live_packets.h"

#include "event/suspect.h"

#include <cstring>

namespace weft {
namespace {

constexpr std::size_t kSpareBytes = 128;  // the fast decoder loads past an event's end

}  // namespace

LivePackets::Queued::Queued(const PacketContent& of, int cpu) : content(of) {
  content.data = nullptr;
  if (content.events == 0) return;
  const std::uint64_t bits = 8 * (sizeof(PacketHeader) + content.size);
  const PacketHeader header{.timestamp_begin = content.begin,
                            .timestamp_end = content.end,
                            .content_size = bits,
                            .packet_size = bits,
                            .cpu_id = cpu};
  bytes.reset(new std::uint8_t[size()]);
  std::uint8_t* const events = bytes.get() + sizeof header;
  std::memcpy(bytes.get(), &header, sizeof header);
  std::memcpy(events, of.data, content.size);
  std::memset(events + content.size, 0, kSpareBytes);
}

std::size_t LivePackets::Queued::size() const {
  return sizeof(PacketHeader) + content.size + kSpareBytes;
}

LivePackets::LivePackets(const ctf::MemoryTrace& trace, RingId id, const LiveClock& clock,
                         std::uint64_t& queued_bytes)
    : trace_(trace), clock_(clock), queued_bytes_(queued_bytes) {
  stream = {&trace, id.cpu};
  stream.babeltrace_place = "in the live stream";
  rank = id.ring;
}

void LivePackets::add(Queued packet) {
  queued_bytes_ += packet.cost();
  queue_.push_back(std::move(packet));
}

bool LivePackets::read(Batch& batch, std::size_t limit) {
  while (!open_ || !open_->read(batch, limit)) {
    open_.reset();
    while (queue_.empty() && refill()) {
    }
    if (queue_.empty()) return false;
    Queued next = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= next.cost();
    const PacketContent& content = next.content;
    if (!next.bytes) {
      give_loss(batch, clock_.at(content.begin), clock_.at(content.end), content.reason,
                content.lost != 0 ? std::optional(content.lost) : std::nullopt);
      set_suspect(batch.events[0], content.suspect);
      return true;
    }
    open_ = trace_.read_packet(stream, std::move(next.bytes), next.size(), clock_.time_options());
  }
  return true;
}

}  // namespace weft
