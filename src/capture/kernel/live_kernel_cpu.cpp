#include "capture/kernel/live_kernel_cpu.h"

namespace weft {
namespace {

constexpr std::size_t kBlockBytes = 64 << 10;

}  // namespace

LiveKernelCpu::LiveKernelCpu(const KernelSetup::Buffer& buffer, unsigned cpu, const Trace& trace,
                             const kevent::TypeTable& type_table, const LiveClock& clock)
    : LiveSubbuffers(trace, buffer.name, cpu, buffer.layout(), type_table, clock),
      clock_(clock),
      buffer_(std::in_place, buffer.instance, cpu, layout().size),
      ledger_(layout()) {}

bool LiveKernelCpu::fetch(std::size_t most_bytes) {
  const std::uint64_t start = clock_.ticks();
  const std::size_t before = queued_bytes();
  // A busy CPU never reads as empty, but as one nearly empty sub-buffer after another.
  for (bool more = buffer_.has_value(); more && queued_bytes() < most_bytes;) {
    fetched_.clear();
    while (more && fetched_.size() < kBlockBytes) {
      more = buffer_->read(fetched_) &&
             kevent::RecordCursor(Bytes(fetched_).last(layout().size), layout()).time() < start;
    }
    if (fetched_.empty()) break;
    const ftrace::CpuStats stats = buffer_->stats();
    add(ledger_.owes(stats.overrun) ? ledger_.settle(fetched_, stats.overrun) : fetched_,
        stats.dropped - refused_, clock_.now());
    refused_ = stats.dropped;
  }
  return queued_bytes() != before;
}

void LiveKernelCpu::close() {
  while (fetch(SIZE_MAX)) {
  }
  buffer_.reset();
}

}  // namespace weft
