#pragma once

#include <weft/detail/abi.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// The bytes before an event's fields, the same in a ring and on disk: see docs/format.md.
namespace weft::ring {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::uint32_t kCompactIds = 30;
inline constexpr std::uint32_t kWideIdForm = 30;
inline constexpr std::uint32_t kFullTimeForm = 31;
inline constexpr int kTimeBits = 27;
inline constexpr std::size_t kCompactHeaderSize = 8;
inline constexpr std::size_t kWideHeaderSize = 10;
inline constexpr std::size_t kFullHeaderSize = 18;
inline constexpr std::size_t kLargestPayload = 64 << 10;

// Events with these ids have no fields. Each stands in a ring for one that could not be written,
// and reaches the disk as a loss.
inline constexpr std::uint32_t kTooBigId = 0xffff;
inline constexpr std::uint32_t kUndescribedId = 0xfffe;

// The header's last 32 bits. Thread ids have at most 22, which leaves room for kBusy.
constexpr std::uint32_t thread_word(std::uint32_t pid_namespace, std::uint32_t vtid) {
  return vtid << 8 | pid_namespace;
}

// The header's first 32 bits, and above them the id for the forms that need it there.
constexpr std::uint64_t header_start(std::uint32_t form, std::uint64_t time, std::uint32_t id) {
  return std::uint64_t{id} << 32 | static_cast<std::uint32_t>(time << 5 | form);
}

constexpr bool time_is_near(std::uint64_t time, std::uint64_t previous) {
  return (time - previous) >> kTimeBits == 0;
}

// Writes the shortest header that can follow an event at `previous` or later; returns its size.
inline std::size_t encode_header(std::uint8_t (&out)[kFullHeaderSize], std::uint32_t id,
                                 std::uint64_t time, std::uint64_t previous, std::uint32_t thread) {
  const bool near = time_is_near(time, previous);
  const std::uint32_t form = !near ? kFullTimeForm : id < kCompactIds ? id : kWideIdForm;
  const std::uint64_t first = header_start(form, near ? time : 0, id);
  const std::size_t size = !near              ? kFullHeaderSize
                           : id < kCompactIds ? kCompactHeaderSize
                                              : kWideHeaderSize;
  std::memcpy(out, &first, 6);
  std::memcpy(out + 6, &time, 8);
  std::memcpy(out + size - 4, &thread, 4);
  return size;
}

struct EventHeader {
  std::uint32_t id;
  std::uint32_t size;
  std::uint64_t time;
};

// Reads up to kFullHeaderSize bytes.
inline EventHeader decode_header(const std::uint8_t* at, std::uint64_t previous) {
  std::uint32_t first;
  std::memcpy(&first, at, 4);
  const std::uint32_t form = first & 31;
  std::uint64_t time = previous + (((first >> 5) - previous) & ((1U << kTimeBits) - 1));
  if (form < kCompactIds) [[likely]]
    return {form, kCompactHeaderSize, time};
  std::uint16_t id;
  std::memcpy(&id, at + 4, 2);
  if (form == kWideIdForm) return {id, kWideHeaderSize, time};
  std::memcpy(&time, at + 6, 8);
  return {id, kFullHeaderSize, time};
}

}  // namespace weft::ring
