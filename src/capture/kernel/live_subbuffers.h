#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "capture/live_feed.h"
#include "kevent/call_tracker.h"
#include "kevent/subbuffer.h"

namespace weft {

// The events in a queue of one CPU's sub-buffers.
class LiveSubbuffers : public LiveSource {
 public:
  // The type_table and the clock must outlive it.
  LiveSubbuffers(const Trace& trace, const std::string& instance, unsigned cpu,
                 const kevent::SubbufferLayout& layout, const kevent::TypeTable& type_table,
                 const LiveClock& clock);

  bool read(Batch& batch, std::size_t limit) override;

  // Takes one or more whole sub-buffers. A full buffer had turned `refused` further events away
  // when they were read.
  void add(std::vector<std::uint8_t> subbuffers, std::uint64_t refused = 0,
           std::int64_t read_at = 0);
  std::size_t queued_bytes() const { return queued_bytes_; }
  const kevent::SubbufferLayout& layout() const { return layout_; }

 private:
  struct Block : Packet {
    std::vector<std::uint8_t> subbuffers;
    std::uint64_t refused = 0;
    std::int64_t read_at = 0;
  };
  using Blocks = std::vector<std::shared_ptr<const Block>>;
  struct Gap {
    std::int64_t until;
    LossReason reason;
    std::optional<std::uint64_t> count;
  };

  // Called when the queue is empty. Returns whether it added any.
  virtual bool refill() { return false; }
  bool next_subbuffer();
  bool next_event(Event& event, Blocks& storage);

  const kevent::TypeTable& type_table_;
  const LiveClock& clock_;
  const kevent::SubbufferLayout layout_;
  std::deque<std::shared_ptr<const Block>> queue_;
  std::size_t queued_bytes_ = 0;

  std::shared_ptr<const Block> block_;
  Bytes rest_;  // of the block, after the cursor's sub-buffer
  kevent::RecordCursor cursor_;
  std::deque<Gap> gaps_;  // before the cursor's next record
  std::int64_t last_ts_ = 0;
  kevent::CallTracker calls_;
};

}  // namespace weft
