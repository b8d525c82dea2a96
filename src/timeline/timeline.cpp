#include "timeline/timeline.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "formats/formats.h"
#include "recording/origin.h"
#include "timeline/machines.h"
#include "timeline/namespaces.h"
#include "timeline/placement.h"
#include "timeline/shortfall.h"

namespace weft {
namespace {

std::string default_input() {
  for (const char* path : {"trace.weft", "trace.dat", "perf.data"}) {
    if (path_exists(path)) return path;
  }
  fail(
      "there is no trace.weft or trace.dat here\n"
      "Name a recording, a CTF directory or a trace.dat, or make one with `weft record`.");
}

void add_part(Timeline& timeline, std::size_t input_index, std::unique_ptr<Trace> trace,
              std::size_t machine) {
  Input& input = timeline.inputs[input_index];
  trace->index = static_cast<std::uint32_t>(timeline.parts.size());
  Part& part = timeline.parts.emplace_back();
  part.input = input_index;
  part.machine = machine;
  if (machine != kNoMachine && timeline.machines[machine].is_peer) {
    part.host = timeline.machines[machine].name;
  } else {
    part.host = input.manifest ? input.manifest->host : trace->host;
    input.cpu_count = std::max(input.cpu_count, trace->cpu_count);
  }
  part.trace = std::move(trace);
}

void add_parts(Timeline& timeline, std::size_t input, Traces traces, std::size_t machine) {
  for (auto& trace : traces) add_part(timeline, input, std::move(trace), machine);
}

std::vector<ThreadRecord> read_intact_threads(const std::string& directory, Problems& problems) {
  std::size_t bad_lines = 0;
  std::vector<ThreadRecord> threads = read_threads(directory, bad_lines);
  if (bad_lines != 0) {
    problems.damaged(fmt::format("{}{}: {} of its lines cannot be read\nSome threads lack a name.",
                                 directory, kThreadsFile, bad_lines));
  }
  return threads;
}

// One unreadable piece of a recording must not hide the others.
template <class Open>
void salvage(Problems& problems, Open open) {
  try {
    open();
  } catch (const Error& error) {
    problems.damaged(error.what());
  }
}

// The traces of one machine of a recording, which lie in `directory`.
void add_traces(Timeline& timeline, std::size_t index, std::size_t machine,
                const std::string& directory, const std::optional<Manifest>& manifest,
                Problems& problems) {
  const bool is_finished = manifest && manifest->finished;
  const std::size_t first_part = timeline.parts.size();
  const std::string kernel = directory + kKernelFile;
  if (path_exists(kernel)) {
    salvage(problems, [&] {
      add_parts(timeline, index, format_named("dat").open(kernel, problems), machine);
    });
  } else if (is_finished && manifest->has_kernel) {
    problems.damaged(fmt::format("{} is missing\nThe kernel's events were there.", kernel));
  }
  const std::string user = directory + kUserDirectory;
  if (!list_directory(user).empty()) {
    salvage(problems, [&] {
      add_parts(timeline, index, format_named("ctf").open(user, problems), machine);
      Part& part = timeline.parts.back();
      if (timeline.inputs[index].manifest) {
        part.threads = read_intact_threads(directory, problems);
        if (path_exists(directory + kSamplesFile))
          part.samples = {std::make_shared<SampleFile>(directory + kSamplesFile, problems)};
      }
      if (manifest && manifest->has_inner_ids) forget_outer_ids(part);
    });
  } else if (is_finished && manifest->has_programs) {
    problems.damaged(fmt::format("{} is missing or empty\nThe program events were there.", user));
  }
  if (timeline.parts.size() == first_part && manifest && manifest->events != 0) {
    problems.damaged(
        fmt::format("{} should hold {} events, but has no readable user/ or kernel.dat", directory,
                    manifest->events));
  } else if (is_finished) {
    report_shortfall(directory, *manifest, std::span(timeline.parts).subspan(first_part), problems);
  }
}

// Those of peers.json, and then any other that has a directory.
std::vector<PeerRecord> list_peers(const Input& input, Problems& problems) {
  std::vector<PeerRecord> peers;
  if (input.manifest) salvage(problems, [&] { peers = read_peers(input.path); });
  for (const std::string& name : list_directory(input.path + kPeersDirectory)) {
    if (is_directory(peer_directory(input.path, name)) &&
        std::ranges::find(peers, name, &PeerRecord::name) == peers.end()) {
      peers.push_back({name, {.note = "the recording holds no measurement of its clock"}});
    }
  }
  return peers;
}

void add_peer(Timeline& timeline, std::size_t index, std::size_t recorder, PeerRecord record,
              Problems& problems) {
  const Input& input = timeline.inputs[index];
  const std::string directory = peer_directory(input.path, record.name);
  Machine& peer = timeline.machines.emplace_back(machine_of_peer(std::move(record)));
  peer.recorder = recorder;
  if (is_recording(directory)) salvage(problems, [&] { peer.manifest = read_manifest(directory); });
  if (peer.manifest) peer.boot_id = peer.manifest->boot_id;
  if (!peer.ended_early.empty()) {
    problems.damaged(fmt::format("{} ended early: {}\nIts later events are missing from {}.",
                                 peer.name, peer.ended_early, input.path));
  } else if (!is_directory(directory)) {
    problems.damaged(fmt::format("{} is missing\nThe events of that peer were there.", directory));
  }
  const std::size_t first_part = timeline.parts.size();
  add_traces(timeline, index, timeline.machines.size() - 1, directory, peer.manifest, problems);
  std::vector<const Trace*> traces;
  for (std::size_t part = first_part; part < timeline.parts.size(); ++part)
    traces.push_back(timeline.parts[part].trace.get());
  if (!traces.empty()) warn_of_unsynchronised(peer, problems);
  if (peer.shift || !input.manifest) return;
  const RecordingClock& clock = input.manifest->clock;
  peer.shift = std::make_shared<const ShiftTable>(
      guessed_shift(peer.manifest ? peer.manifest->clock : assumed_clock(traces, clock), clock));
}

void add_recording(Timeline& timeline, std::size_t index, Problems& problems) {
  Input& input = timeline.inputs[index];
  try {
    input.manifest = read_manifest(input.path);
    input.cpu_count = input.manifest->cpu_count;
  } catch (const DamagedManifest& error) {
    problems.damaged(fmt::format(
        "{}\nIts events are read with their own times, and no names of threads.", error.what()));
  }
  if (input.manifest && !input.manifest->finished) {
    problems.damaged(fmt::format(
        "{0} is unfinished: its recorder is still running, or was killed\n"
        "What is on disk was read. If the recorder is gone, `weft recover {0}` adds the rest.",
        input.path));
  }
  const std::size_t machine =
      input.manifest ? find_or_add_machine(timeline, input.manifest->host, input.manifest->boot_id)
                     : find_or_add_machine(timeline, "", "");
  add_traces(timeline, index, machine, input.path, input.manifest, problems);
  for (PeerRecord& record : list_peers(input, problems))
    add_peer(timeline, index, machine, std::move(record), problems);
}

// Found in a tree, a recording's program events are plain CTF, and the rest of it is not seen.
void warn_of_recording_within(const Input& input, const Trace& trace, Problems& problems) {
  if (trace.path.size() <= input.path.size() || !trace.path.ends_with(kUserDirectory)) return;
  const std::string recording = trace.path.substr(0, trace.path.rfind('/'));
  if (is_recording(recording)) {
    problems.warn(
        fmt::format("{} is a recording, and only its program events are read from {}\n"
                    "Name the recording itself to read all of it.",
                    recording, input.path));
  } else if (path_exists(recording + kKernelFile)) {
    problems.damaged(fmt::format("{0}{1} is not read, since {0} has no {2}\nName that file too.",
                                 recording, kKernelFile, kManifestFile + 1));
  } else if (path_exists(recording + kThreadsFile) || path_exists(recording + kPeersFile)) {
    problems.damaged(
        fmt::format("{}{} is missing\nThe program events are read with their own times, and no "
                    "names of threads.",
                    recording, kManifestFile));
  }
}

void add_input(Timeline& timeline, std::size_t index, Problems& problems) {
  Input& input = timeline.inputs[index];
  input.path = without_final_slashes(input.path);
  input.name = last_component(input.path);
  if (is_recording(input.path)) return add_recording(timeline, index, problems);
  Traces traces = format_of(input.path).open(input.path, problems);
  for (const auto& trace : traces) warn_of_recording_within(input, *trace, problems);
  add_parts(timeline, index, std::move(traces), kNoMachine);
}

}  // namespace

std::int64_t Input::time_of(Ticks ticks) const {
  if (!time.rescale) return static_cast<std::int64_t>(ticks);
  const Scale scale{time.rescale->mult, time.rescale->shift};
  return wrapping_sum(scale.since(Ticks{time.rescale->origin}, ticks), time.offset);
}

std::vector<const Trace*> Part::original_traces() const {
  std::vector<const Trace*> traces;
  for (const Original& original : originals()) traces.push_back(original.trace);
  return traces;
}

std::int64_t Timeline::time_of(Ticks ticks, const Part& part) const {
  TimeOptions unshifted = part.time;
  const ShiftTable* table = std::exchange(unshifted.shift, &no_shift());
  if (table == nullptr && !part.time.raw) table = part.trace->shift_table();
  if (table != nullptr) {
    // A peer may have been up for longer than its recorder.
    const Ticks shifted = table->for_cpu(0).to_recorder(static_cast<PeerTicks>(ticks));
    ticks = static_cast<std::int64_t>(shifted) < 0 ? Ticks{} : shifted;
  }
  if (input_of(part).manifest) return input_of(part).time_of(ticks);
  const auto raw = static_cast<std::uint64_t>(ticks);
  return part.trace->time_of(raw, unshifted).value_or(static_cast<std::int64_t>(raw));
}

bool Timeline::has_recording() const {
  return std::any_of(inputs.begin(), inputs.end(),
                     [](const Input& input) { return input.manifest.has_value(); });
}

std::optional<std::int64_t> Timeline::first_time() const {
  std::optional<std::int64_t> first;
  for (const Part& part : parts) first = earlier(first, peek_first_time(*part.trace, part.time));
  return first;
}

Timeline open_timeline(std::vector<Input> inputs, const TimelineOptions& options,
                       Problems& problems) {
  if (inputs.empty()) inputs.push_back({.path = default_input()});
  Timeline timeline{.inputs = std::move(inputs), .machines = {}};
  std::vector<std::size_t> listed_by;
  for (std::size_t index = 0; index < timeline.inputs.size(); ++index) {
    add_input(timeline, index, problems);
    listed_by.resize(timeline.machines.size(), index);
  }
  for (Part& host : timeline.parts) {
    for (const Part& guest : timeline.parts) host.trace->link_guest(*guest.trace);
  }
  assign_machines(timeline, problems);
  place_on_one_clock(timeline, options, problems);
  if (!options.raw_times) lay_out_peer_clocks(timeline, listed_by);
  for (Part& part : timeline.parts) {
    part.ends_early = !timeline.machine_of(part).ended_early.empty();
    const bool is_trace_cmds = part.trace->traits.tool == kFtraceTraits.tool;
    if (timeline.input_of(part).manifest || !options.trace_cmd_names || !is_trace_cmds)
      std::ranges::move(part.trace->thread_history(), std::back_inserter(part.threads));
  }
  // A recording's kernel events come just before its program events.
  for (std::size_t index = 1; index < timeline.parts.size(); ++index) {
    const Part& kernel = timeline.parts[index - 1];
    Part& user = timeline.parts[index];
    if (kernel.input == user.input && kernel.machine == user.machine &&
        kernel.trace->traits.has_kernel_tasks()) {
      find_outer_tids(timeline, kernel, user);
    }
  }
  return timeline;
}

}  // namespace weft
