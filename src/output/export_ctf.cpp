#include "ctf/exporter.h"
#include "output/export.h"
#include "timeline/reader.h"

namespace weft {
namespace {

// A number that is only a namespace's has that namespace above it, as a recording's keys do. The
// recorder's own has no number, so it takes the last.
ctf::Author exported_author(const Thread& thread) {
  const auto tagged = [&](std::int32_t id) {
    const auto pid_ns = static_cast<std::uint8_t>(thread.process >> 32);
    return static_cast<std::int32_t>((pid_ns != 0 ? pid_ns : 0xffU) << 24) | id;
  };
  return {thread.pid != kNoThread ? thread.pid : tagged(thread.vpid),
          thread.is_inner ? tagged(thread.vtid) : thread.tid, thread.comm,
          thread.vpid != kNoThread ? thread.vpid : thread.pid};
}

}  // namespace

Exported export_ctf(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& directory) {
  ctf::ExportOptions options;
  for (const Part& part : timeline.parts) {
    const Machine& machine = timeline.machine_of(part);
    options.inputs.push_back({part.original_traces(), part.time,
                              machine.is_synchronised() ? part.host : machine.label()});
    if (!options.to_wall) {
      options.to_wall = part.to_wall;
      options.wall_steps = part.wall_steps;
    }
    if (part.time.rescale || part.time.offset != 0) options.own_times = false;
  }
  ctf::Exporter exporter(directory, std::move(options));
  Reader reader(timeline, selection, Authors::learned, progress);
  Exported exported;
  for (Chunk chunk; reader.read(chunk);) {
    for (std::size_t i = 0; i < chunk.events.size(); ++i) {
      exporter.write(chunk.events[i], exported_author(*chunk.authors[i]));
      exported.count(chunk.events[i]);
    }
  }
  exporter.finish();
  return exported;
}

}  // namespace weft
