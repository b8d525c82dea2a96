#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "event/event.h"

namespace weft {

// Consecutive events of one stream.
struct Batch {
  std::vector<Event> events;
  // Keeps the events' bytes and packets alive. Copy it to use them after the next read.
  std::shared_ptr<const void> storage;
};

// Reads one stream from start to end. Different sources may be read by different threads.
class Source {
 public:
  virtual ~Source() = default;

  // Replaces `batch` with the next events, at least one and about `limit` at most; returns false
  // at the end. Damage goes to Problems and becomes a loss; it is not thrown.
  virtual bool read(Batch& batch, std::size_t limit) = 0;

  // Before the first read: skips quickly over events before `ts`. Some may remain.
  virtual void seek(std::int64_t ts) = 0;

  // For progress: the stream's stored size, and how much of it has been passed.
  virtual std::uint64_t bytes_total() const = 0;
  virtual std::uint64_t bytes_done() const = 0;
};

}  // namespace weft
