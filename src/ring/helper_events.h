#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

// The events that the helper library of --preload writes. See docs/internals/format.md.
namespace weft::ring {

inline constexpr std::string_view kHelperFile = "libweft-preload.so";

inline constexpr std::string_view kWaitEvent = "weft:wait";
inline constexpr std::string_view kUnlockEvent = "weft:unlock";
inline constexpr std::string_view kHelperEvents[] = {"weft:start",    "weft:turn", kWaitEvent,
                                                     kUnlockEvent,    "weft:send", "weft:receive",
                                                     "weft:endpoints"};

inline bool is_helper_event(std::string_view name) {
  return std::ranges::find(kHelperEvents, name) != std::end(kHelperEvents);
}

// The first fields of a wait and of an unlock. Each is written when its time ends. A wait goes on
// with the name of its system call, or with one of the two below.
struct HelperWait {
  std::uint64_t duration_ns;
  std::int32_t fd;      // or -1
  std::int32_t holder;  // of a lock, as the process numbers its threads; or 0
};
inline constexpr char kMutexCall[] = "mutex";
inline constexpr char kRwlockCall[] = "rwlock";

}  // namespace weft::ring
