#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "capture/kernel_losses.h"
#include "capture/kernel_setup.h"
#include "capture/live_feed.h"
#include "ftrace/cpu_buffer.h"
#include "kevent/call_tracker.h"

namespace weft {

// One CPU of one ftrace buffer, read as it fills.
class LiveKernelCpu final : public LiveSource {
 public:
  // The catalog and the clock must outlive it.
  LiveKernelCpu(const KernelSetup::Buffer& buffer, unsigned cpu, const Trace& trace,
                const kevent::Catalog& catalog, const LiveClock& clock);

  bool read(Batch& batch, std::size_t limit) override;

  int fd() const { return buffer_ ? buffer_->fd() : -1; }
  std::size_t queued_bytes() const { return queued_bytes_; }
  // Queues what the kernel has now, up to about `most_bytes` in all. Returns whether it had any.
  bool fetch(std::size_t most_bytes);
  // Once tracing is off: queues the rest, and closes the kernel's files.
  void close();

 private:
  struct Block : Packet {
    std::vector<std::uint8_t> subbuffers;
    std::uint64_t refused = 0;  // events that a full buffer had turned away when this was read
    std::int64_t read_at = 0;
  };
  using Blocks = std::vector<std::shared_ptr<const Block>>;
  struct Gap {
    std::int64_t until;
    LossReason reason;
    std::optional<std::uint64_t> count;
  };

  bool next_subbuffer();
  bool next_event(Event& event, Blocks& storage);

  const kevent::Catalog& catalog_;
  const LiveClock& clock_;
  const kevent::SubbufferLayout layout_;
  std::optional<ftrace::CpuBuffer> buffer_;
  LossLedger ledger_;
  std::uint64_t refused_ = 0;
  std::vector<std::uint8_t> fetched_;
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
