#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace weft {

using Bytes = std::span<const std::uint8_t>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

template <class Integer>
constexpr Integer swap_bytes(Integer value) {
  if constexpr (sizeof value == 2) return static_cast<Integer>(__builtin_bswap16(value));
  if constexpr (sizeof value == 4) return static_cast<Integer>(__builtin_bswap32(value));
  if constexpr (sizeof value == 8) return static_cast<Integer>(__builtin_bswap64(value));
  return value;
}

// Unaligned and unchecked.
template <class Integer>
Integer load(const void* at, std::endian order = std::endian::native) {
  Integer value;
  std::memcpy(&value, at, sizeof value);
  return order == std::endian::native ? value : swap_bytes(value);
}

template <class Integer>
void store(void* at, Integer value, std::endian order = std::endian::native) {
  if (order != std::endian::native) value = swap_bytes(value);
  std::memcpy(at, &value, sizeof value);
}

// A cursor over untrusted bytes. Reading past the end throws an Error that gives the place.
class ByteReader {
 public:
  // `where` names the input in messages and must outlive the reader; `base` is the offset of
  // `bytes` in that input.
  ByteReader(Bytes bytes, std::endian order, std::string_view where, std::uint64_t base = 0)
      : bytes_(bytes), order_(order), where_(where), base_(base) {}

  template <class Integer>
  Integer read() {
    return load<Integer>(take(sizeof(Integer)).data(), order_);
  }

  Bytes take(std::uint64_t size) {
    if (size > remaining()) fail_short(size);
    position_ += size;
    return bytes_.subspan(position_ - size, size);
  }

  // Text up to a NUL, which is consumed.
  std::string_view c_string();

  std::size_t remaining() const { return bytes_.size() - position_; }
  std::uint64_t offset() const { return base_ + position_; }
  std::endian order() const { return order_; }

 private:
  [[noreturn]] void fail_short(std::uint64_t wanted) const;

  Bytes bytes_;
  std::endian order_;
  std::string_view where_;
  std::uint64_t base_;
  std::size_t position_ = 0;
};

}  // namespace weft
