#include <algorithm>

#include "base/error.h"
#include "dat/exporter.h"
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

}  // namespace

Exported export_dat(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& path, dat::Encoding encoding, Problems& problems) {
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
    constexpr dat::OptionId kMark = dat::OptionId::exported;
    if (std::ranges::count(options, kMark, &dat::Option::id) == 0)
      options.push_back(dat::text_option(kMark, "1"));
  });
  return exported;
}

}  // namespace weft
