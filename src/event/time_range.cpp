#include "event/time_range.h"

#include <algorithm>

namespace weft {

std::optional<std::int64_t> peek_first_time(const Trace& trace, const TimeOptions& time,
                                            std::int64_t floor) {
  std::optional<std::int64_t> first;
  for (std::unique_ptr<Source>& owned : trace.open_sources(time)) {
    const std::unique_ptr<Source> source = std::move(owned);
    Batch batch;
    if (source->read(batch, 1) && batch.events.front().ts >= floor)
      first = earlier(first, batch.events.front().ts);
  }
  return first;
}

std::optional<std::int64_t> peek_last_time(const Trace& trace, const TimeOptions& time) {
  std::optional<std::int64_t> last;
  for (std::unique_ptr<Source>& owned : trace.open_sources(time)) {
    const std::unique_ptr<Source> source = std::move(owned);
    source->seek(INT64_MAX);
    for (Batch batch; source->read(batch, 1024);)
      last = std::max(last.value_or(INT64_MIN), batch.events.back().ts);
  }
  return last;
}

}  // namespace weft
