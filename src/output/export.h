#pragma once

#include <cstdint>
#include <string>

#include "dat/writer.h"
#include "timeline/selected_source.h"

// Writing the selected events of a timeline as a new trace.
namespace weft {

struct Exported {
  std::uint64_t events = 0;
  bool has_losses = false;

  void count(const Event& event) {
    const bool is_loss = event.type->kind == Kind::lost;
    has_losses |= is_loss;
    events += !is_loss;
  }
};

Exported export_ctf(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& directory);

// The timeline must have exactly one trace.dat; any other events are left out with a warning.
Exported export_dat(const Timeline& timeline, const Selection& selection, Progress& progress,
                    const std::string& path, dat::Encoding encoding, Problems& problems);

Exported export_perfetto(const Timeline& timeline, const Selection& selection, Progress& progress,
                         const std::string& path, Problems& problems);

// Adds to the data set in `directory`, and does its own staging.
Exported export_parquet(const Timeline& timeline, const Selection& selection, Progress& progress,
                        const std::string& directory, Problems& problems);

}  // namespace weft
