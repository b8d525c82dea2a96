// The calls that wait for another thread or process, and syscall().

#include <linux/futex.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "preload/descriptors.h"
#include "preload/functions/functions.h"
#include "preload/stand_in.h"
#include "preload/turns.h"
#include "probe/sampler.h"
#include "probe/syscall.h"
#include "probe/thread.h"
#include "ring/event_header.h"
#include "ring/helper_events.h"

// The linker puts these around the library's own code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];
extern "C" [[gnu::visibility("hidden")]] const char __etext[];

namespace weft::preload {
namespace {

// Tells the thread that lets go of a lock how long others have waited for it. Locks share these, so
// that is now and then too long. It only decides whether the holder leaves its stack.
struct alignas(64) Contest {
  std::atomic<std::uint32_t> waiters;
  std::atomic<std::uint64_t> since;
};
constinit Contest contests[128]{};

Contest& contest_for(long lock) {
  return contests[as<std::uint64_t>(lock) * 0x9e3779b97f4a7c15 >> 57];
}

[[gnu::noinline]] long contending(const char* name, std::int32_t holder, Next& next, long lock,
                                  long b = 0, long c = 0) {
  const Call call{next, lock, b, c};
  if (!is_active() || holder == as<std::int32_t>(ring::vtid_in(probe::this_thread.word)))
    return call();
  if (is_listening(holder)) return between_turns(Awaited::work, name, -1, call);
  Contest& contest = contest_for(lock);
  if (contest.waiters.fetch_add(1) == 0) contest.since.store(now(), std::memory_order_relaxed);
  const long result = timed(name, -1, call, true, holder);
  contest.since.store(now(), std::memory_order_relaxed);
  contest.waiters.fetch_sub(1);
  return result;
}

[[gnu::noinline]] long letting_go(Next& next, long lock) {
  const Contest& contest = contest_for(lock);
  const bool is_awaited = contest.waiters.load(std::memory_order_relaxed) != 0;
  const std::uint64_t since = contest.since.load(std::memory_order_relaxed);
  const long result = Call{next, lock}();
  if (is_awaited && now() - since > helper.shortest_wait) note_unlock(since);
  return result;
}

int peek(const int& word) {
  return __atomic_load_n(&word, __ATOMIC_RELAXED);
}

[[gnu::always_inline]] inline long locking_mutex(const Call& call) {
  const auto& mutex = as<const pthread_mutex_t*>(call.a)->__data;
  if (peek(mutex.__lock) == 0) [[likely]]
    return call();
  return contending(ring::kMutexCall, peek(mutex.__owner), call.next, call.a, call.b, call.c);
}

// 1 is a plain mutex that nobody waits for.
[[gnu::always_inline]] inline long unlocking_mutex(const Call& call) {
  if (peek(as<const pthread_mutex_t*>(call.a)->__data.__lock) == 1) [[likely]]
    return call();
  return letting_go(call.next, call.a);
}

std::int32_t writer_of(long rwlock) {
  return peek(as<const pthread_rwlock_t*>(rwlock)->__data.__cur_writer);
}

[[gnu::always_inline]] inline long locking_rwlock(const Call& call, bool to_write) {
  constexpr unsigned kOneReader = 8;
  const unsigned state =
      __atomic_load_n(&as<const pthread_rwlock_t*>(call.a)->__data.__readers, __ATOMIC_RELAXED);
  const std::int32_t writer = writer_of(call.a);
  if (writer == 0 && (!to_write || state < kOneReader)) [[likely]]
    return call();
  return contending(ring::kRwlockCall, writer, call.next, call.a);
}

template <class Function>
[[gnu::always_inline]] inline long awaiting_work(long address, const Function& call,
                                                 bool is_future = false) {
  if (as<std::uintptr_t>(address) - helper.python_start < helper.python_size ||
      owes_answer(address, is_future)) {
    return timed("futex", -1, call, true);
  }
  return between_turns(Awaited::work, "futex", -1, call);
}

long awaiting_child(const char* name, long options, const Call& call) {
  return (options & WNOHANG) != 0 ? call() : between_turns(Awaited::end, name, -1, call);
}

bool is_futex_wait(long operation) {
  return (operation & FUTEX_CMD_MASK) == FUTEX_WAIT ||
         (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
}

// libstdc++ sets a future's top bit before it sleeps, and does not ask for a private futex.
bool is_for_future(long operation, long expected) {
  return (operation & FUTEX_PRIVATE_FLAG) == 0 && as<std::uint32_t>(expected) == 1U << 31;
}

}  // namespace

WEFT_STAND_IN(pthread_mutex_lock, locking_mutex(call))
WEFT_STAND_IN(pthread_mutex_timedlock, locking_mutex(call))
WEFT_STAND_IN(pthread_mutex_clocklock, locking_mutex(call))
WEFT_STAND_IN(pthread_mutex_unlock, unlocking_mutex(call))
WEFT_STAND_IN(pthread_rwlock_rdlock, locking_rwlock(call, false))
WEFT_STAND_IN(pthread_rwlock_wrlock, locking_rwlock(call, true))
WEFT_STAND_IN(pthread_rwlock_unlock, writer_of(a) == 0 ? call() : letting_go(call.next, a))

WEFT_STAND_IN_AT(WEFT_SINCE("GLIBC_2.3.2"), pthread_cond_wait, awaiting_work(a, call))
WEFT_STAND_IN_AT(WEFT_SINCE("GLIBC_2.3.2"), pthread_cond_timedwait, awaiting_work(a, call))
WEFT_STAND_IN(pthread_cond_clockwait, awaiting_work(a, call))
WEFT_STAND_IN(cnd_wait, awaiting_work(a, call))
WEFT_STAND_IN(cnd_timedwait, awaiting_work(a, call))
WEFT_STAND_IN(pthread_barrier_wait, awaiting_work(a, call))
WEFT_STAND_IN(sem_wait, awaiting_work(a, call))
WEFT_STAND_IN(sem_timedwait, awaiting_work(a, call))
WEFT_STAND_IN(sem_clockwait, awaiting_work(a, call))
WEFT_STAND_IN(semop, between_turns(Awaited::work, "semtimedop", -1, call))
WEFT_STAND_IN(semtimedop, between_turns(Awaited::work, "semtimedop", -1, call))

WEFT_STAND_IN(pthread_join, between_turns(Awaited::end, "futex", -1, call))
WEFT_STAND_IN(thrd_join, between_turns(Awaited::end, "futex", -1, call))
WEFT_STAND_IN(wait, awaiting_child("wait4", 0, call))
WEFT_STAND_IN(waitpid, awaiting_child("wait4", c, call))
WEFT_STAND_IN(wait3, awaiting_child("wait4", b, call))
WEFT_STAND_IN(wait4, awaiting_child("wait4", c, call))
WEFT_STAND_IN(waitid, awaiting_child("waitid", d, call))
WEFT_STAND_IN(pause, between_turns(Awaited::work, "pause", -1, call))
WEFT_STAND_IN(sigsuspend, between_turns(Awaited::work, "rt_sigsuspend", -1, call))
WEFT_STAND_IN(sigwait, between_turns(Awaited::work, "rt_sigtimedwait", -1, call))
WEFT_STAND_IN(sigwaitinfo, between_turns(Awaited::work, "rt_sigtimedwait", -1, call))
WEFT_STAND_IN(sigtimedwait, between_turns(Awaited::work, "rt_sigtimedwait", -1, call))

// Runtimes such as Rust's and libstdc++ make these calls themselves. A futex may be one of their
// locks, but cannot be told from their way of waiting for work.
WEFT_EXPORT_AS(syscall, long, long number, long a, long b, long c, long d, long e, long f) {
  const auto call = [&] { return probe::make_system_call(number, a, b, c, d, e, f); };
  const auto* caller = static_cast<const char*>(__builtin_return_address(0));
  if (caller >= __ehdr_start && caller < __etext && !is_stub(caller)) return call();
  switch (as<int>(number)) {
    case SYS_futex:
      return is_futex_wait(as<int>(b)) ? awaiting_work(a, call, is_for_future(b, c)) : call();
    case SYS_io_uring_enter:
      if ((d & IORING_ENTER_GETEVENTS) == 0 || as<unsigned>(c) == 0) return call();
      return between_turns(Awaited::input, "io_uring_enter", -1, call);
    case SYS_close:
      forget(as<unsigned>(a), as<unsigned>(a));
      return call();
    case SYS_dup3:
      forget(as<unsigned>(b), as<unsigned>(b));
      return call();
    case SYS_io_getevents:
      return between_turns(Awaited::input, "io_getevents", -1, call);
    case SYS_epoll_pwait:
      return between_turns(Awaited::input, "epoll_pwait", -1, call);
    case SYS_ppoll:
      return between_turns(Awaited::input, "ppoll", -1, call);
    default:
      return call();
  }
}

}  // namespace weft::preload

// The child of a vfork shares the flags with its parent, which then goes without the library too.
void weft_before_filter_() {
  using namespace weft;
  if (preload::helper.is_confined.load()) return;
  probe::stop_sampling();
  if (!preload::borrows_thread()) preload::end_turn();
  preload::note_unserved(ring::Unserved::confined, program_invocation_short_name);
  preload::helper.is_confined.store(true);
  preload::helper.is_active.store(false);
}
