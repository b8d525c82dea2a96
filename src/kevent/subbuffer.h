#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "kevent/format.h"

// The sub-buffers (pages) of ftrace's ring buffer.
//
// A sub-buffer is a base time, a commit word with the length and the loss flags, and records. A
// record starts with 32 bits: 5 for its type or length, and 27 for the time since the one before.
namespace weft::kevent {

struct SubbufferLayout {
  Abi abi;
  std::uint32_t data_offset = 8 + sizeof(long);
  std::uint32_t size = 4096;

  // From events/header_page. Throws an Error if that makes no sense.
  static SubbufferLayout parse(std::string_view header_page,
                               std::endian order = std::endian::native);
};

struct Record {
  std::uint64_t time = 0;  // as the trace clock gave it
  Bytes data;
};

// Walks one untrusted sub-buffer.
class RecordCursor {
 public:
  RecordCursor() = default;
  // `subbuffer` may be cut short; the whole records in it are still given.
  RecordCursor(Bytes subbuffer, const SubbufferLayout& layout);

  // Moves to the next data record. Returns false at the end, or at damage.
  bool next(Record& record) {
    return order_ == std::endian::little ? next<std::endian::little>(record)
                                         : next<std::endian::big>(record);
  }

  // For a caller that knows the byte order.
  template <std::endian kOrder>
  bool next(Record& record) {
    if (end_ - at_ < 4) return false;
    const auto [kind, delta] = split_header(load<std::uint32_t>(at_, kOrder), kOrder);
    const std::uint32_t size = 4 * kind;
    if (kind - 1 >= kLargestShortKind || size + 4 > static_cast<std::size_t>(end_ - at_))
        [[unlikely]] {
      // Through a copy, so that this cursor and `record` can stay in registers.
      RecordCursor copy = *this;
      Record found;
      const bool more = copy.next_of_any_kind(found);
      *this = copy;
      record = found;
      return more;
    }
    time_ += delta;
    record = {time_, {at_ + 4, size}};
    at_ += 4 + size;
    return true;
  }

  // The base time at first, then that of the last record passed.
  std::uint64_t time() const { return time_; }
  // Whether events were overwritten before this sub-buffer, and how many if that is stored.
  bool follows_loss() const { return follows_loss_; }
  std::optional<std::uint64_t> lost() const {
    return lost_ != 0 ? std::optional(lost_) : std::nullopt;
  }
  // After next() has returned false: whether it stopped short of the committed length.
  bool damaged() const { return damaged_ || at_ != end_; }
  const std::uint8_t* position() const { return at_; }

  static constexpr std::uint32_t kLargestShortKind = 28;

 private:
  struct Header {
    std::uint32_t kind;
    std::uint32_t delta;
  };
  static Header split_header(std::uint32_t word, std::endian order) {
    return order == std::endian::little ? Header{word & 31, word >> 5}
                                        : Header{word >> 27, word & 0x7ffffff};
  }
  bool next_of_any_kind(Record& record);

  const std::uint8_t* at_ = nullptr;
  const std::uint8_t* end_ = nullptr;
  std::uint64_t time_ = 0;
  std::uint64_t lost_ = 0;
  std::endian order_ = std::endian::native;
  bool follows_loss_ = false;
  bool damaged_ = false;
};

// Packs records into sub-buffers, one at a time.
class SubbufferBuilder {
 public:
  explicit SubbufferBuilder(const SubbufferLayout& layout);

  // Returns false if the record needs a new sub-buffer: this one is full, or time went backwards.
  bool add(const Record& record);
  // Before the first record: says that events were lost before this sub-buffer.
  void mark_loss(std::optional<std::uint64_t> count);
  bool empty() const { return used_ == 0; }
  bool follows_loss() const { return follows_loss_; }
  // For a sub-buffer that may stay without records.
  void set_time(std::uint64_t time);

  // The whole sub-buffer, valid until the next call. The builder starts a new one.
  Bytes finish();

 private:
  void put_header(std::uint32_t kind, std::uint32_t delta);
  void put_word(std::uint32_t word);
  void put_long(std::size_t offset, std::uint64_t value);

  SubbufferLayout layout_;
  std::vector<std::uint8_t> bytes_;
  std::size_t used_ = 0;
  std::uint64_t time_ = 0;
  bool follows_loss_ = false;
  std::optional<std::uint64_t> lost_;
};

}  // namespace weft::kevent
