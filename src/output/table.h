#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "timeline/timeline.h"

// What summaries are made of.
namespace weft {

using Row = std::vector<std::string>;

// A blank line and then the rows; nothing if there is only a heading. The first `left_columns` are
// aligned left, the others right.
std::string table(const std::vector<Row>& rows, std::size_t left_columns = 1);

std::string counted(std::uint64_t count, std::string_view noun);  // "1 gap", "1,024 gaps"

// False if any trace's times are bare counts.
bool in_nanoseconds(const Timeline& timeline);

template <class Items, class Show>
std::string joined(const Items& items, std::string_view separator, Show show) {
  std::string text;
  for (const auto& item : items) {
    if (&item != &*items.begin()) text += separator;
    text += show(item);
  }
  return text;
}

}  // namespace weft
