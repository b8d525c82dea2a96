#pragma once

#include <weft/detail/abi.h>

#include <atomic>
#include <cstdint>

#include "ring/patches.h"
#include "ring/untimed.h"

// The calls of patched functions that have yet to return.
//
// A call is known by its *slot*, the place of its return address. No two live calls in a process
// share one, whatever threads and fibers do, unless one is a tail call of the other.
namespace weft::preload {

// What the library keeps in a Patch's room. It is never unmapped.
struct Timed {
  weft_span_site_ site;
  std::uintptr_t body;  // in the trampoline
};
static_assert(sizeof(Timed) <= sizeof(ring::Patch::room));

inline Timed& timed_in(ring::Patch& patch) {
  return *reinterpret_cast<Timed*>(patch.room);
}

struct OpenCall {
  ring::Patch* patch;
  std::uint64_t began;
  std::uint64_t outer;             // the thread's innermost_began before it
  std::uintptr_t outer_slot : 61;  // likewise; the call there may have ended since
  std::uintptr_t tails : 3;        // calls that it has gone on in; their keys follow its slot
};

// A file that is loaded.
struct LoadedFile {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::uintptr_t> end;  // 0 if the entry is free
  // As in ring::PlanHead.
  std::atomic<std::uintptr_t> generated_start;
  std::atomic<std::uintptr_t> generated_size;
};

struct CallTables {
  static constexpr int kBucketBits = 13;
  static constexpr std::size_t kBucketSize = 8;
  static constexpr std::size_t kMostFiles = 2048;

  // Whoever has set a key owns the call beside it.
  std::atomic<std::uintptr_t> keys[kBucketSize << kBucketBits];
  OpenCall calls[kBucketSize << kBucketBits];
  LoadedFile files[kMostFiles];
  std::atomic<std::size_t> file_count;
};

#pragma GCC visibility push(hidden)

// Null until functions are to be patched.
extern constinit CallTables* call_tables;

struct CallingThread {
  std::uintptr_t innermost_slot;
  std::uint32_t slow_depth;  // how often it is inside with_vectors_saved()
  bool has_vforked;          // so this may be the child
};
extern constinit thread_local CallingThread calling_thread;

// Both give null if there is none.
const LoadedFile* file_at(std::uintptr_t address);
OpenCall* find_call(std::uintptr_t slot);
// With those that it has gone on in. Does nothing if there is no such call.
void end_call(std::uintptr_t slot);
// The same without any event.
void drop_call(std::uintptr_t slot);

// These need not keep the vector registers.
void note_untimed(ring::Untimed why, const char* name);
void watch_for_end_of_thread();
void start_ways_out();

// In stubs.cpp.
inline constexpr int kStubBits = 15;
extern "C" {
void weft_call_entry();
extern const std::uint8_t weft_return_stubs[ring::ReturnStub::kSize << kStubBits];
extern std::atomic<std::uintptr_t> weft_return_addresses[1 << kStubBits];
// Of the area that xsave needs, or 0 for fxsave.
extern std::uint64_t weft_vectors_size;
void weft_with_vectors_saved(void (*function)(void*), void* argument);
}

#pragma GCC visibility pop

inline bool is_return_stub(std::uintptr_t address) {
  return address - reinterpret_cast<std::uintptr_t>(weft_return_stubs) < sizeof weft_return_stubs;
}

inline std::uintptr_t real_address_of(std::uintptr_t stub) {
  const std::uintptr_t offset = stub - reinterpret_cast<std::uintptr_t>(weft_return_stubs);
  return weft_return_addresses[offset / ring::ReturnStub::kSize].load();
}

}  // namespace weft::preload
