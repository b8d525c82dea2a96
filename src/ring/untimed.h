#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace weft::ring {

inline constexpr std::string_view kFunctionPrefix = "fn:";

// Why calls that --span-of asks for are no spans.
enum class Untimed : std::uint8_t {
  // Of single calls:
  too_many_open,
  too_many_callers,
  generated_caller,
  in_vfork_child,
  // Of all in a file:
  no_answer,
  had_threads,
  shadow_stack,
  confined,
  not_writable,
  no_room,
  other_code,
  unseen_loads,
};

// What a segment holds for --span-of.
struct FunctionSpans {
  std::uint64_t are_wanted;  // set before any program joins
  // For the recorder's summary: how often each reason held, and the first function or file.
  struct Reason {
    std::atomic<std::uint64_t> count;
    char first[56];
  } untimed[static_cast<int>(Untimed::unseen_loads) + 1];
};

}  // namespace weft::ring
