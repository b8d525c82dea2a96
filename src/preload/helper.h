#pragma once

#include <atomic>
#include <cstdint>

#include "probe/process.h"
#include "ring/unserved.h"

// The helper library of --preload. It is libweft, so probe/process.h's rules hold here too.
namespace weft::preload {

struct Helper {
  // From when it has joined the recording, until the program installs a seccomp filter. Otherwise
  // it makes no system calls of its own, and begins nothing.
  std::atomic<bool> is_active;
  std::atomic<bool> is_confined;
  // To read a program and close it again would release a POSIX lock on its file.
  std::atomic<bool> has_locked_program;
  std::int32_t clock;
  std::uint64_t ticks_per_ms;
  std::uint64_t shortest_wait;  // in ticks
  // Python's runtime. A condition variable in there is its global lock, and no wait for work.
  std::uintptr_t python_start;
  std::uintptr_t python_size;
};
[[gnu::visibility("hidden")]] extern constinit Helper helper;

inline bool is_active() {
  return helper.is_active.load(std::memory_order_relaxed);
}

inline std::uint64_t now() {
  return probe::recording_time(helper.clock);
}

// The kernel answers a bad pointer with an error, where reading it here would crash.
bool is_readable(long address);

// For a program that was started with the library by hand, and that a recorder attaches to. Until
// one does, it makes no system call. Returns whether the library is now active.
bool join_late();
bool is_recording();
// For the recorder's summary.
void note_unserved(ring::Unserved why, const char* program);

}  // namespace weft::preload
