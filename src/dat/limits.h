#pragma once

#include <algorithm>
#include <cstdint>

#include "base/error.h"

// What the reader accepts; docs/reference/limits.md states these. Sizes are checked before anything
// is allocated or decompressed.
namespace weft::dat {

inline constexpr std::uint32_t kMostCpus = 16384;
inline constexpr std::size_t kMostBuffers = 1024;
inline constexpr std::size_t kMostStreams = 65536;
inline constexpr std::size_t kMostOptions = 1 << 20;
inline constexpr std::size_t kMostFormats = 1 << 17;  // systems count too
inline constexpr std::uint32_t kSmallestSubbuffer = 64;
inline constexpr std::uint32_t kLargestSubbuffer = 8 << 20;
// Decompressed: each metadata section, all the options together, and a latency tracer's text.
inline constexpr std::uint64_t kLargestSection = 128 << 20;

// Decompressed. trace-cmd puts ten sub-buffers in a chunk, and a merge holds one of each stream.
inline std::uint64_t largest_chunk(std::uint32_t subbuffer_size, std::size_t streams) {
  const std::uint64_t share = (std::uint64_t{4} << 30) / std::max<std::size_t>(streams, 1);
  return std::min(share, std::max<std::uint64_t>(16 << 20, std::uint64_t{10} * subbuffer_size));
}

// The file is refused as a whole, where an Error would cost only the damaged part.
class Refusal : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft::dat
