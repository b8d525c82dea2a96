#pragma once

#include <cstdint>

#include "preload/helper.h"

// Times the calls that may block. One that did becomes an event, and leaves its stack for the
// recorder, which takes that if the span turns out slow.
namespace weft::preload {

// Unless the call only ever waits, the kernel is asked whether the thread has slept.
void note_wait(const char* name, int fd, std::int32_t holder, std::uint64_t began, bool only_waits);
// The thread has let go of a lock that another had waited for from `since` on.
void note_unlock(std::uint64_t since);
// The thread may have slept without a note, until about then.
void note_idle_wait(std::uint64_t time);

template <class Function>
[[gnu::always_inline]] inline long timed(const char* name, int fd, const Function& call,
                                         bool only_waits = false, std::int32_t holder = 0) {
  if (!is_active()) return call();
  const std::uint64_t began = now();
  const long result = call();
  if (now() - began > helper.shortest_wait) [[unlikely]]
    note_wait(name, fd, holder, began, only_waits);
  return result;
}

}  // namespace weft::preload
