#pragma once

#include "probe/thread.h"

// Finding a ring in the pool. A thread keeps the ring it claims until it moves to a larger one or
// ends. Nothing runs when a thread ends: the recorder, and threads that need a ring, notice.
namespace weft::probe {

bool is_shared(const Session& session, const Lane& lane);

// A ring that the thread now owns and that can hold the event, or null. It may be a shared ring,
// which the thread must give back after one event.
const Lane* claim_ring(const Session& session, Thread& thread, std::size_t payload_size);

// A better ring than `current`, which is full or too small, or null. The caller gives one back.
const Lane* claim_better_ring(const Session& session, const Thread& thread, const Lane& current,
                              std::size_t payload_size);

void give_back(const Lane& lane, const Thread& thread);

// Whether any ring of the pool is large enough.
bool pool_can_hold(const Session& session, std::size_t payload_size);

}  // namespace weft::probe
