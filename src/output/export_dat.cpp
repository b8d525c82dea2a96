#include <algorithm>

#include "base/error.h"
#include "dat/exporter.h"
#include "dat/rebuilder.h"
#include "output/export.h"
#include "timeline/reader.h"

namespace weft {
namespace {

const Part& only_dat(const Timeline& timeline) {
  // A recording stands for its recorder's file.
  const auto is_dat = [&](const Part& part) {
    return dat::Exporter::takes(*part.originals().back().trace) &&
           !(timeline.machine_of(part).is_peer && timeline.input_of(part).manifest);
  };
  const auto count = std::count_if(timeline.parts.begin(), timeline.parts.end(), is_dat);
  if (count == 1) return *std::find_if(timeline.parts.begin(), timeline.parts.end(), is_dat);
  fail(
      "--format dat writes the events of one trace.dat, and the inputs have {}\n"
      "--format ctf takes any inputs. For a peer's events, name its peers/NAME/kernel.dat.",
      count == 0 ? "none" : std::to_string(count));
}

// One input that holds neither records to copy, nor CTF, which its own export keeps far better.
bool needs_rebuilding(const Timeline& timeline) {
  return timeline.inputs.size() == 1 && !timeline.parts.empty() && !timeline.has_recording() &&
         std::ranges::none_of(timeline.parts, [](const Part& part) {
           return dat::Exporter::takes(*part.trace) || part.trace->traits.tool == kCtfTraits.tool;
         });
}

dat::Option export_mark() {
  return dat::text_option(dat::OptionId::exported, "1");
}

Exported rebuild_dat(const Timeline& timeline, const Selection& selection, Progress& progress,
                     const std::string& path, dat::Encoding encoding, Problems& problems) {
  std::vector<const Trace*> traces;
  traces.reserve(timeline.parts.size());
  for (const Part& part : timeline.parts) traces.push_back(part.trace.get());
  dat::Rebuilder rebuilder(std::move(traces));
  Reader reader(timeline, selection, Authors::none, progress);
  Exported exported;
  for (Chunk chunk; reader.read(chunk);) {
    for (const Event& event : chunk.events) {
      rebuilder.add(event);
      exported.count(event);
    }
  }
  rebuilder.write(path, encoding, {export_mark()});
  if (rebuilder.has_dropped_fields()) {
    problems.warn(
        "a trace.dat has no room for the fields of program events, for perf's stacks, or for very "
        "long fields\n"
        "--format ctf keeps them.");
  }
  if (rebuilder.has_placed_any()) {
    problems.warn(
        "the input does not say on which CPU its events were, so the trace.dat has them on CPU 0\n"
        "`perf record --sample-cpu` records that.");
  }
  return exported;
}

}  // namespace

Exported export_dat(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& path, dat::Encoding encoding, Problems& problems) {
  if (needs_rebuilding(timeline))
    return rebuild_dat(timeline, selection, progress, path, encoding, problems);
  const Part& part = only_dat(timeline);
  const Trace& trace = *part.trace;
  if (timeline.parts.size() > 1) {
    problems.warn(
        fmt::format("only the events of {} are written: a trace.dat cannot hold the others\n"
                    "--format ctf keeps them all.",
                    trace.path));
  }
  dat::Exporter exporter(part.original_traces(), path, encoding);
  Reader reader(timeline, selection, Authors::none, progress);
  Exported exported;
  for (Chunk chunk; reader.read(chunk);) {
    for (const Event& event : chunk.events) {
      if (event.stream().trace->index != trace.index) continue;
      exporter.add(event);
      exported.count(event);
    }
  }
  exporter.finish([](std::vector<dat::Option>& options) {
    dat::keep_clear_of_zero(options);
    if (std::ranges::count(options, dat::OptionId::exported, &dat::Option::id) == 0)
      options.push_back(export_mark());
  });
  return exported;
}

}  // namespace weft
