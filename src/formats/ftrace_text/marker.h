#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/imported/pairer.h"

namespace weft::ftrace_text {

// What atrace, and programs that follow it, write to trace_marker: "B|1234|draw".
struct Marker {
  imported::Mark::Phase phase = imported::Mark::Phase::instant;
  std::int32_t pid = 0;  // 0 if it is not given
  std::string_view name;
  std::string_view track;
  std::int64_t cookie = 0;
  Value value;  // of a counter
};

std::optional<Marker> parse_marker(std::string_view message);

}  // namespace weft::ftrace_text
