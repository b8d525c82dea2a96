#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "event/event_type.h"
#include "event/source.h"
#include "event/thread_record.h"
#include "event/traits.h"
#include "event/wall_steps.h"

namespace weft {

struct ShiftTable;
class TraceStacks;
namespace kevent {
class Kernel;
}

// What a trace says about its clock. Its "own time" is the time that its own tool prints.
struct ClockInfo {
  std::string name;            // as ftrace names clocks where one fits: "mono", "x86-tsc", "local"
  std::string boot_id;         // empty if unknown
  bool in_nanoseconds = true;  // false if own time is a bare count, or the trace has no times
  bool has_times = true;
  // Own time of the raw value 0: a CTF clock's offset, or a trace.dat's DATE and OFFSET.
  std::int64_t zero = 0;
  // Added to own time, gives Unix time.
  std::optional<std::int64_t> to_wall;
  std::uint64_t trace_id = 0;    // TRACEID
  std::uint64_t shifted_to = 0;  // the trace_id whose clock a shift table puts this trace on
  WallSteps wall_steps;          // at own times
};

// Which times a source gives its events. By default, the trace's own.
struct TimeOptions {
  // Replaces the trace's own conversion, after any shift table: (raw - origin) * mult >> shift.
  struct Rescale {
    std::uint64_t origin = 0;
    std::uint64_t mult = 1;
    std::uint32_t shift = 0;
  };

  bool raw = false;  // the stored values, with nothing applied
  std::optional<Rescale> rescale;
  std::int64_t offset = 0;  // added last
  // Replaces the trace's own shift table. It must outlive the sources.
  const ShiftTable* shift = nullptr;
};

// As uname gives them; empty if unknown.
struct KernelFacts {
  std::string release;
  std::string machine;
};

// A virtual machine that was traced along with its host.
struct Guest {
  struct Cpu {
    std::uint32_t number;
    std::int32_t host_thread;
  };

  std::string name;
  std::uint64_t trace_id = 0;
  std::vector<Cpu> cpus;
};

// One opened trace, of any format. A reader fills in or overrides only what its files can say.
class Trace {
 public:
  virtual ~Trace() = default;

  Traits traits;
  std::string path;
  std::string host;  // empty if unknown
  KernelFacts kernel;
  ClockInfo clock;
  std::uint32_t cpu_count = 0;
  std::vector<std::string> instances;                     // named ftrace instances, in file order
  std::unordered_map<std::int32_t, std::string> comms;    // by thread, as the file lists them
  std::unordered_map<std::int32_t, std::int32_t> groups;  // thread to process, likewise
  std::string text_preamble;       // what trace-cmd prints for this file before its cpus= line
  std::string latency_text;        // what a latency tracer wrote in place of events
  std::vector<std::string> hooks;  // pairs of events for `profile`, as -H takes them
  std::optional<std::string> peer_record;  // what weft noted in a peer's file, for decode_peer()
  std::uint32_t index = 0;                 // its place among the timeline's traces, which sets it

  virtual const std::vector<const EventType*>& types() const = 0;

  // A new reader for each stream, in the order that breaks ties between equal times.
  virtual std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions& time) const = 0;

  // The structure, options and clocks, for people. Text from the trace is not yet escaped.
  virtual std::string describe() const = 0;

  // The time that a source would give an event with this raw time, if the trace can say.
  virtual std::optional<std::int64_t> time_of(std::uint64_t /*raw*/, const TimeOptions&) const {
    return std::nullopt;
  }

  // The kernel symbol that holds an address; empty if none is known.
  virtual std::string_view symbol_at(std::uint64_t /*address*/) const { return {}; }
  // All of them, for the host that runs this kernel as its guest.
  virtual const kevent::Kernel* kernel_symbols() const { return nullptr; }

  // Null unless its events carry stacks of their own.
  virtual const TraceStacks* stacks() const { return nullptr; }

  // Who its threads were over time, where it knows more than `comms` and `groups` can hold.
  virtual std::vector<ThreadRecord> thread_history() const { return {}; }

  // False if a file of it could have lost its end without a report of damage.
  virtual bool notices_cuts() const { return true; }

  // What puts its times on the clock of the trace `clock.shifted_to`; null if it has none.
  virtual const ShiftTable* shift_table() const { return nullptr; }
  virtual std::vector<Guest> guests() const { return {}; }
  // If `other` is among its guests, its KVM events will show that kernel's symbols. Call it before
  // reading; `other` must then last as long as this trace's events.
  virtual void link_guest(const Trace& /*other*/) {}
};

}  // namespace weft
