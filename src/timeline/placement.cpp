#include "timeline/placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "recording/origin.h"

namespace weft {
namespace {

// What the rules need to know of a clock, whether a recording or a trace states it.
struct Clock {
  std::string_view path;
  std::string_view name;
  std::string_view boot_id;

  bool same_as(const Clock& other) const {
    return !boot_id.empty() && boot_id == other.boot_id && name == other.name;
  }
  bool may_be(const Clock& other) const {
    return !name.empty() && name == other.name && (boot_id.empty() || other.boot_id.empty());
  }
};

Clock clock_of(const Input& recording) {
  return {recording.path, recording.manifest->clock.name, recording.manifest->boot_id};
}

Clock clock_of(const Part& part) {
  return {part.trace->path, part.trace->clock.name, part.trace->clock.boot_id};
}

class Placer {
 public:
  Placer(Timeline& timeline, Problems& problems) : timeline_(timeline), problems_(problems) {}

  void place_around_recordings();
  void place_foreign_traces();

 private:
  struct Recording {
    Input* input;
    std::optional<std::int64_t> first;  // its lowest raw time
  };

  void place_recordings();
  void place_beside_recordings(Part& part);
  void place_beside(const Part& reference, Part& part);

  void warn_wall(const Clock& clock, const Clock& reference) {
    problems_.warn(
        fmt::format("{} and {} do not share a boot and a clock, so they are merged by wall time\n"
                    "Their order is only as good as the two wall clocks.",
                    reference.path, clock.path));
  }
  void warn_assumed(const Clock& clock, const Clock& reference) {
    problems_.warn(
        fmt::format("{} and {} both use the clock \"{}\", but may be from different boots\n"
                    "They are merged as if from one; `weft report --ts-offset` moves either.",
                    reference.path, clock.path, clock.name));
  }
  void warn_unrelated(const Clock& clock, const Clock& reference) {
    problems_.warn(
        fmt::format("nothing relates the clock of {} to that of {}\n"
                    "Their order means nothing; `weft report --ts-offset` moves either.",
                    clock.path, reference.path));
  }

