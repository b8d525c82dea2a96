#pragma once

#include <optional>
#include <vector>

#include "capture/kernel/live_subbuffers.h"
#include "capture/kernel/losses.h"
#include "capture/kernel/setup.h"
#include "ftrace/cpu_buffer.h"

namespace weft {

// One CPU of one ftrace buffer, read as it fills.
class LiveKernelCpu final : public LiveSubbuffers {
 public:
  // The type_table and the clock must outlive it.
  LiveKernelCpu(const KernelSetup::Buffer& buffer, unsigned cpu, const Trace& trace,
                const kevent::TypeTable& type_table, const LiveClock& clock);

  int fd() const { return buffer_ ? buffer_->fd() : -1; }
  // Queues what the kernel has now, up to about `most_bytes` in all. Returns whether it had any.
  bool fetch(std::size_t most_bytes);
  // Once tracing is off: queues the rest, and closes the kernel's files.
  void close();

 private:
  bool refill() override { return fetch(1); }

  const LiveClock& clock_;
  std::optional<ftrace::CpuBuffer> buffer_;
  LossLedger ledger_;
  std::uint64_t refused_ = 0;
  std::vector<std::uint8_t> fetched_;
};

}  // namespace weft
