#pragma once

#include <cstdint>
#include <vector>

#include "base/bytes.h"
#include "kevent/subbuffer.h"

namespace weft {

// Appends the records of `subbuffer` to `out`, as sub-buffers that say `count` events were lost
// before them. It takes two where the count needs the room.
void append_after_loss(std::vector<std::uint8_t>& out, Bytes subbuffer, std::uint64_t count,
                       const kevent::SubbufferLayout& layout);

// Gives every gap in one CPU's sub-buffers its count.
//
// The kernel marks the sub-buffer that follows a gap, but stores the count only if there is room
// left. Its overrun counter always has the sum. Reading frees space, so no overrun happens for a
// while after it; the counter, read then, covers just the gaps that have been read.
class LossLedger {
 public:
  explicit LossLedger(const kevent::SubbufferLayout& layout) : layout_(layout) {}

  // For a stopped buffer that someone else began to read: `missing` events have left the buffer,
  // read or overwritten, that are not on that reader's record.
  void resume(std::uint64_t overrun, std::uint64_t missing);

  // Whether sub-buffers that were read before the counter stood at `overrun` need settle().
  bool owes(std::uint64_t overrun) const { return overrun > counted_ || missing_ != 0; }
  std::vector<std::uint8_t> settle(Bytes subbuffers, std::uint64_t overrun);

  std::uint64_t counted() const { return counted_; }

 private:
  kevent::SubbufferLayout layout_;
  std::uint64_t counted_ = 0;
  std::uint64_t missing_ = 0;
};

}  // namespace weft
