#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "event/problems.h"
#include "event/trace.h"
#include "recording/manifest.h"
#include "recording/threads.h"
#include "timeline/machine.h"
#include "timeline/samples.h"

namespace weft {

// A path that the user gave: a recording, a tree of CTF traces or a trace.dat.
struct Input {
  std::string path;
  std::int64_t offset = 0;  // the user's own correction to its times

  // Filled in by opening it.
  std::string name;  // the path's last component
  std::uint32_t cpu_count = 0;
  std::optional<Manifest> manifest;  // of a recording
  TimeOptions time;                  // of a recording: from its ticks to the timeline

  std::int64_t time_of(Ticks ticks) const;
};

// A trace that events point to, and the input that has it.
struct Original {
  const Trace* trace;
  std::size_t input;
};

// One trace of an input, and its place in time.
struct Part {
  std::unique_ptr<Trace> trace;
  std::size_t input = 0;
  std::size_t machine = 0;
  std::string host;  // its machine's name; empty if unknown
  TimeOptions time;
  bool in_nanoseconds = true;           // false if its times are bare counts
  std::optional<std::int64_t> to_wall;  // added to an event's time, gives Unix time
  std::vector<ThreadRecord> threads;    // who its threads were, if weft recorded it
  WallSteps wall_steps;                 // which correct `to_wall`

  bool ends_early = false;      // as its machine's Machine::ended_early says
  std::vector<Original> saves;  // the oldest first, if `trace` joins several
  std::vector<std::shared_ptr<const SampleFile>> samples;  // of its threads, likewise
  bool has_inner_samples = false;  // their ids are the keys of `threads`, and not the kernel's

  std::vector<Original> originals() const {
    return saves.empty() ? std::vector<Original>{{trace.get(), input}} : saves;
  }
  std::vector<const Trace*> original_traces() const;

  // The Unix time of a time on the timeline. Without `to_wall`, that is taken to be 0.
  std::int64_t wall_at(std::int64_t ts) const {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(ts) + to_wall.value_or(0) +
                                     ahead_at(wall_steps, ts));
  }
};

struct TimelineOptions {
  bool raw_times = false;  // as stored, with nothing applied
  bool align = false;      // the first event is at 0
  // A lone recording of program events is scaled by its CTF clock, as babeltrace2 does it. That can
  // differ from the recording's own scale by a nanosecond.
  bool ctf_clock = false;
  // A trace.dat that is given as such has only the one name a task that trace-cmd sees.
  bool trace_cmd_names = false;
};

// Inputs, opened and put on one clock.
struct Timeline {
  std::vector<Input> inputs;
  std::vector<Part> parts;  // by Trace::index, in the order that breaks ties
  std::vector<Machine> machines{1};

  const Part& part_of(const Stream& stream) const { return parts[stream.trace->index]; }
  const Input& input_of(const Part& part) const { return inputs[part.input]; }
  const Machine& machine_of(const Part& part) const { return machines[part.machine]; }
  const Machine& machine_of(const Stream& stream) const { return machine_of(part_of(stream)); }
  bool has_recording() const;
  std::int64_t time_of(Ticks ticks, const Part& part) const;

  // The time of the earliest event or loss, if there is any.
  std::optional<std::int64_t> first_time() const;
};

// With no inputs, opens trace.weft or else trace.dat. Throws if an input cannot be read at all.
// `problems` must outlive the result.
Timeline open_timeline(std::vector<Input> inputs, const TimelineOptions& options,
                       Problems& problems);

}  // namespace weft