  Timeline& timeline_;
  Problems& problems_;
  std::vector<Recording> recordings_;  // once placed, the earliest is first
  std::int64_t origin_wall_ = 0;       // the Unix time of the timeline's 0
};

void Placer::place_recordings() {
  // Recordings of one boot and clock share the earliest one's origin, scale and anchor.
  const auto leader_of = [&](const Recording& recording) {
    const Recording* leader = &recording;
    for (const Recording& other : recordings_) {
      if (!other.first || !clock_of(*other.input).same_as(clock_of(*recording.input))) continue;
      if (!leader->first || std::pair(*other.first, &other) < std::pair(*leader->first, leader)) {
        leader = &other;
      }
    }
    return leader;
  };
  for (const Recording& recording : recordings_) {
    const Recording& leader = *leader_of(recording);
    const RecordingClock& clock = leader.input->manifest->clock;
    const Ticks origin = leader.first ? static_cast<Ticks>(*leader.first) : clock.anchor;
    recording.input->time = {
        .rescale = {{static_cast<std::uint64_t>(origin), clock.scale.mult, clock.scale.shift}},
        .offset = wrapping_sum(clock.anchor_wall_ns, clock.scale.since(clock.anchor, origin))};
  }
  std::stable_sort(recordings_.begin(), recordings_.end(), [](const auto& a, const auto& b) {
    return std::pair(!a.first, a.input->time.offset) < std::pair(!b.first, b.input->time.offset);
  });
  const Input& earliest = *recordings_.front().input;
  origin_wall_ = earliest.time.offset;
  for (const Recording& recording : recordings_) {
    Input& input = *recording.input;
    input.time.offset = wrapping_difference(input.time.offset, origin_wall_);
    if (&input != &earliest && !clock_of(input).same_as(clock_of(earliest))) {
      warn_wall(clock_of(input), clock_of(earliest));
    }
  }
}

void Placer::place_beside_recordings(Part& part) {
  const ClockInfo& own = part.trace->clock;
  const Clock clock = clock_of(part);
  const auto find = [&](auto relation) -> const Input* {
    for (const Recording& recording : recordings_) {
      if ((clock.*relation)(clock_of(*recording.input))) return recording.input;
    }
    return nullptr;
  };
  const Input& earliest = *recordings_.front().input;
  if (const Input* same = find(&Clock::same_as)) {
    part.time = same->time;
  } else if (own.to_wall && own.in_nanoseconds) {
    part.time.offset = wrapping_difference(*own.to_wall, origin_wall_);
    warn_wall(clock, clock_of(earliest));
  } else if (const Input* alike = find(&Clock::may_be)) {
    part.time = alike->time;
    warn_assumed(clock, clock_of(*alike));
  } else {
    const RecordingClock& reference = earliest.manifest->clock;
    part.time.offset = wrapping_difference(
        0, reference.scale.since(Ticks{}, Ticks{earliest.time.rescale->origin}));
    part.in_nanoseconds = own.in_nanoseconds;
    warn_unrelated(clock, clock_of(earliest));
    return;
  }
  part.to_wall = origin_wall_;
}

void Placer::place_around_recordings() {
  for (Input& input : timeline_.inputs) {
    if (!input.manifest) continue;
    OriginFinder finder(input.manifest->clock);
    for (const Part& part : timeline_.parts) {
      if (&timeline_.input_of(part) != &input) continue;
      if (const auto& shift = timeline_.machine_of(part).shift) {
        finder.add_peers(*part.trace, *shift);
      } else {
        finder.add_own(*part.trace);
      }
    }
    const std::optional<Ticks> first = finder.origin();
    recordings_.push_back(
        {&input, first ? std::optional(static_cast<std::int64_t>(*first)) : std::nullopt});
  }
  place_recordings();
  for (Part& part : timeline_.parts) {
    const Input& input = timeline_.input_of(part);
    if (input.manifest) {
      const auto& shift = timeline_.machine_of(part).shift;
      part.time = input.time;
      part.time.shift = shift ? shift.get() : &no_shift();
      part.to_wall = origin_wall_;
    } else if (shift_target(timeline_, part) == nullptr) {
      place_beside_recordings(part);
    }
  }
  for (Part& part : timeline_.parts) {
    const Part* target = shift_target(timeline_, part);
    if (target == nullptr || timeline_.input_of(part).manifest) continue;
    part.time = target->time;
    part.time.shift = nullptr;
    part.to_wall = target->to_wall;
    part.in_nanoseconds = target->in_nanoseconds;
  }
}

// Traces of one tool keep the times that it prints. One of another tool moves.
void Placer::place_beside(const Part& reference, Part& part) {
  const ClockInfo& own = part.trace->clock;
  const ClockInfo& other = reference.trace->clock;
  const Clock clock = clock_of(part);
  const bool moves = part.trace->traits.tool != reference.trace->traits.tool;
  const bool same_unit = own.in_nanoseconds == other.in_nanoseconds;
  const bool same = same_unit && clock.same_as(clock_of(reference));
  std::int64_t offset = 0;
  if (!same && own.to_wall && other.to_wall && (moves || own.to_wall == other.to_wall)) {
    offset = wrapping_difference(*own.to_wall, *other.to_wall);
    const bool one_session = part.input == reference.input && part.host == reference.host;
    if (!one_session) warn_wall(clock, clock_of(reference));
  } else if (same || (same_unit && clock.may_be(clock_of(reference)) &&
                      (moves || own.zero == other.zero))) {
    offset = wrapping_difference(other.zero, own.zero);
    if (!same) warn_assumed(clock, clock_of(reference));
  } else {
    warn_unrelated(clock, clock_of(reference));
    return;
  }
  if (!moves) return;
  part.time.offset = offset;
  part.to_wall = other.to_wall;
  if (!part.to_wall && own.to_wall) part.to_wall = wrapping_difference(*own.to_wall, offset);
}

void Placer::place_foreign_traces() {
  const Part* reference = nullptr;
  for (Part& part : timeline_.parts) {
    part.in_nanoseconds = part.trace->clock.in_nanoseconds;
    part.to_wall = part.trace->clock.to_wall;
    if (shift_target(timeline_, part) != nullptr || !part.trace->clock.has_times) continue;
    // It has been warned of, and its file holds the best guess that there is.
    if (!timeline_.machine_of(part).is_synchronised()) continue;
    if (reference == nullptr) {
      reference = &part;
    } else {
      place_beside(*reference, part);
    }
  }
  for (Part& part : timeline_.parts) {
    if (const Part* target = shift_target(timeline_, part)) part.time = target->time;
  }
}

void use_ctf_clock(Part& part) {
  const std::int64_t origin = peek_first_time(*part.trace, {}).value_or(0);
  part.time = {.offset = wrapping_difference(0, origin)};
  part.to_wall = wrapping_sum(origin, part.trace->clock.to_wall.value_or(0));
}

// A recording's parts follow its recorder's wall clock, and a shifted trace follows its target's.
void place_wall_steps(Timeline& timeline, Part& part) {
  const Input& input = timeline.input_of(part);
  if (!part.to_wall) return;
  if (input.manifest) {
    RecordingClock clock = input.manifest->clock;
    // Of several recordings, the first gives `to_wall`. The clock may have been set since.
    if (timeline.inputs.size() > 1)
      clock.wall_readings.insert(clock.wall_readings.begin(), {clock.anchor, clock.anchor_wall_ns});
    part.wall_steps =
        clock.wall_steps([&](Ticks ticks) { return input.time_of(ticks); }, *part.to_wall);
    return;
  }
  const Part* target = shift_target(timeline, part);
  const ClockInfo& clock = (target != nullptr ? *target : part).trace->clock;
  if (!clock.to_wall) return;
  const std::int64_t from_own = wrapping_difference(*clock.to_wall, *part.to_wall);
  part.wall_steps = clock.wall_steps;
  for (WallStep& step : part.wall_steps) step.ts = wrapping_sum(step.ts, from_own);
}

// Moves times on the timeline. `wall_too` says that they were wrong, so Unix times move with them.
void move_input(Timeline& timeline, std::size_t index, std::int64_t by, bool wall_too) {
  TimeOptions& time = timeline.inputs[index].time;
  time.offset = wrapping_sum(time.offset, by);
  for (Part& part : timeline.parts) {
    if (part.input != index) continue;
    part.time.offset = wrapping_sum(part.time.offset, by);
    for (WallStep& step : part.wall_steps) step.ts = wrapping_sum(step.ts, by);
    if (part.to_wall && !wall_too) part.to_wall = wrapping_difference(*part.to_wall, by);
  }
}

}  // namespace

const ShiftTable& no_shift() {
  static const ShiftTable empty;
  return empty;
}

const Part* shift_target(const Timeline& timeline, const Part& part) {
  const std::uint64_t id = part.trace->clock.shifted_to;
  if (id == 0) return nullptr;
  for (const Part& other : timeline.parts) {
    if (&other != &part && other.trace->clock.trace_id == id) return &other;
  }
  return nullptr;
}

void place_on_one_clock(Timeline& timeline, const TimelineOptions& options, Problems& problems) {
  if (options.raw_times) {
    for (Part& part : timeline.parts) {
      part.time.raw = true;
      part.in_nanoseconds = false;
    }
    return;
  }
  Placer placer(timeline, problems);
  if (timeline.has_recording()) {
    placer.place_around_recordings();
    if (options.ctf_clock && timeline.parts.size() == 1 &&
        !timeline.machine_of(timeline.parts[0]).is_peer &&
        timeline.parts[0].trace->traits.tool == kCtfTraits.tool) {
      use_ctf_clock(timeline.parts[0]);
    }
  } else {
    placer.place_foreign_traces();
  }
  for (Part& part : timeline.parts) place_wall_steps(timeline, part);
  for (std::size_t index = 0; index < timeline.inputs.size(); ++index) {
    move_input(timeline, index, timeline.inputs[index].offset, true);
  }
  if (!options.align) return;
  const std::int64_t first = timeline.first_time().value_or(0);
  for (std::size_t index = 0; index < timeline.inputs.size(); ++index) {
    move_input(timeline, index, wrapping_difference(0, first), false);
  }
}

}  // namespace weft
