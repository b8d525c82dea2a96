#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::kevent {

// One side of [system:]event,field[,pid]/[system:]event,field[,flags]. What is absent is empty.
struct HookSide {
  std::string_view system;
  std::string_view event;
  std::string_view field;
  std::string_view extra;  // the start's pid field, or the end's flags
};

struct HookText {
  HookSide start;
  HookSide end;
};

std::optional<HookText> split_hook(std::string_view hook);

// The line that trace-cmd prints for a HOOK option when it opens a file; empty if it is malformed.
std::string announce_hook(std::string_view hook);

}  // namespace weft::kevent
