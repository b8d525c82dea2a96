#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

namespace weft {

// A growing buffer for bulk output. Hot code asks for room once with reserve(), writes through the
// pointer, and calls commit().
class TextBuffer {
 public:
  char* reserve(std::size_t size) {
    if (static_cast<std::size_t>(limit_ - end_) < size) grow(size);
    return end_;
  }
  void commit(char* end) { end_ = end; }

  void append(char c) {
    *reserve(1) = c;
    ++end_;
  }
  void append(std::string_view text) {
    if (text.empty()) return;
    std::memcpy(reserve(text.size()), text.data(), text.size());
    end_ += text.size();
  }
  void append(std::size_t count, char c) {
    if (count == 0) return;
    std::memset(reserve(count), c, count);
    end_ += count;
  }
  void append_unsigned(std::uint64_t value) { append_number(value, 10); }
  void append_signed(std::int64_t value) { append_number(value, 10); }
  void append_hex(std::uint64_t value) { append_number(value, 16); }

  std::size_t size() const { return end_ - storage_.get(); }
  std::string_view view() const { return {storage_.get(), size()}; }
  void truncate(std::size_t size) { end_ = storage_.get() + size; }
  void clear() { truncate(0); }

 private:
  template <class Integer>
  void append_number(Integer value, int base) {
    char* at = reserve(24);
    end_ = std::to_chars(at, at + 24, value, base).ptr;
  }
  void grow(std::size_t extra);

  std::unique_ptr<char[]> storage_;
  char* end_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace weft
