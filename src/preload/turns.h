#pragma once

#include <cstdint>

#include "preload/waits.h"

// A turn is a thread's work between two waits for input, and `weft:start` the main thread's before
// its first. They are scoped spans. A wait inside any other span is part of that span's work, so it
// ends no turn, and the spans always nest.
namespace weft::preload {

enum class Awaited : std::uint8_t {
  input,    // on descriptors
  work,     // a condition variable or the like
  end,      // of a thread or a process, or a signal
  nothing,  // a sleep in a loop
};

void begin_start();
// Of the calling thread, or its start.
void end_turn();

// Whether it is the child of a vfork or a bare clone(), which has another thread's notes as its
// own.
bool borrows_thread();

// False if the wait is part of a span. `fd` is the one descriptor that it is for, or -1.
bool enter_idle(Awaited awaited, int fd, const void* frame);
void leave_idle(Awaited awaited, int fd);

// Makes a call that is a wait for input, unless a span is open.
template <class Function>
[[gnu::always_inline]] inline long between_turns(Awaited awaited, const char* name, int fd,
                                                 const Function& call) {
  if (!enter_idle(awaited, fd, __builtin_frame_address(0))) return timed(name, fd, call);
  const long result = call();
  leave_idle(awaited, fd);
  return result;
}

bool is_in_turn();
// Whether a sleep is the thread's way of having nothing to do, and no stall.
bool is_idle_sleep(std::int64_t ms);

// The wait that began the turn has ended with no input.
void note_timeout();
// The thread is no longer in the wait that a signal interrupted.
void note_longjmp();

// The thread has written to a socket that its process connected.
void note_request(int fd);
// Whether a wait on such a socket is therefore for a reply, and part of the turn.
bool awaits_reply(int fd);

// The thread has read from a socket that its process accepted, has written to one, or closes any.
void note_question(int fd, bool was_awaited);
void note_answer(int fd);
void note_close(int fd);
// Whether a wait on this condition variable or futex comes between a request and its answer, and
// so is part of the turn. An event loop may idle in one with a request pending, but not in a
// future.
bool owes_answer(long address, bool is_future);

// Whether that thread of this process is waiting for a connection or on many descriptors. Those
// that wait for a lock of its are then only waiting for their own turn at that.
bool is_listening(std::int32_t vtid);

}  // namespace weft::preload
