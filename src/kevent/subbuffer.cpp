#include "kevent/subbuffer.h"

#include <algorithm>

#include "base/error.h"

namespace weft::kevent {
namespace {

constexpr std::uint32_t kLongRecord = 0;
constexpr std::uint32_t kPadding = 29;
constexpr std::uint32_t kTimeExtend = 30;

constexpr int kDeltaBits = 27;
constexpr std::uint64_t kStampRange = std::uint64_t{1} << 59;
constexpr std::uint64_t kLengthMask = (1 << 27) - 1;
constexpr std::uint64_t kLostCountStored = 1u << 30;
constexpr std::uint64_t kFollowsLoss = 1u << 31;

std::uint64_t round_up_to_word(std::uint64_t size) {
  return (size + 3) & ~std::uint64_t{3};
}

// An absolute stamp has 59 bits; the others come from the time before it.
std::uint64_t widen_stamp(std::uint64_t stamp, std::uint64_t before) {
  const std::uint64_t top = before & ~(kStampRange - 1);
  const std::uint64_t time = top | stamp;
  // A stamp may step back a little, which is not a wrap.
  return top != 0 && time < before && before - time > kStampRange / 2 ? time + kStampRange : time;
}

}  // namespace

SubbufferLayout SubbufferLayout::parse(std::string_view header_page, std::endian order) {
  const Format header{.fields = parse_fields(header_page)};
  const FormatField* commit = header.find("commit");
  const FormatField* data = header.find("data");
  if (commit == nullptr || data == nullptr || (commit->size != 4 && commit->size != 8) ||
      data->offset < 8 + commit->size || data->offset > 32) {
    fail("header_page does not describe a ring buffer that weft knows");
  }
  return {
      {order, static_cast<std::uint8_t>(commit->size)}, data->offset, data->offset + data->size};
}

RecordCursor::RecordCursor(Bytes subbuffer, const SubbufferLayout& layout)
    : at_(subbuffer.data()), end_(at_), order_(layout.abi.order) {
  if (subbuffer.size() < layout.data_offset) {
    damaged_ = true;
    return;
  }
  const std::uint32_t long_size = layout.abi.long_size;
  time_ = load<std::uint64_t>(at_, order_);
  const std::uint64_t commit = FormatField::load_bits(at_ + 8, long_size, order_);
  const std::size_t length = commit & kLengthMask;
  const std::size_t room = subbuffer.size() - layout.data_offset;
  if (layout.data_offset + length > std::max<std::size_t>(layout.size, subbuffer.size())) {
    // With an impossible length, nothing tells records from stale bytes.
    damaged_ = true;
    return;
  }
  damaged_ = length > room;
  at_ += layout.data_offset;
  end_ = at_ + std::min(length, room);
  follows_loss_ = (commit & kFollowsLoss) != 0;
  if (follows_loss_ && (commit & kLostCountStored) != 0 && length + long_size <= room) {
    lost_ = FormatField::load_bits(end_, long_size, order_);
  }
}

bool RecordCursor::next_of_any_kind(Record& record) {
  while (end_ - at_ >= 4) {
    const std::size_t left = end_ - at_;
    const auto [kind, delta] = split_header(load<std::uint32_t>(at_, order_), order_);
    if (kind == kPadding && delta == 0) {
      at_ = end_;
      break;
    }
    const bool is_short = kind != kLongRecord && kind <= kLargestShortKind;
    if (!is_short && left < 8) break;
    const std::uint64_t word = is_short ? 4 * kind : load<std::uint32_t>(at_ + 4, order_);
    if (kind > kPadding) {
      const std::uint64_t stamp = (word << kDeltaBits) + delta;
      time_ = kind == kTimeExtend ? time_ + stamp : widen_stamp(stamp, time_);
      at_ += 8;
      continue;
    }
    const std::uint64_t total = 4 + round_up_to_word(word);
    if (kind == kPadding) {
      // Filler at the end may reach past the committed length.
      time_ += delta;
      at_ += std::min<std::uint64_t>(total, left);
      continue;
    }
    if (total > left || word < 4) break;
    const std::size_t header = is_short ? 4 : 8;
    time_ += delta;
    record = {time_, {at_ + header, total - header}};
    at_ += total;
    return true;
  }
  return false;
}

SubbufferBuilder::SubbufferBuilder(const SubbufferLayout& layout)
    : layout_(layout), bytes_(layout.size) {}

bool SubbufferBuilder::add(const Record& record) {
  if (empty()) set_time(record.time);
  const std::uint64_t delta = record.time - time_;
  if (record.time < time_ || delta >= kStampRange) return false;
  const std::size_t size = round_up_to_word(record.data.size());
  const bool is_short = size != 0 && size <= 4 * RecordCursor::kLargestShortKind;
  const bool extends = delta >> kDeltaBits != 0;
  const std::size_t needed = (extends ? 8 : 0) + (is_short ? 4 : 8) + size;
  // The count of lost events gives way only to a record that needs the whole sub-buffer.
  const std::size_t kept = lost_ && !empty() ? layout_.abi.long_size : 0;
  if (layout_.data_offset + used_ + needed + kept > bytes_.size()) return false;

  if (extends) {
    put_header(kTimeExtend, delta & ((1 << kDeltaBits) - 1));
    put_word(delta >> kDeltaBits);
  }
  put_header(is_short ? size / 4 : kLongRecord, extends ? 0 : delta);
  if (!is_short) put_word(size + 4);
  std::uint8_t* at = bytes_.data() + layout_.data_offset + used_;
  std::fill(std::copy(record.data.begin(), record.data.end(), at), at + size, 0);
  used_ += size;
  time_ = record.time;
  return true;
}

void SubbufferBuilder::mark_loss(std::optional<std::uint64_t> count) {
  if (follows_loss_) count = count && lost_ ? std::optional(*count + *lost_) : std::nullopt;
  follows_loss_ = true;
  lost_ = count;
}

void SubbufferBuilder::set_time(std::uint64_t time) {
  time_ = time;
  store(bytes_.data(), time, layout_.abi.order);
}

Bytes SubbufferBuilder::finish() {
  const std::size_t end = layout_.data_offset + used_;
  std::fill(bytes_.begin() + end, bytes_.end(), 0);
  std::uint64_t commit = used_ | (follows_loss_ ? kFollowsLoss : 0);
  if (lost_ && end + layout_.abi.long_size <= bytes_.size()) {
    commit |= kLostCountStored;
    put_long(end, *lost_);
  }
  put_long(8, commit);
  used_ = 0;
  follows_loss_ = false;
  lost_.reset();
  return bytes_;
}

void SubbufferBuilder::put_header(std::uint32_t kind, std::uint32_t delta) {
  put_word(layout_.abi.order == std::endian::little ? delta << 5 | kind
                                                    : kind << kDeltaBits | delta);
}

void SubbufferBuilder::put_word(std::uint32_t word) {
  store(bytes_.data() + layout_.data_offset + used_, word, layout_.abi.order);
  used_ += 4;
}

void SubbufferBuilder::put_long(std::size_t offset, std::uint64_t value) {
  if (layout_.abi.long_size == 8) {
    store(bytes_.data() + offset, value, layout_.abi.order);
  } else {
    store(bytes_.data() + offset, static_cast<std::uint32_t>(value), layout_.abi.order);
  }
}

}  // namespace weft::kevent
