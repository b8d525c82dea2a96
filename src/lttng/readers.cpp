#include "lttng/readers.h"

#include <pthread.h>
#include <sys/mman.h>

#include "lttng/abi.h"
#include "probe/process.h"
#include "ring/futex.h"

// The state of LTTng's RCU, for the tracepoints that have its read side inlined.
#pragma GCC visibility push(default)
extern "C" {
constinit std::uint64_t lttng_ust_urcu_gp = 1;        // Reader::state on entering
constinit int lttng_ust_urcu_has_sys_membarrier = 1;  // readers need no fence
constinit thread_local weft::lttng::Reader* lttng_ust_urcu_reader = nullptr;
}
#pragma GCC visibility pop

namespace weft::lttng {
namespace {

constexpr std::uint64_t kRound = std::uint64_t{1} << 32;

// Apart from the exported one, which may be that of the real liblttng-ust-common.
constinit thread_local Reader* own_reader = nullptr;
// Readers are used again, and never freed.
constinit std::atomic<Reader*> all_readers{nullptr};
// Shared by the threads that can get no memory. It is kept full.
Reader no_reader;
constinit pthread_key_t reader_key{};
constinit bool has_reader_key = false;

void release_reader(void* reader) {
  own_reader = lttng_ust_urcu_reader = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  static_cast<Reader*>(reader)->is_taken.store(false);
}

__attribute__((constructor(102))) void make_reader_key() {
  has_reader_key = pthread_key_create(&reader_key, release_reader) == 0;
}

Reader* find_or_map_reader() {
  for (Reader* reader = all_readers.load(); reader != nullptr; reader = reader->next) {
    if (reader->is_taken.load() || reader->is_taken.exchange(true)) continue;
    reader->state = reader->used = 0;
    return reader;
  }
  void* memory = mmap(nullptr, sizeof(Reader), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* reader = static_cast<Reader*>(memory);
  reader->is_taken.store(true);
  reader->next = all_readers.load();
  while (!all_readers.compare_exchange_weak(reader->next, reader)) {
  }
  return reader;
}

[[gnu::noinline]] Reader& enrol() {
  const probe::ErrnoKeeper keeper;
  Reader* reader = find_or_map_reader();
  if (reader == nullptr) {
    no_reader.used = Reader::kRoom;
    return *(own_reader = &no_reader);
  }
  // First, because pthread_setspecific may call a malloc that has a tracepoint.
  own_reader = reader;
  if (has_reader_key) pthread_setspecific(reader_key, reader);
  return *reader;
}

std::uint64_t state_of(const Reader& reader) {
  return __atomic_load_n(&reader.state, __ATOMIC_RELAXED);
}

void pause_a_millisecond() {
  ring::futex_wait(std::atomic<std::uint32_t>{0}, 0, 1);
}

}  // namespace

Reader& this_reader() {
  return own_reader != nullptr ? *own_reader : enrol();
}

void wait_for_readers() {
  const std::uint64_t round =
      __atomic_add_fetch(&lttng_ust_urcu_gp, kRound, __ATOMIC_SEQ_CST) / kRound;
  int pauses = 0;
  for (const Reader* reader = all_readers.load(); reader != nullptr; reader = reader->next) {
    if (reader == own_reader || !reader->is_taken.load()) continue;
    // Readers have no fence, so the first pause lets their stores arrive. membarrier() would do
    // that too, but a seccomp filter may punish it.
    for (std::uint64_t state = state_of(*reader);
         pauses == 0 || (state % kRound != 0 && state / kRound != round);
         state = state_of(*reader)) {
      if (++pauses > 30'000) return;
      pause_a_millisecond();
    }
  }
}

void forget_other_readers() {
  for (Reader* reader = all_readers.load(); reader != nullptr; reader = reader->next)
    reader->is_taken.store(reader == own_reader);
}

}  // namespace weft::lttng

using namespace weft::lttng;

WEFT_LTTNG_API void lttng_ust_tp_rcu_read_lock() {
  Reader& reader = this_reader();
  const std::uint64_t state = state_of(reader);
  __atomic_store_n(
      &reader.state,
      state % kRound == 0 ? __atomic_load_n(&lttng_ust_urcu_gp, __ATOMIC_RELAXED) : state + 1,
      __ATOMIC_RELAXED);
}

WEFT_LTTNG_API void lttng_ust_tp_rcu_read_unlock() {
  Reader& reader = this_reader();
  __atomic_store_n(&reader.state, state_of(reader) - 1, __ATOMIC_RELEASE);
}

WEFT_LTTNG_API void* lttng_ust_tp_rcu_dereference_sym(void* pointer) {
  return pointer;
}

WEFT_LTTNG_API void lttng_ust_urcu_register() {
  lttng_ust_urcu_reader = &this_reader();
}

WEFT_LTTNG_API void lttng_ust_init_thread() {
  this_reader();
}
