#include "ctf/exporter.h"
#include "output/export.h"
#include "timeline/reader.h"

namespace weft {

Exported export_ctf(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& directory) {
  ctf::ExportOptions options;
  for (const Part& part : timeline.parts) {
    const Machine& machine = timeline.machine_of(part);
    options.inputs.push_back(
        {part.trace.get(), machine.is_synchronised() ? part.host : machine.label()});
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
      const Thread& author = *chunk.authors[i];
      exporter.write(chunk.events[i], {author.pid, author.shown_tid(), author.comm});
      exported.count(chunk.events[i]);
    }
  }
  exporter.finish();
  return exported;
}

}  // namespace weft
