#pragma once

#include "probe/process.h"

namespace weft::probe {

// What a thread remembers. A signal handler may change it between any two reads, so each field
// stands alone, and `epoch` says whether the others are current.
struct Thread {
  std::uint64_t epoch = ~std::uint64_t{0};
  const Lane* lane = nullptr;  // for the fast path; null without rseq
  std::uint32_t word = 0;      // its thread_word
  std::uint32_t losses_in_a_row = 0;
  bool announced = false;
  const Lane* pool_lane = nullptr;  // the pool ring that it last used
  std::uint64_t searched_at = 0;    // when it last looked for a pool ring in vain
};

[[gnu::visibility("hidden")]] extern constinit thread_local Thread this_thread;

// Brings this_thread up to date, and tells the recorder who the thread is. Only a thread's first
// call in a recording makes system calls.
Thread& meet_thread(const SessionUse& session);

// Tells the recorder, if there is one, that a thread of this process has a new name.
void note_rename(int tid, const char* name);

}  // namespace weft::probe
