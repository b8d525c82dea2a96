#include "capture/kernel/losses.h"

#include <algorithm>
#include <utility>

namespace weft {
namespace {

void append(std::vector<std::uint8_t>& out, Bytes bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

}  // namespace

void append_after_loss(std::vector<std::uint8_t>& out, Bytes subbuffer, std::uint64_t count,
                       const kevent::SubbufferLayout& layout) {
  kevent::SubbufferBuilder builder(layout);
  builder.mark_loss(count);
  kevent::RecordCursor cursor(subbuffer, layout);
  builder.set_time(cursor.time());
  for (kevent::Record record; cursor.next(record);) {
    if (builder.add(record)) continue;
    append(out, builder.finish());
    builder.add(record);
  }
  append(out, builder.finish());
}

void LossLedger::resume(std::uint64_t overrun, std::uint64_t missing) {
  counted_ = overrun;
  missing_ = missing;
}

std::vector<std::uint8_t> LossLedger::settle(Bytes subbuffers, std::uint64_t overrun) {
  std::uint64_t stored = 0;
  std::uint64_t unknown_gaps = 0;
  for (std::size_t at = 0; at < subbuffers.size(); at += layout_.size) {
    const kevent::RecordCursor cursor(subbuffers.subspan(at, layout_.size), layout_);
    stored += cursor.lost().value_or(0);
    unknown_gaps += cursor.follows_loss() && !cursor.lost();
  }

  // After resume(): what the kernel overwrote belongs at its own mark, which can follow the
  // sub-buffer that was set aside for the reader. The rest went with the reader, before that.
  const std::uint64_t overwritten =
      std::min({missing_, counted_, unknown_gaps != 0 ? missing_ : stored});
  counted_ -= overwritten;
  missing_ -= overwritten;

  std::vector<std::uint8_t> out;
  out.reserve(subbuffers.size() + layout_.size);
  for (std::size_t at = 0; at < subbuffers.size(); at += layout_.size) {
    const Bytes subbuffer = subbuffers.subspan(at, layout_.size);
    const kevent::RecordCursor cursor(subbuffer, layout_);
    const std::uint64_t owed = overrun - std::min(overrun, counted_);
    std::uint64_t count = 0;
    if (cursor.lost()) {
      // Less than is stored if the counter ran ahead at an earlier gap.
      count = std::min(*cursor.lost(), owed);
      stored -= *cursor.lost();
    } else if (cursor.follows_loss()) {
      // Two such gaps at once, after a long stall in mid-read, have only their sum to share.
      count = (owed - std::min(owed, stored)) / unknown_gaps--;
    }
    counted_ += count;
    count += std::exchange(missing_, 0);
    if (count == 0 || count == cursor.lost()) {
      append(out, subbuffer);
    } else {
      append_after_loss(out, subbuffer, count, layout_);
    }
  }
  return out;
}

}  // namespace weft
