#pragma once

#include <weft/detail/abi.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

// The bytes before an event's fields, the same in a ring and on disk: see docs/internals/format.md.
namespace weft::ring {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::uint32_t kCompactIds = 30;
inline constexpr std::uint32_t kWideIdForm = 30;
inline constexpr std::uint32_t kFullTimeForm = 31;
inline constexpr int kTimeBits = 27;
inline constexpr std::size_t kCompactHeaderSize = 8;
inline constexpr std::size_t kWideHeaderSize = 10;
inline constexpr std::size_t kFullHeaderSize = 15;
inline constexpr std::size_t kLargestPayload = 64 << 10;

// Events with these ids have no fields. Each stands in a ring for one that could not be written,
// and reaches the disk as a loss.
inline constexpr std::uint32_t kTooBigId = 0xffff;
inline constexpr std::uint32_t kUndescribedId = 0xfffe;
// In such an event's header, in place of the thread: what was lost was no begin or end of a span.
inline constexpr std::uint32_t kNoSpanThread = UINT32_MAX;

// The header's last 32 bits. Thread ids have at most 22, which leaves room for kBusy.
constexpr std::uint32_t thread_word(std::uint32_t pid_namespace, std::uint32_t vtid) {
  return pid_namespace << 24 | vtid;
}
constexpr std::uint32_t namespace_in(std::uint32_t word) {
  return word >> 24;
}
constexpr std::uint32_t vtid_in(std::uint32_t word) {
  return word & 0x7fffff;
}

// The header's first 32 bits, and above them the id for the form that needs it there.
constexpr std::uint64_t header_start(std::uint32_t form, std::uint64_t time, std::uint32_t id) {
  return std::uint64_t{id} << 32 | static_cast<std::uint32_t>(time << 5 | form);
}

constexpr bool time_is_near(std::uint64_t time, std::uint64_t previous) {
  return (time - previous) >> kTimeBits == 0;
}

// Writes the shortest header that can follow an event at `previous` or later; returns its size.
inline std::size_t encode_header(std::uint8_t (&out)[kFullHeaderSize], std::uint32_t id,
                                 std::uint64_t time, std::uint64_t previous, std::uint32_t thread) {
  std::size_t size = id < kCompactIds ? kCompactHeaderSize : kWideHeaderSize;
  std::uint64_t start = header_start(id < kCompactIds ? id : kWideIdForm, time, id);
  if (!time_is_near(time, previous)) {
    size = kFullHeaderSize;
    start = kFullTimeForm | id << 8 | time << 24;
    std::memcpy(out + 3, &time, 8);
  }
  std::memcpy(out, &start, 8);
  std::memcpy(out + size - 4, &thread, 4);
  return size;
}

struct EventHeader {
  std::uint32_t id;
  std::uint32_t size;
  std::uint64_t time;
};

inline bool has_compact_id(const std::uint8_t* at, std::uint32_t id) {
  return (*at & 31U) == id;
}

// Where the id is, in a header of `size` bytes that is not compact.
constexpr std::size_t id_offset(std::size_t size) {
  return size == kWideHeaderSize ? 4 : 1;
}

// Reads up to kFullHeaderSize bytes.
inline EventHeader decode_header(const std::uint8_t* at, std::uint64_t previous) {
  std::uint32_t first;
  std::memcpy(&first, at, 4);
  const std::uint32_t form = first & 31;
  std::uint64_t time = previous + (((first >> 5) - previous) & ((1U << kTimeBits) - 1));
  if (form < kCompactIds) [[likely]]
    return {form, kCompactHeaderSize, time};
  std::uint16_t id;
  std::memcpy(&id, at + id_offset(form == kWideIdForm ? kWideHeaderSize : kFullHeaderSize), 2);
  if (form == kWideIdForm) return {id, kWideHeaderSize, time};
  std::memcpy(&time, at + 3, 8);
  return {id, kFullHeaderSize, time};
}

}  // namespace weft::ring
