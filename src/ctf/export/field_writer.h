#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "base/text_buffer.h"

namespace weft::ctf {

// The bytes of fields of plain classes.
class FieldWriter {
 public:
  void number(std::uint64_t value, std::uint64_t bits, std::endian order = std::endian::little) {
    const std::size_t size = (bits + 7) / 8;
    char* at = buffer_.reserve(sizeof value);
    store(at, order == std::endian::big ? value << (64 - 8 * size) : value, order);
    buffer_.commit(at + size);
    spare_bits_ = 8 * size - bits;
  }
  void bytes(std::string_view data) {
    buffer_.append(data);
    spare_bits_ = 0;
  }
  // Up to the first NUL, and a NUL.
  void string(std::string_view text) {
    bytes(text.substr(0, text.find('\0')));
    buffer_.append('\0');
  }
  // A structure or an array starts.
  void align() { spare_bits_ = 0; }
  void overwrite(std::size_t offset, std::uint32_t value) {
    store(buffer_.reserve(0) - (buffer_.size() - offset), value, std::endian::little);
  }
  void clear() {
    buffer_.clear();
    spare_bits_ = 0;
  }

  std::string_view view() const { return buffer_.view(); }
  // The unused bits of the last byte. A packet's content must end before them.
  std::uint64_t spare_bits() const { return spare_bits_; }

 private:
  TextBuffer buffer_;
  std::uint64_t spare_bits_ = 0;
};

}  // namespace weft::ctf
