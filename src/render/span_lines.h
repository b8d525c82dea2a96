#pragma once

#include <functional>
#include <string_view>

#include "model/span_reader.h"

namespace weft {

struct SpanListing {
  std::vector<std::string> globs;
  bool is_by_duration = false;  // the longest first; or else by their begins
  std::uint64_t most = UINT64_MAX;
  bool as_json = false;
};

struct ListedSpans {
  std::uint64_t count = 0;
  std::uint64_t unmatched =
      0;  // that are not listed, since they have neither a duration nor an age
  bool saw_loss = false;
};

// How many lines there would be.
std::uint64_t count_spans(const Timeline& timeline, const Selection& selection,
                          const std::vector<std::string>& globs, Progress& progress);

// A line for each whole or open span, safe for a terminal. `write` returns false to stop.
ListedSpans list_spans(const Timeline& timeline, const Selection& selection,
                       const SpanListing& listing, Progress& progress,
                       const std::function<bool(std::string_view)>& write);

}  // namespace weft
