#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "dat/writer.h"
#include "model/span_events.h"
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

// What `why` says of a span. An empty text is null.
struct SpanDiagnosis {
  static constexpr std::array kShareNames = {"unknown", "stolen",   "interrupted",
                                             "running", "runnable", "blocked"};
  std::array<std::int64_t, kShareNames.size()> shares{};
  std::string cause;  // the first one's kind
  std::int64_t cause_ns = 0;
  std::string comm;
  std::string span;
  std::string syscall;
  std::string function;
};
// It is asked about the slowest spans, the slowest first, and may decline.
using Diagnose = std::function<std::optional<SpanDiagnosis>(const SpanPlace&)>;

// Adds to the data set in `directory`, and does its own staging. `diagnose` may be empty.
Exported export_parquet(const Timeline& timeline, const Selection& selection, Progress& progress,
                        const std::string& directory, const Diagnose& diagnose, Problems& problems);

}  // namespace weft
