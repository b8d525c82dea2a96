#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// How samples tell of Python. See docs/internals/format.md.
namespace weft {

// The module of the frames in its standard library.
inline constexpr std::string_view kPythonLibrary = "[python]";

// The target of a wait for its global lock, whose reason is `mutex`.
inline constexpr std::string_view kGil = "GIL";

// The target of a `holding` mark for a time in which that span's task was suspended. Its stack is
// the task's. If the event loop had nothing to run, the mark has the system call that it slept in.
inline std::string await_target(std::uint64_t span_id) {
  return "await " + std::to_string(span_id);
}

}  // namespace weft
