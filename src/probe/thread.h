#pragma once

#include "probe/process.h"

namespace weft::probe {

// No site has an id of this lane, so the fast path needs no test for a thread without one.
[[gnu::visibility("hidden")]] inline constexpr Lane kNoLane{.first_id = std::uint64_t{1} << 62};

// What a thread remembers. A signal handler may change it between any two reads, so each field
// stands alone, and `epoch` says whether the others are current.
struct Thread {
  std::uint64_t epoch = ~std::uint64_t{0};
  const Lane* lane = nullptr;          // for the fast path; null without rseq
  const Lane* cycles_lane = &kNoLane;  // the same, if its clock is the cycle counter
  std::uint32_t word = 0;              // its thread_word
  std::uint32_t losses_in_a_row = 0;
  bool announced = false;           // the recorder has its name
  bool in_doubt = false;            // or has been told that it lacks it
  const Lane* pool_lane = nullptr;  // the pool ring that it last used
  std::uint64_t searched_at = 0;    // when it last looked for a pool ring in vain

  void use(const Lane* fast) {
    lane = fast;
    cycles_lane = fast != nullptr && fast->clock == ring::kCycleCounter ? fast : &kNoLane;
  }
};

[[gnu::visibility("hidden")]] extern constinit thread_local Thread this_thread;

// Brings this_thread up to date, and tells the recorder who the thread is. Only a thread's first
// call in a recording makes system calls, and the first after a rename that found no free note.
Thread& meet_thread(const SessionUse& session);

// Whether the user has asked that the program wait for the recorder, and that is still there.
inline bool may_block(const Session& session) {
  return session.layout.when_full == ring::WhenFull::block &&
         (session.header().recorder.load() & FUTEX_OWNER_DIED) == 0;
}

// Tells the recorder, if there is one, that a thread of this process has a new name.
void note_rename(int tid, const char* name);

}  // namespace weft::probe
