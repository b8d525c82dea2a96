// What runs at each call and return.
//
// A caller may keep a value in any register that it knows the function leaves alone. So this file
// is compiled without the vector registers, and calls other code only through slowly().

#include "preload/functions/calls.h"

#include <weft/detail/draft.h>

#include "preload/helper.h"
#include "probe/innermost_span.h"
#include "probe/rseq.h"
#include "probe/slow_path.h"
#include "probe/tsc_path.h"

namespace weft::preload {
namespace {

using probe::innermost_began;
using ring::Patch;
using ring::Untimed;

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr std::uintptr_t kMostTails = 7;
// Only signal handlers get this deep, or a program's own versions of libc's functions.
constexpr std::uint32_t kDeepestSlowPath = 3;

constexpr std::size_t hash_of(std::uintptr_t address, int bits) {
  return address * 0x9e3779b97f4a7c15 >> (64 - bits);
}

template <class Function>
[[gnu::noinline]] void slowly(Function function) {
  const std::uint32_t depth = calling_thread.slow_depth;
  calling_thread.slow_depth = depth + 1;
  weft_with_vectors_saved([](void* closure) { (*static_cast<Function*>(closure))(); }, &function);
  calling_thread.slow_depth = depth;
}

const char* text_of(Patch& patch) {
  return __atomic_load_n(&timed_in(patch).site.begin.text, __ATOMIC_RELAXED);
}

void count_untimed(Untimed why, Patch& patch) {
  const char* name = text_of(patch) + 1 + ring::kFunctionPrefix.size();
  if (calling_thread.slow_depth <= kDeepestSlowPath) slowly([=] { note_untimed(why, name); });
}

// It has its parent's memory and none of its rseq, and its exec would leave the span open.
[[gnu::noinline]] bool is_in_vfork_child() {
  calling_thread.has_vforked = false;
  bool is_child = false;
  slowly([&] { is_child = probe::is_vfork_child(); });
  return calling_thread.has_vforked = is_child;
}

// The span's time stays 0 if nothing is recording.
[[gnu::always_inline]] inline void begin_span(OpenCall& call, Patch& patch) {
  weft_site_& site = timed_in(patch).site.begin;
  call.patch = &patch;
  call.outer = innermost_began;
  call.began = weft_state_of_(&site) == 1 ? probe::try_by_cycles(site.id, probe::NoFields{}, 0) : 0;
  if (call.began != 0) [[likely]] {
    innermost_began = call.began;
    return;
  }
  slowly([&call, &site] {
    if (weft_is_on_(&site, site.text) == 0) return;
    watch_for_end_of_thread();
    call.began = weft_begin_small_(&site, 0, 0, 0, 0).began;
  });
}

[[gnu::always_inline]] inline void end_span(const OpenCall& call) {
  weft_span_site_& site = timed_in(*call.patch).site;
  if (call.began == 0) return;
  const bool is_usual = innermost_began == call.began && weft_state_of_(&site.begin) == 1;
  const std::uint64_t ended =
      is_usual ? probe::try_by_cycles(site.end.id, probe::NoFields{}, 0) : 0;
  if (ended == 0) [[unlikely]]
    return slowly([&] { weft_exit_span_(&site, call.began, call.outer); });
  innermost_began = call.outer;
  const std::uint64_t ticks = ended > call.began ? ended - call.began : 0;
  if (ticks > __atomic_load_n(&site.longest, __ATOMIC_RELAXED)) [[unlikely]]
    slowly([=] { probe::request_save(&ring::Header::span_requests, ticks); });
}

std::atomic<std::uintptr_t>& key_of(const OpenCall& call) {
  return call_tables->keys[&call - call_tables->calls];
}

// Takes over the entry of a call that was left, which a later search would have found first.
[[gnu::always_inline]] inline OpenCall* claim(std::uintptr_t key) {
  CallTables& tables = *call_tables;
  const std::size_t first = hash_of(key, CallTables::kBucketBits) * CallTables::kBucketSize;
  for (std::size_t at = first; at != first + CallTables::kBucketSize; ++at) {
    std::uintptr_t found = tables.keys[at].load(kRelaxed);
    if (found == key || (found == 0 && tables.keys[at].compare_exchange_strong(found, key)))
      return &tables.calls[at];
  }
  return nullptr;
}

void release(const OpenCall& call) {
  key_of(call).store(0, std::memory_order_release);
}

// A runtime may look such code up by the return addresses on the stack.
bool is_generated(std::uintptr_t address) {
  const LoadedFile* file = file_at(address);
  return file == nullptr || address - file->generated_start.load() < file->generated_size.load();
}

// 0 if the address cannot have one.
[[gnu::always_inline]] inline std::uintptr_t stub_for(std::uintptr_t address, Patch& patch) {
  constexpr std::size_t kLongestSearch = 64;
  const std::size_t first = hash_of(address, kStubBits);
  for (std::size_t step = 0; step != kLongestSearch; ++step) {
    const std::size_t at = (first + step) % (1 << kStubBits);
    std::uintptr_t found = weft_return_addresses[at].load(kRelaxed);
    if (found == 0) [[unlikely]] {
      if (is_generated(address)) return count_untimed(Untimed::generated_caller, patch), 0;
      if (weft_return_addresses[at].compare_exchange_strong(found, address)) found = address;
    }
    if (found == address)
      return reinterpret_cast<std::uintptr_t>(weft_return_stubs) + at * ring::ReturnStub::kSize;
  }
  return count_untimed(Untimed::too_many_callers, patch), 0;
}

const Patch* last_patch_of(const OpenCall& first, std::uintptr_t slot) {
  const OpenCall* last = first.tails != 0 ? find_call(slot + first.tails) : &first;
  return last != nullptr ? last->patch : nullptr;
}

// Whether the function is only going on with the thread's innermost call.
[[gnu::noinline]] bool continues_whole(Patch& part, std::uintptr_t slot) {
  const std::uintptr_t outer_slot = calling_thread.innermost_slot;
  const OpenCall* outer = outer_slot >= slot ? find_call(outer_slot) : nullptr;
  auto* whole = const_cast<Patch*>(outer != nullptr ? last_patch_of(*outer, outer_slot) : nullptr);
  return whole != nullptr && !whole->is_part && text_of(*whole) == text_of(part);
}

void end_last_tail(OpenCall& first, std::uintptr_t slot, bool writes) {
  if (const OpenCall* tail = find_call(slot + first.tails--)) {
    if (writes) end_span(*tail);
    release(*tail);
  }
}

// The span lies inside that of the function which jumped here, as it does in the source. A chain
// of tail calls may be endless, so the later ones take each other's place.
[[gnu::noinline]] void enter_by_jump(OpenCall& first, Patch& patch, std::uintptr_t slot) {
  if (patch.loops_to_start && last_patch_of(first, slot) == &patch) return;
  if (first.tails == kMostTails) end_last_tail(first, slot, true);
  OpenCall* call = claim(slot + first.tails + 1);
  if (call == nullptr) return count_untimed(Untimed::too_many_open, patch);
  begin_span(*call, patch);
  ++first.tails;
}

[[gnu::always_inline]] inline void close_call(std::uintptr_t slot, bool writes) {
  OpenCall* call = find_call(slot);
  if (call == nullptr) return;
  while (call->tails != 0) end_last_tail(*call, slot, writes);
  calling_thread.innermost_slot = call->outer_slot;
  if (writes) {
    end_span(*call);
  } else {
    innermost_began = call->outer;
  }
  release(*call);
}

}  // namespace

constinit CallTables* call_tables = nullptr;
constinit thread_local CallingThread calling_thread{};

OpenCall* find_call(std::uintptr_t slot) {
  CallTables& tables = *call_tables;
  const std::size_t first = hash_of(slot, CallTables::kBucketBits) * CallTables::kBucketSize;
  for (std::size_t at = first; at != first + CallTables::kBucketSize; ++at) {
    if (tables.keys[at].load(kRelaxed) == slot) return &tables.calls[at];
  }
  return nullptr;
}

const LoadedFile* file_at(std::uintptr_t address) {
  const LoadedFile* files = call_tables->files;
  for (std::size_t i = call_tables->file_count.load(); i-- != 0;) {
    if (address < files[i].end.load() && address >= files[i].start.load()) return &files[i];
  }
  return nullptr;
}

void end_call(std::uintptr_t slot) {
  close_call(slot, true);
}

void drop_call(std::uintptr_t slot) {
  close_call(slot, false);
}

extern "C" {

// The word below the slot has the Patch, and gets the address to go on at. Returns the stub that
// is to call that, or 0 to leave the return address as it is.
[[gnu::used]] std::uintptr_t weft_enter_call(std::uintptr_t* return_address) {
  Patch& patch = *reinterpret_cast<Patch*>(return_address[-1]);
  const Timed& timed = timed_in(patch);
  return_address[-1] = timed.body;
  const auto slot = reinterpret_cast<std::uintptr_t>(return_address);
  if (weft_state_of_(&timed.site.begin) == 0 || helper.is_confined.load(kRelaxed) ||
      (patch.is_part && continues_whole(patch, slot))) {
    return 0;
  }
  if (const std::uint32_t depth = calling_thread.slow_depth; depth != 0) [[unlikely]] {
    if (patch.is_of_libc) return 0;
    if (depth >= kDeepestSlowPath) return count_untimed(Untimed::too_many_open, patch), 0;
  }
  if (calling_thread.has_vforked && is_in_vfork_child()) [[unlikely]]
    return count_untimed(Untimed::in_vfork_child, patch), 0;
  std::uintptr_t stub = 0;
  if (!is_return_stub(*return_address)) [[likely]] {
    stub = stub_for(*return_address, patch);
    if (stub == 0) return 0;
  } else if (OpenCall* first = find_call(slot)) {
    return enter_by_jump(*first, patch, slot), 0;
  }
  OpenCall* call = claim(slot);
  if (call == nullptr) return count_untimed(Untimed::too_many_open, patch), 0;
  call->outer_slot = calling_thread.innermost_slot;
  call->tails = 0;
  begin_span(*call, patch);
  if (call->began == 0) return release(*call), 0;
  calling_thread.innermost_slot = slot;
  return stub;
}

[[gnu::used]] void weft_leave_call(std::uintptr_t slot) {
  close_call(slot, true);
}
}

}  // namespace weft::preload
