#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/file.h"
#include "event/problems.h"
#include "recording/samples.h"

// The watcher's samples of a recording, on the timeline. They are no events, so commands that print
// or count events do not see them unless add_sample_events() is called. A trace of a sampling
// profiler gives its own in the same way.
namespace weft {

struct Part;
struct Timeline;

struct SampleFile {
  // Throws if it cannot be read. `problems` must outlive it.
  SampleFile(std::string its_path, Problems& its_problems);

  const std::string path;
  Problems& problems;
  const MappedFile mapping;
  std::vector<StoredChunk> chunks;
};

// One stretch of a thread's time. A stack on the CPU was taken at its end.
struct Sample {
  std::int64_t begin;
  std::int64_t end;
  const SampleChunk& chunk;
  const Activity& activity;

  // The part of it that lies between two times. A stack on the CPU counts whole or not at all.
  std::int64_t ns_between(std::int64_t from, std::int64_t to) const;
  // Between two looks, the order of a thread's sleeps and runs is a guess. It is a wrong one if a
  // sleep reaches past both ends of a span that the thread wrote.
  bool sleeps_through(std::int64_t span_begin, std::int64_t span_end) const;
  std::vector<Frame> stack() const;
};

// Whether to give the samples for which Activity::is_mark() holds, beside the others.
enum class Marks : std::uint8_t { skipped, included };

// The samples of a chunk, with the times that `time_of` gives.
template <class TimeOf, class Visit>
void for_each_sample(const SampleChunk& chunk, TimeOf time_of, Visit visit,
                     Marks marks = Marks::skipped) {
  for (const SampleChunk::Sample& stored : chunk.samples) {
    if (marks == Marks::skipped && chunk.activities[stored.activity].is_mark()) continue;
    const std::int64_t begin = time_of(stored.begin);
    const std::int64_t end = time_of(stored.end);
    if (std::int64_t ns = 0; !__builtin_sub_overflow(end, begin, &ns) && ns >= 0)
      visit(Sample{begin, end, chunk, chunk.activities[stored.activity]});
  }
}

// Those of a part that touch a range of times. Each thread's states come in order, and so do its
// stacks on the CPU. A sample lasts only for the call.
void read_samples(const Timeline& timeline, const Part& part, std::int64_t from, std::int64_t to,
                  const std::function<void(const Sample&)>& visit, Marks marks = Marks::skipped);

// The chunks that hold those, for a reader that works each activity out once.
void read_sample_chunks(const Timeline& timeline, const Part& part, std::int64_t from,
                        std::int64_t to, const std::function<void(const SampleChunk&)>& visit);
bool has_samples(const Part& part);

// "running", "on_cpu".
std::string_view name_of(Activity::State state);
// "mutex", "minor_fault"; empty for none.
std::string_view name_of(Activity::Reason reason);
// "blocked in futex", "throttled".
std::string summary_of(const Activity& activity);

inline constexpr const char* kSampleEvent = "weft:sample";
// Adds parts in which the samples are events. The timeline must not move afterwards.
void add_sample_events(Timeline& timeline);

}  // namespace weft
