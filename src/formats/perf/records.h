#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "event/event.h"

// The kernel's records, and the descriptions that give their layout. See perf_event_open(2).
namespace weft::perf {

inline constexpr std::uint32_t kRecordHeaderSize = 8;

inline std::string_view up_to_nul(Bytes bytes) {
  return as_text(bytes).substr(0, as_text(bytes).find('\0'));
}

struct Record {
  Bytes bytes;  // with the header
  std::endian order;

  // It must have those bytes.
  template <class Integer>
  Integer at(std::size_t offset) const {
    return load<Integer>(bytes.data() + offset, order);
  }
  std::uint32_t type() const { return at<std::uint32_t>(0); }
  std::uint16_t misc() const { return at<std::uint16_t>(4); }
  unsigned cpu_mode() const { return misc() & PERF_RECORD_MISC_CPUMODE_MASK; }
  ByteReader body() const { return {bytes.subspan(kRecordHeaderSize), order, "a record"}; }
};

// Where the fixed parts of a sample are, or 0 for one that is absent. Other records end with some
// of the same parts, which are counted as if a header came just before them.
struct FixedParts {
  std::uint32_t ip = 0, thread = 0, time = 0, address = 0, id = 0, cpu = 0, period = 0;
  std::uint32_t size = kRecordHeaderSize;
};

// One of the events that perf was asked for: a perf_event_attr.
struct Attr {
  enum class Unit : std::uint8_t { other, nanoseconds, cycles };

  Attr(Bytes stored, std::endian order);

  bool is_tracepoint() const { return type == PERF_TYPE_TRACEPOINT && has(PERF_SAMPLE_RAW); }
  bool is_dummy() const { return type == PERF_TYPE_SOFTWARE && config == PERF_COUNT_SW_DUMMY; }
  bool has(std::uint64_t parts) const { return (sample_type & parts) != 0; }
  bool has_stacks() const { return has(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER); }
  Unit unit() const;  // of its period

  std::string name;  // made from the numbers, until the file gives one
  std::uint32_t type;
  std::uint64_t config, sample_type, read_format, branch_type, user_registers;
  std::uint64_t period;  // of a sample that does not say; 0 if unknown
  bool skips_events;     // it takes one in so many
  bool counts_user, counts_kernel;
  bool overwrites;  // its rings drop their oldest records, and are stored newest first
  std::optional<std::int32_t> clock;  // a clockid_t, unless it is perf's own
  FixedParts sample, trailer;
};

// `--off-cpu` adds its totals as samples, at times from this one on.
inline constexpr std::uint64_t kTimeOfTotals = ~std::uint64_t{0} << 32;

// Who wrote a record, and when.
struct Origin {
  const Attr* attr = nullptr;
  std::uint64_t time = 0;  // 0 for what perf found in /proc
  std::int32_t pid = kNoThread, tid = kNoThread, cpu = kNoCpu;
};

// The parts of a sample that vary in size. Each is empty if absent.
struct SampleParts {
  // Throws an Error if they do not fit in the record.
  SampleParts(const Record& record, const Attr& attr);

  Bytes callchain, raw, branches;
  Bytes registers;  // only of a 64-bit program
  Bytes stack;
};

}  // namespace weft::perf
