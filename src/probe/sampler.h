#pragma once

#include "probe/process.h"

// Lets the recorder see where a running thread is. Nothing outside a process can stop its threads
// without breaking some system calls, so each thread samples itself:
//
// - A timer on the thread's own CPU time signals it at the kernel's tick. The kernel raises that
//   signal only on the way back to user mode, so it never cuts a system call short.
// - The signal is the one that glibc reserves for setuid, and passes its uses on. A program can
//   neither handle, block nor wait for it, so it clashes with nothing of the program's.
// - The handler has a stack of its own, since a fiber's may have no room.
// - A seccomp filter may forbid any of this, so sampling ends before the program installs one.
//   So it does before the program sets up an io_uring, whose waits do raise the signal.
namespace weft::probe {

// Starts sampling the calling thread, if the recorder wants that and it is safe. Only a thread's
// first call in a recording makes system calls.
void sample_this_thread(const SessionUse& session);

// Leaves a copy of the caller's stack among those of its waits, if the thread is sampled.
void keep_stack(std::uint64_t time);

// Ends the sampling of all threads, for good.
void stop_sampling();

// For a thread that is about to be made: runs `start(argument)` in it once it is sampled.
struct SampledStart {
  void* (*start)(void*);
  void* argument;
};
// Gives back its arguments if the thread is not to be sampled.
SampledStart sampled_start(void* (*start)(void*), void* argument);
// For what sampled_start() gave, if no thread came of it.
void cancel_start(SampledStart start);

// The memory that sampling takes. A room that is not in use is empty.
inline constexpr std::uint32_t kSamplerRooms = 13;
Room sampler_room(std::uint32_t index);

}  // namespace weft::probe
