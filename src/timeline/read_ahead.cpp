#include "timeline/read_ahead.h"

#include <exception>
#include <utility>

#include "event/held_problems.h"
#include "event/unpacked_bytes.h"

namespace weft {
namespace {

bool has_room_to_unpack() {
  constexpr std::size_t kMostUnpacked = 96 << 20;
  return UnpackedBytes::total() < kMostUnpacked;
}

}  // namespace

// One stream, and a ring of its next batches.
//
// Invariant: taken <= filled <= taken + depth. Whoever has set `is_busy_` owns the source and the
// slots from `filled_` on. The slots before that belong to the merge.
class alignas(64) ReadAhead::Lane {
 public:
  Lane(ReadAhead& owner, std::unique_ptr<Source> source, std::size_t depth)
      : owner_(owner), source_(std::move(source)), slots_(depth) {}

  Source& source() const { return *source_; }

  // Only when half is gone, so that a stream does not move between cores for every batch.
  bool is_hungry() const { return !is_busy_ && !has_ended_ && queued() <= slots_.size() / 2; }

  void fill(const std::function<bool()>& is_done) {
    if (is_busy_.exchange(true)) return;
    while (!has_ended_ && queued() < slots_.size()) {
      Slot& slot = slots_[filled_ % slots_.size()];
      try {
        const HeldProblems::Scope scope(slot.problems);
        slot.has_events = source_->read(slot.batch, owner_.limit_);
      } catch (...) {
        slot.has_events = false;
        slot.failure = std::current_exception();
      }
      has_ended_ = !slot.has_events;
      ++filled_;
      owner_.wake();
      if (is_done() || !has_room_to_unpack()) break;
    }
    release();
  }

  bool read(Batch& batch, std::size_t limit) {
    if (owner_.limit_ == 0) {
      owner_.limit_ = limit;
      owner_.wake();
    }
    while (queued() == 0) {
      if (is_busy_.exchange(true)) {
        owner_.help_until([this] { return queued() != 0 || !is_busy_; });
        continue;
      }
      if (queued() == 0) return read_now(batch, limit);
      release();
    }
    return take(batch);
  }

 private:
  struct Slot {
    Batch batch;
    bool has_events = false;
    HeldProblems problems;
    std::exception_ptr failure;
  };

  // In this order, the difference is never negative.
  std::size_t queued() const {
    const std::size_t taken = taken_;
    return filled_ - taken;
  }

  void release() {
    is_busy_ = false;
    owner_.wake();
  }

  // After an exception the lane stays busy, so that nobody reads on.
  bool read_now(Batch& batch, std::size_t limit) {
    if (!has_ended_ && !source_->read(batch, limit)) has_ended_ = true;
    const bool has_events = !has_ended_;
    release();
    return has_events;
  }

  bool take(Batch& batch) {
    Slot& slot = slots_[taken_ % slots_.size()];
    slot.problems.tell();
    if (slot.failure) std::rethrow_exception(slot.failure);
    const bool has_events = slot.has_events;
    batch.events.swap(slot.batch.events);
    batch.storage = std::move(slot.batch.storage);
    ++taken_;
    if (is_hungry()) owner_.wake();
    return has_events;
  }

  ReadAhead& owner_;
  const std::unique_ptr<Source> source_;
  std::vector<Slot> slots_;
  std::atomic<std::size_t> taken_ = 0;
  std::atomic<std::size_t> filled_ = 0;
  std::atomic<bool> is_busy_ = false;
  std::atomic<bool> has_ended_ = false;
};

class ReadAhead::Outlet final : public Source {
 public:
  explicit Outlet(Lane& lane) : lane_(lane) {}

  bool read(Batch& batch, std::size_t limit) override { return lane_.read(batch, limit); }
  void seek(std::int64_t ts) override { lane_.source().seek(ts); }
  // The source itself may be ahead, and in another thread's hands.
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

 private:
  Lane& lane_;
};

ReadAhead::ReadAhead() = default;
ReadAhead::~ReadAhead() = default;

std::unique_ptr<Source> ReadAhead::add(std::unique_ptr<Source> source, std::size_t depth) {
  lanes_.push_back(std::make_unique<Lane>(*this, std::move(source), depth));
  return std::make_unique<Outlet>(*lanes_.back());
}

ReadAhead::Lane* ReadAhead::find_hungry() {
  if (limit_ == 0 || !has_room_to_unpack()) return nullptr;
  const std::size_t last = last_helped_.load(std::memory_order_relaxed);
  for (std::size_t step = 1; step <= lanes_.size(); ++step) {
    const std::size_t place = (last + step) % lanes_.size();
    if (!lanes_[place]->is_hungry()) continue;
    last_helped_.store(place, std::memory_order_relaxed);
    return lanes_[place].get();
  }
  return nullptr;
}

void ReadAhead::help_until(const std::function<bool()>& is_done,
                           std::chrono::microseconds patience) {
  for (;;) {
    Lane* lane = nullptr;
    waiters_.wait_until([&] { return is_done() || (lane = find_hungry()) != nullptr; }, patience);
    if (lane == nullptr) return;
    lane->fill(is_done);
  }
}

}  // namespace weft
