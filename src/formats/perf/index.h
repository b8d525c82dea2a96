#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "formats/perf/places.h"

namespace weft::perf {

// After those of the attrs, in their order, a file's types of event are these.
enum class OwnType : std::uint8_t { switch_in, switch_out, exit };
inline constexpr std::size_t kOwnTypes = 3;

// Stacks lie end to end in an array of 32-bit words. Each is a number of frames, the place of its
// thread in Index::threads, and a PlaceId for each frame. The first has no frames.
using StackAt = std::uint64_t;

// A sample's own fields lie just before its stack, so that the file need not be read again.
struct SampleFields {
  std::uint64_t ip, period;
};

// One event.
struct Row {
  std::uint64_t time;
  // A tracepoint's own record, or else the whole one. Null if SampleFields has all that is shown.
  const std::uint8_t* data;
  StackAt stack;
  std::int32_t tid;
  std::uint16_t size;
  std::uint16_t type;
};

// A sample that stands for time on a CPU.
struct Tick {
  std::uint64_t time;
  StackAt stack;
};

struct CpuRows {
  struct Block {
    std::uint64_t first;  // among all rows
    std::uint32_t count;
    std::uint64_t time;  // of its first row
  };
  struct Gap {
    std::uint64_t from, until;
    std::optional<std::uint64_t> count;
    LossReason reason;
    bool is_final = false;
  };

  std::vector<Block> blocks;
  std::uint64_t count = 0;
  std::vector<Gap> gaps;  // by their start
};

// What one pass in time order has found. The arrays last as long as the PerfFile.
struct Index {
  std::span<const PlaceId> places_of(StackAt stack) const {
    return stacks.subspan(stack + 2, stacks[stack]);
  }

  const std::uint8_t* fields_of(StackAt stack) const {
    return reinterpret_cast<const std::uint8_t*>(&stacks[stack]) - sizeof(SampleFields);
  }

  std::map<std::int32_t, CpuRows> cpus;  // kNoCpu has the events that do not say
  std::span<const Row> rows;
  std::span<const std::uint32_t> stacks;
  std::span<const Tick> ticks;  // in order
  double ns_per_period = 1;
  std::vector<ThreadRecord> threads;  // in order; one without a name only gives the process
  std::array<bool, kOwnTypes> has_own{};
};

Index build_index(PerfFile& file, Places& places);

}  // namespace weft::perf
