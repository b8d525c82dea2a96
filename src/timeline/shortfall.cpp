#include "timeline/shortfall.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.h"

namespace weft {
namespace {

constexpr std::size_t kBatchSize = 1024;

std::uint64_t count_events(const Trace& trace) {
  const auto is_event = [](const Event& event) { return event.type->kind != Kind::lost; };
  std::uint64_t count = 0;
  for (std::unique_ptr<Source>& owned : trace.open_sources({.raw = true})) {
    const std::unique_ptr<Source> source = std::move(owned);
    for (Batch batch; source->read(batch, kBatchSize);) {
      count += std::count_if(batch.events.begin(), batch.events.end(), is_event);
    }
  }
  return count;
}

}  // namespace

void report_shortfall(const std::string& directory, std::uint64_t recorded,
                      std::span<const Part> parts, Problems& problems) {
  const auto notices_cuts = [](const Part& part) { return part.trace->notices_cuts(); };
  if (recorded == 0 || std::ranges::all_of(parts, notices_cuts)) return;
  std::uint64_t found = 0;
  for (const Part& part : parts) found += count_events(*part.trace);
  if (found >= recorded) return;
  problems.damaged(
      fmt::format("{} holds only {} of the {} events that were recorded\n"
                  "A file in it was cut short or removed; every event that is left was read.",
                  directory, format_count(found), format_count(recorded)));
}

}  // namespace weft
