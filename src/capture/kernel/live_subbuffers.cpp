#include "capture/kernel/live_subbuffers.h"

namespace weft {

LiveSubbuffers::LiveSubbuffers(const Trace& trace, const std::string& instance, unsigned cpu,
                               const kevent::SubbufferLayout& layout,
                               const kevent::TypeTable& type_table, const LiveClock& clock)
    : type_table_(type_table), clock_(clock), layout_(layout), calls_(type_table) {
  stream = {&trace, static_cast<std::int32_t>(cpu), Domain::kernel, instance, "in the live stream"};
}

void LiveSubbuffers::add(std::vector<std::uint8_t> subbuffers, std::uint64_t refused,
                         std::int64_t read_at) {
  queued_bytes_ += subbuffers.size();
  queue_.push_back(
      std::make_shared<const Block>(Block{{&stream}, std::move(subbuffers), refused, read_at}));
}

bool LiveSubbuffers::next_subbuffer() {
  if (cursor_.damaged()) gaps_.push_back({last_ts_, LossReason::damaged, std::nullopt});
  cursor_ = {};
  if (rest_.empty()) {
    // The kernel counts these and does not mark their place, so the gap covers all it may be in.
    if (block_ && block_->refused != 0) {
      gaps_.push_back({block_->read_at, LossReason::full, block_->refused});
    }
    block_.reset();
    if (queue_.empty() && !refill()) return false;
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
bool LiveSubbuffers::next_event(Event& event, Blocks& storage) {
  kevent::Record record;
  while (gaps_.empty() && !cursor_.next(record)) {
    if (!next_subbuffer()) return false;
  }
  if (!gaps_.empty()) return false;
  if (storage.empty() || storage.back() != block_) storage.push_back(block_);
  const kevent::KernelEvent& type = type_table_.type_of(record.data);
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

bool LiveSubbuffers::read(Batch& batch, std::size_t limit) {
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
