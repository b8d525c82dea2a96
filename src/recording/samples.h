#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"

// What the watcher saw threads do: a recording's samples.bin. See docs/internals/format.md.
namespace weft {

inline constexpr const char* kSamplesFile = "/samples.bin";

struct Frame {
  std::string function;  // an address, if it has no name
  std::string file;      // empty if unknown
  std::string module;
  std::uint32_t line = 0;
  bool is_inlined = false;  // in the next frame

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Frame&) const = default;
};

// "Cache::get (cache.cpp:41)", "read (libc.so.6)". Not yet escaped.
std::string summary_of(const Frame& frame);

// One way in which one thread spent time. Recordings store the enums' numbers.
struct Activity {
  enum class State : std::uint8_t {
    running,
    runnable,
    blocked,
    // A stack of a running thread. It lies on top of the other states, and stands for the CPU time
    // up to its end.
    on_cpu,
    // These are marks, and no time of the thread's.
    holding,  // a lock that another waited for, up to the unlock that its stack shows
    turn,     // of a process without libweft
  };
  enum class Reason : std::uint8_t {
    none,
    minor_fault,
    major_fault,
    throttled,
    preempted,   // by the other thread
    mutex,       // the other thread, if one is known, held it
    rwlock,      // likewise, for writing
    join,        // it waited for the other thread to end
    stopped,     // by a signal or a debugger
    unfinished,  // a turn that had not ended
  };
  // Why it has no stack.
  enum class Obstacle : std::uint8_t { none, not_permitted, no_sampler };

  std::int32_t pid = 0;
  std::int32_t tid = 0;
  std::string comm;
  State state = State::running;
  Reason reason = Reason::none;
  Obstacle obstacle = Obstacle::none;
  bool is_uninterruptible = false;
  bool is_inferred = false;  // its reason is
  std::string syscall;
  std::string target;  // the file or socket that the call was for
  std::int32_t other_tid = 0;
  std::string other_comm;
  std::vector<std::uint32_t> stack;  // places in SampleChunk::frames, innermost first
  bool is_exact = false;             // the helper library timed this wait

  bool is_mark() const { return state > State::on_cpu; }

  // NOLINTNEXTLINE(modernize-use-nullptr): as above.
  auto operator<=>(const Activity&) const = default;
};

// About a second's worth, which needs nothing from outside itself.
struct SampleChunk {
  struct Sample {
    std::uint64_t begin;  // in ticks
    std::uint64_t end;
    std::uint32_t activity;

    bool operator==(const Sample&) const = default;
  };

  std::vector<Frame> frames;
  std::vector<Activity> activities;
  std::vector<Sample> samples;

  bool operator==(const SampleChunk&) const = default;
};

// A chunk as it is stored and sent.
struct StoredChunk {
  Bytes bytes;          // all of it
  std::uint64_t first;  // the earliest begin
  std::uint64_t last;   // the latest end
};

std::string encode_samples(const SampleChunk& chunk);
// Removes the first chunk from `file`. Nothing if no whole one is there.
std::optional<StoredChunk> take_chunk(Bytes& file);
// Throws an Error if it is damaged.
SampleChunk decode_samples(const StoredChunk& stored);

// Adds whole chunks to a recording's file, or nothing. If that grows past `limit`, which is 0 for
// none, its older half goes, and the result is false.
bool append_samples(const std::string& directory, Bytes chunks, std::uint64_t limit);
inline constexpr const char* kSamplesDropped =
    "the oldest samples of slow spans were deleted to stay within --max-size\nEarly spans may "
    "therefore have no cause.";
// Removes what a killed recorder had written of its last chunk.
void mend_samples(const std::string& directory);

}  // namespace weft
