#pragma once

#include <bit>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace weft::dat {

inline constexpr std::string_view kMagic = "\x17\x08\x44tracing";

// Builds bytes in a file's order: the opposite of ByteReader.
struct Encoder {
  std::endian order = std::endian::native;
  std::string bytes;

  template <class Integer>
  Encoder& put(Integer value) {
    bytes.resize(bytes.size() + sizeof value);
    store(bytes.data() + bytes.size() - sizeof value, value, order);
    return *this;
  }
  Encoder& raw(std::string_view text) {
    bytes += text;
    return *this;
  }
  Encoder& c_string(std::string_view text) { return raw(text).put('\0'); }
  template <class Size>
  Encoder& sized(std::string_view text) {
    return put(static_cast<Size>(text.size())).raw(text);
  }
};

}  // namespace weft::dat
