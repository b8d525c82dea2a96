#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "base/digits.h"

namespace weft {

// Copies text and returns its end. Short texts, the usual ones, need no call to memcpy.
inline char* put_text(char* at, std::string_view text) {
  const std::size_t size = text.size();
  const auto copy_both_ends = [&]<std::size_t kWidth> {
    std::memcpy(at, text.data(), kWidth);
    std::memcpy(at + size - kWidth, text.data() + size - kWidth, kWidth);
  };
  if (__builtin_constant_p(size) != 0 || size > 32) {
    if (size != 0) std::memcpy(at, text.data(), size);
  } else if (size >= 16) {
    copy_both_ends.operator()<16>();
  } else if (size >= 8) {
    copy_both_ends.operator()<8>();
  } else if (size >= 4) {
    copy_both_ends.operator()<4>();
  } else if (size != 0) {
    at[0] = text[0];
    at[size / 2] = text[size / 2];
    at[size - 1] = text[size - 1];
  }
  return at + size;
}

// Text that is worked out once and copied often. It is padded, so that a copy is whole blocks.
class Snippet {
 public:
  static constexpr std::size_t kBlock = 32;

  Snippet() : Snippet(std::string_view()) {}
  explicit Snippet(std::string_view text) : size_(text.size()), padded_(text) {
    padded_.append(kBlock, '\0');
  }

  std::string_view view() const { return {padded_.data(), size_}; }
  std::size_t size() const { return size_; }
  // What put() needs at `at`.
  std::size_t room() const { return size_ + kBlock; }

  char* put(char* at) const {
    const std::size_t size = size_;
    const char* from = padded_.data();
    std::memcpy(at, from, kBlock);
    for (std::size_t done = kBlock; done < size; done += kBlock) [[unlikely]] {
        std::memcpy(at + done, from + done, kBlock);
      }
    return at + size;
  }

 private:
  std::size_t size_;
  std::string padded_;
};

// A growing buffer for bulk output. Hot code asks for room once with reserve(), writes through the
// pointer with the put_ functions, and calls commit().
class TextBuffer {
 public:
  char* reserve(std::size_t size) {
    if (static_cast<std::size_t>(limit_ - end_) < size) [[unlikely]]
      grow(size);
    return end_;
  }
  void commit(char* end) { end_ = end; }

  void append(char c) {
    char* at = reserve(1);
    *at = c;
    end_ = at + 1;
  }
  void append(std::string_view text) { end_ = put_text(reserve(text.size()), text); }
  void append(const Snippet& text) { end_ = text.put(reserve(text.room())); }
  void append(std::size_t count, char c) {
    if (count == 0) return;
    std::memset(reserve(count), c, count);
    end_ += count;
  }
  void append_unsigned(std::uint64_t value) { end_ = put_unsigned(reserve(kNumberRoom), value); }
  void append_signed(std::int64_t value) { end_ = put_signed(reserve(kNumberRoom), value); }
  void append_hex(std::uint64_t value) { end_ = put_hex(reserve(kNumberRoom), value); }

  std::size_t size() const { return end_ - storage_.get(); }
  std::string_view view() const { return {storage_.get(), size()}; }
  void truncate(std::size_t size) { end_ = storage_.get() + size; }
  void clear() { truncate(0); }

 private:
  void grow(std::size_t extra);

  std::unique_ptr<char[]> storage_;
  char* end_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace weft
