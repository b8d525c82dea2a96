#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clock/shift_table.h"
#include "dat/options.h"
#include "event/trace.h"

namespace weft::dat {

// Where a file's times lie among those of the files that were recorded with it.
struct ClockStatement {
  std::uint64_t trace_id = 0;
  std::optional<ShiftTable> shift;
  Scale scale;
  Ticks origin{};
  std::int64_t offset = 0;           // the time of `origin`, in ns
  std::optional<std::int64_t> date;  // as date_option() takes it
  std::vector<Guest> guests;
  std::string peer;  // the text of OptionId::peer, if any
};

// Replaces all that the file of `trace` says of these things, and leaves its events as they are.
// `trace` comes from open_trace(), and is stale afterwards. Throws if the file is cut short.
void restate_clock(const Trace& trace, const ClockStatement& statement);

}  // namespace weft::dat
