#pragma once

#include <deque>
#include <memory>

#include "capture/live_feed.h"
#include "capture/programs/packet.h"
#include "ctf/memory_trace.h"

namespace weft {

// The events and losses in a queue of one ring's packets.
class LivePackets : public LiveSource {
 public:
  // `queued_bytes` follows the memory that the queue takes. The arguments must outlive it.
  LivePackets(const ctf::MemoryTrace& trace, RingId id, const LiveClock& clock,
              std::uint64_t& queued_bytes);

  bool read(Batch& batch, std::size_t limit) override;

  // A copy of a packet's content, as the queue holds it.
  struct Queued {
    Queued(const PacketContent& of, int cpu);
    std::size_t size() const;
    std::size_t cost() const { return size() + sizeof *this; }

    PacketContent content;
    std::shared_ptr<std::uint8_t[]> bytes;  // a whole packet; null for a loss
  };
  void add(Queued packet);
  // Whether the queue holds something from `ticks` or later.
  bool reaches(std::uint64_t ticks) const {
    return !queue_.empty() && queue_.back().content.end >= ticks;
  }

 private:
  // Called while the queue is empty, until it returns false.
  virtual bool refill() { return false; }

  const ctf::MemoryTrace& trace_;
  const LiveClock& clock_;
  std::uint64_t& queued_bytes_;
  std::deque<Queued> queue_;
  std::unique_ptr<Source> open_;
};

}  // namespace weft
