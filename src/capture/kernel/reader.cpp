#include "capture/kernel/reader.h"

#include <fcntl.h>

#include <algorithm>

#include "capture/kernel/losses.h"

namespace weft {

SpoolReader::SpoolReader(std::vector<KernelSpool::Segment> segments,
                         const kevent::SubbufferLayout& layout)
    : segments_(std::move(segments)),
      layout_(layout),
      removed_(segments_.empty() ? 0 : segments_[0].events_before) {}

Bytes SpoolReader::next() {
  constexpr std::size_t kPieceBytes = 128 << 10;
  const std::size_t wanted = std::max<std::size_t>(kPieceBytes / layout_.size, 1) * layout_.size;
  while (file_ || next_segment_ < segments_.size()) {
    if (!file_) {
      file_.emplace(segments_[next_segment_++].path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
      offset_ = 0;
    }
    piece_.resize(wanted);
    const std::size_t size = file_->read_at(offset_, piece_.data(), wanted);
    offset_ += size;
    if (size < wanted) file_.reset();
    // A kill or a full disk can leave part of a sub-buffer.
    piece_.resize(size - size % layout_.size);
    if (piece_.empty()) continue;
    if (removed_ != 0) mark_removed_events();
    note_last_time();
    return piece_;
  }
  piece_ = std::vector<std::uint8_t>();
  if (removed_ != 0) add_final_loss(std::exchange(removed_, 0));
  if (std::exchange(is_cut_short_, false)) add_final_loss(std::nullopt);
  return piece_;
}

void SpoolReader::note_last_time() {
  kevent::RecordCursor cursor(Bytes(piece_).last(layout_.size), layout_);
  for (kevent::Record record; cursor.next(record);) last_time_ = record.time;
}

// Only a sub-buffer can mark a loss, so this one has no records.
void SpoolReader::add_final_loss(std::optional<std::uint64_t> count) {
  kevent::SubbufferBuilder builder(layout_);
  builder.mark_loss(count);
  builder.set_time(last_time_);
  const Bytes subbuffer = builder.finish();
  piece_.insert(piece_.end(), subbuffer.begin(), subbuffer.end());
}

void SpoolReader::mark_removed_events() {
  const Bytes first = Bytes(piece_).first(layout_.size);
  const std::uint64_t lost = kevent::RecordCursor(first, layout_).lost().value_or(0);
  std::vector<std::uint8_t> marked;
  append_after_loss(marked, first, std::exchange(removed_, 0) + lost, layout_);
  marked.insert(marked.end(), piece_.begin() + layout_.size, piece_.end());
  piece_ = std::move(marked);
}

std::uint64_t events_to_end_of(const KernelSpool::Segment& segment,
                               const kevent::SubbufferLayout& layout) {
  SpoolReader reader({segment}, layout);
  std::uint64_t count = 0;
  reader.for_each([&count](kevent::RecordCursor cursor) {
    count += cursor.lost().value_or(0);
    for (kevent::Record record; cursor.next(record);) ++count;
  });
  return count;
}

std::uint64_t last_time_in(const KernelSpool::Segment& segment,
                           const kevent::SubbufferLayout& layout) {
  kevent::Record last;
  SpoolReader({segment}, layout).for_each([&last](kevent::RecordCursor cursor) {
    for (kevent::Record record; cursor.next(record);) last = record;
  });
  return last.time;
}

}  // namespace weft
