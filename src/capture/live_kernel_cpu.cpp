#include "capture/live_kernel_cpu.h"

namespace weft {
namespace {

constexpr std::size_t kBlockBytes = 64 << 10;

}  // namespace

LiveKernelCpu::LiveKernelCpu(const KernelSetup::Buffer& buffer, unsigned cpu, const Trace& trace,
                             const kevent::Catalog& catalog, const LiveClock& clock)
    : catalog_(catalog),
      clock_(clock),
      layout_(buffer.layout()),
      buffer_(std::in_place, buffer.instance, cpu, layout_.size),
      ledger_(layout_),
      calls_(catalog) {
  stream = {&trace, static_cast<std::int32_t>(cpu), Domain::kernel, buffer.name,
            "in the live stream"};
}

bool LiveKernelCpu::fetch(std::size_t most_bytes) {
  const std::uint64_t start = clock_.ticks();
  const std::size_t before = queued_bytes_;
  // A busy CPU never reads as empty, but as one nearly empty sub-buffer after another.
  for (bool more = buffer_.has_value(); more && queued_bytes_ < most_bytes;) {
    fetched_.clear();
    while (more && fetched_.size() < kBlockBytes) {
      more = buffer_->read(fetched_) &&
             kevent::RecordCursor(Bytes(fetched_).last(layout_.size), layout_).time() < start;
    }
    if (fetched_.empty()) break;
    const ftrace::CpuStats stats = buffer_->stats();
    auto block = std::make_shared<Block>();
    block->stream = &stream;
    block->subbuffers =
        ledger_.owes(stats.overrun) ? ledger_.settle(fetched_, stats.overrun) : fetched_;
    block->refused = stats.dropped - std::exchange(refused_, stats.dropped);
    block->read_at = clock_.now();
    queued_bytes_ += block->subbuffers.size();
    queue_.push_back(std::move(block));
  }
  return queued_bytes_ != before;
}

void LiveKernelCpu::close() {
  while (fetch(SIZE_MAX)) {
  }
  buffer_.reset();
}

bool LiveKernelCpu::next_subbuffer() {
  if (cursor_.damaged()) gaps_.push_back({last_ts_, LossReason::damaged, std::nullopt});
  cursor_ = {};
  if (rest_.empty()) {
    // The kernel counts these and does not mark their place, so the gap covers all it may be in.
    if (block_ && block_->refused != 0) {
      gaps_.push_back({block_->read_at, LossReason::full, block_->refused});
    }
    block_.reset();
    if (queue_.empty() && !fetch(1)) return false;
    block_ = std::move(queue_.front());
    queue_.pop_front();
    rest_ = block_->subbuffers;
    queued_bytes_ -= rest_.size();
  }
  cursor_ = {rest_.first(layout_.size), layout_};
  rest_ = rest_.subspan(layout_.size);
  if (cursor_.follows_loss()) {
    kevent::Record first{cursor_.time()};
    kevent::RecordCursor(cursor_).next(first);
    gaps_.push_back({clock_.at(first.time), LossReason::overwritten, cursor_.lost()});
  }
  return true;
}

// Returns false at a gap, or when there is no more for now.
bool LiveKernelCpu::next_event(Event& event, Blocks& storage) {
  kevent::Record record;
  while (gaps_.empty() && !cursor_.next(record)) {
    if (!next_subbuffer()) return false;
  }
  if (!gaps_.empty()) return false;
  if (storage.empty() || storage.back() != block_) storage.push_back(block_);
  const kevent::KernelEvent& type = catalog_.type_of(record.data);
  last_ts_ = clock_.at(record.time);
  event = {last_ts_,
           &type,
           block_.get(),
           record.data.data(),
           static_cast<std::uint32_t>(record.data.size()),
           type.thread_of(record.data),
           0};
  return true;
}

bool LiveKernelCpu::read(Batch& batch, std::size_t limit) {
  Blocks storage;
  std::vector<Event>& events = batch.events;
  events.clear();
  // A call's entry stays with the event after it, which may be its exit.
  for (Event event{}; (events.size() < limit || kevent::CallTracker::waits_for_next(event)) &&
                      next_event(event, storage);) {
    events.push_back(event);
  }
  if (!events.empty()) {
    calls_.annotate(events);
    batch.storage = std::make_shared<const Blocks>(std::move(storage));
    return true;
  }
  if (gaps_.empty()) return false;
  const Gap gap = gaps_.front();
  gaps_.pop_front();
  give_loss(batch, last_ts_, gap.until, gap.reason, gap.count);
  return true;
}

}  // namespace weft
