#include "output/export.h"

#include <algorithm>

#include "base/error.h"
#include "ctf/exporter.h"
#include "dat/exporter.h"
#include "timeline/reader.h"

namespace weft {
namespace {

void count(const Event& event, Exported& exported) {
  if (event.type->kind == Kind::lost) {
    exported.has_losses = true;
  } else {
    ++exported.events;
  }
}

const Part& only_dat(const Timeline& timeline) {
  const auto is_dat = [](const Part& part) { return part.trace->format == Trace::Format::dat; };
  const auto count = std::count_if(timeline.parts.begin(), timeline.parts.end(), is_dat);
  if (count == 1) return *std::find_if(timeline.parts.begin(), timeline.parts.end(), is_dat);
  fail(
      "--format dat writes the events of one trace.dat, and the inputs have {}\n"
      "--format ctf takes any inputs.",
      count == 0 ? "none" : std::to_string(count));
}

}  // namespace

Exported export_ctf(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& directory) {
  ctf::ExportOptions options;
  for (const Part& part : timeline.parts) {
    options.inputs.push_back({part.trace.get(), part.host});
    if (!options.to_wall) options.to_wall = part.to_wall;
    if (part.time.rescale || part.time.offset != 0) options.own_times = false;
  }
  ctf::Exporter exporter(directory, std::move(options));
  Reader reader(timeline, selection, Authors::learned, progress);
  Exported exported;
  for (Chunk chunk; reader.read(chunk);) {
    for (std::size_t i = 0; i < chunk.events.size(); ++i) {
      const Thread& author = *chunk.authors[i];
      exporter.write(chunk.events[i], {author.pid, author.shown_tid(), author.comm});
      count(chunk.events[i], exported);
    }
  }
  exporter.finish();
  return exported;
}

Exported export_dat(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& path, dat::Encoding encoding, Problems& problems) {
  const Trace& trace = *only_dat(timeline).trace;
  if (timeline.parts.size() > 1) {
    problems.warn(
        fmt::format("only the events of {} are written: a trace.dat cannot hold the others\n"
                    "--format ctf keeps them all.",
                    trace.path));
  }
  dat::Exporter exporter(trace, path, encoding);
  Reader reader(timeline, selection, Authors::none, progress);
  Exported exported;
  for (Chunk chunk; reader.read(chunk);) {
    for (const Event& event : chunk.events) {
      if (event.stream().trace != &trace) continue;
      exporter.add(event);
      count(event, exported);
    }
  }
  exporter.finish();
  return exported;
}

}  // namespace weft
