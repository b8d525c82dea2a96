#pragma once

#include <cstdint>

namespace weft {

// One to one, and each bit of the result depends on all bits. Of a counter, it looks random.
inline std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  return bits ^ bits >> 32;
}

}  // namespace weft
