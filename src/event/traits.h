#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

// What a reader states about its traces, so that no other code has to ask which format they have.
struct Traits {
  enum class Gaps : std::uint8_t {
    stated,  // a loss gives both ends of its gap: its own time, and `until`
    // A loss has the time of the first event after the gap, which began at its stream's event
    // before that.
    since_previous_event,
  };
  enum class Threads : std::uint8_t {
    in_contexts,  // each event's contexts say who wrote it, or a recording's table of threads does
    // Event::tid is the kernel's id, and 0 the idle task. Names come from the trace's lists and
    // from the scheduler's events.
    kernel_tasks,
  };

  // The program whose times are a trace's "own". Traces of one tool keep their own times when they
  // are merged, and any other moves to their clock.
  std::string_view tool;
  Gaps gaps = Gaps::stated;
  bool full_is_final = false;  // a stream has nothing more after a loss for LossReason::full
  bool mixes_cpus = false;     // a source may yield the events of several CPUs' streams
  Threads threads = Threads::in_contexts;
  bool has_symbols = false;  // Trace::symbol_at() may name an address in a field
  // Events have a body of text and ftrace's common fields, and their lines are trace-cmd's.
  bool prints_as_ftrace = false;

  bool has_kernel_tasks() const { return threads == Threads::kernel_tasks; }
};

inline constexpr Traits kCtfTraits{.tool = "babeltrace2"};

// Of the kernel's own buffers, whether stored or live.
inline constexpr Traits kFtraceTraits{.tool = "trace-cmd",
                                      .gaps = Traits::Gaps::since_previous_event,
                                      .full_is_final = true,
                                      .threads = Traits::Threads::kernel_tasks,
                                      .has_symbols = true,
                                      .prints_as_ftrace = true};

}  // namespace weft
