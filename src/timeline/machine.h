#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "event/event.h"
#include "recording/manifest.h"

namespace weft {

struct ClockSync;
struct ShiftTable;

// One measurement of a peer's clock against its recorder's.
struct ClockPoint {
  std::int64_t ts = 0;  // on the timeline
  // How much the correction to the peer's times has grown since the first point.
  std::int64_t moved_ns = 0;
  std::optional<std::int64_t> error_ns;  // trace-cmd's files state none
};

// The bound on a peer's times, along the timeline.
struct ErrorSteps {
  struct Step {
    std::int64_t from = 0;  // it holds until the next
    std::int64_t error_ns = 0;
  };

  std::vector<Step> steps;
  double growth = 0;  // for each nanosecond before the first step or after the last

  std::optional<std::int64_t> at(std::int64_t ts) const;
};

// How a peer's times were put on its recorder's clock.
struct PeerClock {
  std::string protocol;  // empty if the file does not say
  std::shared_ptr<const ClockSync> sync;
  // Both as the lists of its table: one for each CPU, or one for all. Empty with raw times.
  std::vector<std::vector<ClockPoint>> cpus;
  std::vector<ErrorSteps> errors;  // the last is for events without a CPU, and may be an extra one

  const std::vector<ClockPoint>& points_of(std::int32_t cpu) const;
  // Null if no bound is known.
  const ErrorSteps* errors_of(std::int32_t cpu) const;
};

// A computer, real or virtual. Thread ids and CPU numbers mean something only within one.
struct Machine {
  std::string name;  // --name, else the host name; empty if unknown
  std::string boot_id;

  // The rest is set only for a peer: a guest or another host that was recorded from a machine.
  bool is_peer = false;
  std::optional<std::size_t> recorder;  // among the timeline's machines, if it is there
  // If it is a guest of `recorder`: the thread there that runs each of its CPUs, or kNoThread.
  std::vector<std::int32_t> vcpu_threads;
  std::shared_ptr<const ShiftTable> shift;  // measured, or else guessed
  std::optional<PeerClock> clock;
  // Why it has no `clock`. Every output must flag such a peer: its place in time is a guess.
  std::string unsynchronised;
  std::string ended_early;           // why its data stops before the recording does
  std::optional<Manifest> manifest;  // of a recording's peer that is a weft

  bool is_guest() const { return recorder && !vcpu_threads.empty(); }
  bool is_synchronised() const { return unsynchronised.empty(); }
  std::int32_t thread_of_vcpu(std::int32_t cpu) const;
  // kNoCpu if that thread of `recorder` runs none of its CPUs.
  std::int32_t vcpu_of_thread(std::int32_t tid) const;
  // The bound on the time of an event at `ts`, where one is known.
  std::optional<std::int64_t> error_ns(std::int64_t ts, std::int32_t cpu = kNoCpu) const;
  // For people: its name, followed by " (not synchronised)" if so. Not yet escaped.
  std::string label() const;
};

std::vector<std::string> names_of_unsynchronised(const std::vector<Machine>& machines);

}  // namespace weft
