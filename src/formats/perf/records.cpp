#include "formats/perf/records.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/units.h"

namespace weft::perf {
namespace {

constexpr std::uint64_t kWordSize = 8;
// Above it, a machine with two kinds of core says which.
constexpr std::uint64_t kCounterMask = UINT32_MAX;

FixedParts lay_out(std::uint64_t present, std::initializer_list<std::uint64_t> parts) {
  FixedParts places;
  for (const std::uint64_t part : parts) {
    if ((present & part) == 0) continue;
    const std::uint32_t at = std::exchange(places.size, places.size + kWordSize);
    if (part == PERF_SAMPLE_IP) places.ip = at;
    if (part == PERF_SAMPLE_TID) places.thread = at;
    if (part == PERF_SAMPLE_TIME) places.time = at;
    if (part == PERF_SAMPLE_ADDR) places.address = at;
    if (part == PERF_SAMPLE_CPU) places.cpu = at;
    if (part == PERF_SAMPLE_PERIOD) places.period = at;
    // Only the identifier is in the same place for all events.
    if (part == PERF_SAMPLE_IDENTIFIER || (part == PERF_SAMPLE_ID && places.id == 0))
      places.id = at;
  }
  return places;
}

std::string usual_name(std::uint32_t type, std::uint64_t config) {
  constexpr std::array kHardware = {"cycles",       "instructions", "cache-references",
                                    "cache-misses", "branches",     "branch-misses"};
  constexpr std::array kSoftware = {"cpu-clock",        "task-clock",     "page-faults",
                                    "context-switches", "cpu-migrations", "minor-faults",
                                    "major-faults"};
  if (type == PERF_TYPE_HARDWARE && (config & kCounterMask) < kHardware.size())
    return kHardware.at(config & kCounterMask);
  if (type == PERF_TYPE_SOFTWARE && config < kSoftware.size()) return kSoftware.at(config);
  if (type == PERF_TYPE_TRACEPOINT) return fmt::format("tracepoint-{}", config);
  return fmt::format("event-{}-{:#x}", type, config);
}

Bytes take_words(ByteReader& in, std::uint64_t count, std::uint64_t words_each = 1) {
  return in.take(std::min<std::uint64_t>(count, UINT16_MAX) * words_each * kWordSize);
}

void skip_counts(ByteReader& in, std::uint64_t format) {
  const std::uint64_t count = (format & PERF_FORMAT_GROUP) != 0 ? in.read<std::uint64_t>() : 1;
  take_words(in, std::popcount(format &
                               (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
  take_words(in, count, 1 + std::popcount(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

}  // namespace

Attr::Attr(Bytes stored, std::endian order) {
  // An older perf's is shorter.
  std::array<std::uint8_t, sizeof(perf_event_attr)> bytes{};
  std::copy_n(stored.begin(), std::min(stored.size(), bytes.size()), bytes.begin());
  const auto word = [&](std::size_t offset) { return load<std::uint64_t>(&bytes[offset], order); };
  enum Flag : std::uint8_t {
    kExcludeUser = 4,
    kExcludeKernel = 5,
    kFrequency = 10,
    kSampleIdAll = 18,
    kUseClock = 25,
    kWriteBackward = 27,
  };
  const std::uint64_t flags = word(offsetof(perf_event_attr, read_format) + kWordSize);
  const auto is_set = [&](Flag flag) {
    return (flags >> (order == std::endian::big ? 63 - flag : flag) & 1) != 0;
  };
  type = load<std::uint32_t>(bytes.data(), order);
  config = word(offsetof(perf_event_attr, config));
  sample_type = word(offsetof(perf_event_attr, sample_type));
  read_format = word(offsetof(perf_event_attr, read_format));
  branch_type = word(offsetof(perf_event_attr, branch_sample_type));
  user_registers = word(offsetof(perf_event_attr, sample_regs_user));
  counts_user = !is_set(kExcludeUser);
  counts_kernel = !is_set(kExcludeKernel);
  overwrites = is_set(kWriteBackward);
  name = usual_name(type, config) + (!counts_kernel ? ":u" : !counts_user ? ":k" : "");
  period = word(offsetof(perf_event_attr, sample_period));
  skips_events = is_set(kFrequency) || period > 1;
  if (is_set(kFrequency))
    period = unit() == Unit::nanoseconds && period != 0 ? kSecond / period : 0;
  if (is_set(kUseClock))
    clock = load<std::int32_t>(&bytes[offsetof(perf_event_attr, clockid)], order);
  sample = lay_out(sample_type, {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP, PERF_SAMPLE_TID,
                                 PERF_SAMPLE_TIME, PERF_SAMPLE_ADDR, PERF_SAMPLE_ID,
                                 PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_CPU, PERF_SAMPLE_PERIOD});
  trailer = lay_out(is_set(kSampleIdAll) ? sample_type : 0,
                    {PERF_SAMPLE_TID, PERF_SAMPLE_TIME, PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID,
                     PERF_SAMPLE_CPU, PERF_SAMPLE_IDENTIFIER});
}

Attr::Unit Attr::unit() const {
  if (type == PERF_TYPE_SOFTWARE)
    return config <= PERF_COUNT_SW_TASK_CLOCK ? Unit::nanoseconds : Unit::other;
  const auto is_named = [this](const char* part) { return name.find(part) != std::string::npos; };
  const std::uint64_t counter = config & kCounterMask;
  const bool counts_cycles =
      type == PERF_TYPE_HARDWARE
          ? counter == PERF_COUNT_HW_CPU_CYCLES || counter == PERF_COUNT_HW_REF_CPU_CYCLES
          : name.starts_with("cycles") || is_named("/cycles/") || is_named("/cpu-cycles/") ||
                is_named("/cpu_cycles/");
  return counts_cycles ? Unit::cycles : Unit::other;
}

SampleParts::SampleParts(const Record& record, const Attr& attr) {
  constexpr std::uint64_t kBranchCounters = 1 << 19;  // since Linux 6.8
  ByteReader in(record.bytes.subspan(attr.sample.size), record.order, "a sample");
  if (attr.has(PERF_SAMPLE_READ)) skip_counts(in, attr.read_format);
  if (attr.has(PERF_SAMPLE_CALLCHAIN)) callchain = take_words(in, in.read<std::uint64_t>());
  if (attr.has(PERF_SAMPLE_RAW)) raw = in.take(in.read<std::uint32_t>());
  if (attr.has(PERF_SAMPLE_BRANCH_STACK)) {
    const auto count = in.read<std::uint64_t>();
    if ((attr.branch_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) take_words(in, 1);
    branches = take_words(in, count, 3);
    if ((attr.branch_type & kBranchCounters) != 0) take_words(in, count);
  }
  if (attr.has(PERF_SAMPLE_REGS_USER)) {
    const auto abi = in.read<std::uint64_t>();
    const Bytes values = take_words(in, abi != 0 ? std::popcount(attr.user_registers) : 0);
    if (abi == PERF_SAMPLE_REGS_ABI_64) registers = values;
  }
  if (attr.has(PERF_SAMPLE_STACK_USER)) {
    stack = in.take(in.read<std::uint64_t>());
    if (!stack.empty()) stack = stack.first(std::min(stack.size(), in.read<std::uint64_t>()));
  }
}

}  // namespace weft::perf
