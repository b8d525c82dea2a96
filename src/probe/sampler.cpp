#include "probe/sampler.h"

#include <linux/prctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "probe/earlier_copy.h"
#include "probe/line_reader.h"
#include "probe/rseq.h"
#include "probe/signal_frame.h"
#include "probe/stack_bounds.h"
#include "ring/stack_samples.h"

// Every sanitizer has it. They keep their own account of threads, signals and stacks.
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());
// liburing makes its system calls itself.
extern "C" [[gnu::weak]] void io_uring_queue_init();
extern "C" int prctl(int option, ...);

namespace weft::probe {
namespace {

constexpr int kSignal = 33;
constexpr long kIntervalNs = 2'000'000;
// The signal may come on top of a handler of the program's, and takes about 5 KiB. The program has
// not reckoned with that, so its stack must be large enough for that not to matter.
constexpr std::size_t kLeastSignalStack = 64 << 10;

// The ids of the calling thread's CPU clocks that count whole ticks.
constexpr clockid_t kTickedCpuClock = -4;
constexpr clockid_t kTickedUserClock = -3;

// All that one thread's sampling needs. It is never unmapped, but goes to another thread.
struct Seat {
  static constexpr int kClaimed = 0;
  static constexpr int kFree = -1;

  std::atomic<int> owner;  // a thread's id, or one of the above
  std::atomic<int> timer;  // its id plus one
  // The process that it belongs to. A forked child inherits the seats, and none of their timers.
  std::atomic<std::uint32_t> life;
  SampledStart start;
  StackBounds stack;
  std::uint64_t cpu_ns;  // at the last sample
  std::uint64_t user_ns;
  ring::StackSamples samples;
  ring::StackSamples waits;  // the recorder finds them here, right after the others
  // The program's own handlers with SA_ONSTACK run here too.
  alignas(64) std::uint8_t signal_stack[1 << 20];

  stack_t as_signal_stack() { return {signal_stack, 0, sizeof signal_stack}; }
};

// Room 0 has the first seat, and each further room as many as all before it.
constexpr std::uint32_t kMostSeats = 1 << (kSamplerRooms - 1);
constinit std::atomic<Seat*> seat_rooms[kSamplerRooms] = {};
constinit std::atomic<std::uint32_t> seat_count{0};
constinit std::atomic<std::uint32_t> next_to_reclaim{0};
constinit std::atomic<std::uint32_t> last_life{0};

constinit std::atomic<bool> is_stopped{false};
constinit std::atomic<std::uint64_t> judged_for{0};  // a session's first_id, plus one if it may
constinit KernelSigaction earlier_action{};
constinit std::atomic<bool> may_be_replaced{false};

constinit thread_local Seat* own_seat = nullptr;
constinit thread_local std::uint64_t tried_in_epoch = 0;

// A static program gets the stand-in that calls stop_sampling() only if something refers to it.
[[gnu::used]] constinit const auto needs_prctl = &prctl;

// While one exists, stop_sampling() waits for the system calls that it guards.
class Permit {
 public:
  Permit() { process->wiped->samplers.fetch_add(1); }
  Permit(const Permit&) = delete;
  ~Permit() { process->wiped->samplers.fetch_sub(1); }
  explicit operator bool() const { return !is_stopped.load(); }
};

std::uint32_t own_life() {
  std::uint32_t life = process->wiped->life.load();
  if (life == 0) process->wiped->life.compare_exchange_strong(life, last_life.fetch_add(1) + 1);
  return process->wiped->life.load();
}

std::uint32_t seats_in_room(std::uint32_t room) {
  return room == 0 ? 1 : 1U << (room - 1);
}

// Null if its room is not there yet.
Seat* seat_at(std::uint32_t index) {
  Seat* room = seat_rooms[std::bit_width(index)].load();
  return room != nullptr ? room + (index - std::bit_floor(index)) : nullptr;
}

void delete_timer(Seat& seat) {
  const int timer = seat.timer.exchange(0);
  __atomic_store_n(&seat.samples.head.magic, 0, __ATOMIC_RELAXED);
  if (timer != 0 && seat.life.load() == own_life()) syscall(SYS_timer_delete, timer - 1);
}

// Looking at two seats for each new thread keeps their number near that of the living threads.
Seat* reclaim_seat() {
  const std::uint32_t count = std::min(seat_count.load(), kMostSeats);
  for (std::uint32_t tries = 0; tries < std::min(count, 2U); ++tries) {
    Seat* seat = seat_at(next_to_reclaim.fetch_add(1) % count);
    if (seat == nullptr || seat->life.load() != own_life()) continue;
    int owner = seat->owner.load();
    const bool is_left =
        owner == Seat::kFree ||
        (owner != Seat::kClaimed && syscall(SYS_tgkill, getpid(), owner, 0) != 0 && errno == ESRCH);
    if (!is_left || !seat->owner.compare_exchange_strong(owner, Seat::kClaimed)) continue;
    delete_timer(*seat);
    return seat;
  }
  return nullptr;
}

// Seats and timers must not use up what a limit leaves to the program.
bool can_afford(std::uint32_t seats) {
  const auto limit_of = [](int resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : 0;
  };
  return seats <= kMostSeats && limit_of(RLIMIT_AS) == RLIM_INFINITY &&
         limit_of(RLIMIT_DATA) == RLIM_INFINITY && limit_of(RLIMIT_SIGPENDING) / 16 >= seats;
}

Seat* claim_seat() {
  if (Seat* seat = reclaim_seat()) return seat;
  if (!can_afford(seat_count.load() + 1)) return nullptr;
  const std::uint32_t index = seat_count.fetch_add(1);
  if (index >= kMostSeats) return nullptr;
  if (seat_at(index) == nullptr) {
    const std::uint32_t room = std::bit_width(index);
    const std::size_t size = sizeof(Seat) * seats_in_room(room);
    auto* seats = static_cast<Seat*>(map_private(size));
    if (seats == nullptr) return nullptr;
    if (Seat* none = nullptr; !seat_rooms[room].compare_exchange_strong(none, seats))
      munmap(seats, size);
  }
  Seat* seat = seat_at(index);
  seat->life.store(own_life());
  return seat;
}

// The segment's Extras, if its recorder is there and wants samples.
ring::Extras* sampling_extras(const SessionUse& session) {
  if (!session || !session->is_open() ||
      (session->header().recorder.load() & FUTEX_OWNER_DIED) != 0) {
    return nullptr;
  }
  ring::Extras* extras = ring::Extras::in(session->base, session->layout);
  return extras != nullptr && extras->wants_samples != 0 ? extras : nullptr;
}

// Threads share the entries, so one that runs takes its own back.
void advertise(const Seat& seat, ring::Extras& extras, const ring::Layout& layout) {
  std::atomic<std::uint64_t>& entry = extras.samples_of(seat.samples.head.vtid, layout);
  const auto address = reinterpret_cast<std::uintptr_t>(&seat.samples);
  if (entry.load(std::memory_order_relaxed) != address) entry.store(address);
}

std::uint64_t ticked_ns(clockid_t clock) {
  timespec time{};
  syscall(SYS_clock_gettime, clock, &time);
  return static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

void store_sample(ring::StackSamples& samples, const StackBounds& stack, ring::StackSample sample) {
  using ring::StackSamples;
  StackSamples::Head& head = samples.head;
  const std::uint64_t place = head.taken % StackSamples::kCount;
  sample.stack_size =
      std::min<std::uint64_t>(stack.readable_from(sample.sp), StackSamples::kLargestStack);
  head.samples[place] = sample;
  std::memcpy(samples.stacks[place], reinterpret_cast<const void*>(sample.sp), sample.stack_size);
  __atomic_store_n(&head.taken, head.taken + 1, __ATOMIC_SEQ_CST);
}

void take_sample(Seat& seat, const ucontext_t& context, std::uint64_t time) {
  ring::StackSample sample = registers_in(context);
  sample.time = time;
  const std::uint64_t cpu_ns = ticked_ns(kTickedCpuClock);
  const std::uint64_t user_ns = ticked_ns(kTickedUserClock);
  sample.cpu_ns = cpu_ns - std::exchange(seat.cpu_ns, cpu_ns);
  sample.user_ns = user_ns - std::exchange(seat.user_ns, user_ns);
  store_sample(seat.samples, seat.stack, sample);
}

void on_signal(int number, siginfo_t* info, void* context) {
  if (info->si_code != SI_TIMER) {
    if (earlier_action.has_handler()) earlier_action.handler(number, info, context);
    return;
  }
  const ErrnoKeeper keeper;
  const Permit permit;
  if (!permit || own_seat == nullptr) return;
  auto& interrupted = *static_cast<ucontext_t*>(context);
  reenter_guest(interrupted);
  leave_restart_to_next_signal(interrupted);
  const SessionUse session;
  ring::Extras* extras = sampling_extras(session);
  if (extras == nullptr) return delete_timer(*own_seat);
  take_sample(*own_seat, interrupted, session->now());
  advertise(*own_seat, *extras, session->layout);
}

// glibc installs its own handler when the first thread is made, and that ignores timers.
bool install_handler() {
  may_be_replaced.store(is_single_threaded());
  KernelSigaction present{};
  if (!exchange_action(kSignal, nullptr, &present)) return false;
  if (present.handler == on_signal) return true;
  earlier_action = present;
  const KernelSigaction own = action_on_signal_stack(on_signal);
  return exchange_action(kSignal, &own, nullptr);
}

// A debugger would stop at each signal. A filter is known to allow sampling only if the recorder
// has it too, and has tried.
bool is_free_to_sample(const ring::Extras& extras) {
  LineReader status("/proc/thread-self/status");
  bool has_filter = true;
  long filters = -1;
  while (const char* line = status.next()) {
    const char* colon = std::strchr(line, ':');
    if (colon == nullptr) continue;
    const long number = std::strtol(colon + 1, nullptr, 10);
    if (std::strncmp(line, "TracerPid:", 10) == 0 && number != 0) return false;
    if (std::strncmp(line, "Seccomp:", 8) == 0) has_filter = number != 0;
    if (std::strncmp(line, "Seccomp_filters:", 16) == 0) filters = number;
  }
  return !has_filter || (extras.tried_filters != 0 && filters == extras.tried_filters);
}

bool may_sample(const SessionUse& session) {
  const ring::Extras* extras = sampling_extras(session);
  // Only a library that comes before libc sees a filter coming. Valgrind and emulators, which have
  // no rseq, deliver signals when it suits them.
  if (extras == nullptr || !(sees_user_changes || is_in_program()) || rseq_cpu() < 0 ||
      __sanitizer_set_death_callback != nullptr || io_uring_queue_init != nullptr) {
    return false;
  }
  if (const std::uint64_t judged = judged_for.load(); (judged & ~1UL) == session->first_id) {
    return judged % 2 != 0 &&
           (extras->tried_filters != 0 || syscall(SYS_prctl, PR_GET_SECCOMP, 0, 0, 0, 0) <= 0);
  }
  const bool may = is_free_to_sample(*extras);
  judged_for.store(session->first_id + may);
  return may;
}

bool has_signal_stack(Seat& seat) {
  stack_t present{};
  if (syscall(SYS_sigaltstack, nullptr, &present) != 0) return false;
  if ((present.ss_flags & SS_DISABLE) == 0) return present.ss_size >= kLeastSignalStack;
  const stack_t own = seat.as_signal_stack();
  return syscall(SYS_sigaltstack, &own, nullptr) == 0;
}

void start_timer(Seat& seat, const SessionUse& session) {
  delete_timer(seat);
  const auto tid = static_cast<int>(syscall(SYS_gettid));
  own_seat = &seat;
  seat.owner.store(tid);
  seat.life.store(own_life());
  ring::Extras* extras = sampling_extras(session);
  if (extras == nullptr || !has_signal_stack(seat) || !install_handler()) return;
  seat.stack = own_stack_bounds();
  seat.cpu_ns = ticked_ns(kTickedCpuClock);
  seat.user_ns = ticked_ns(kTickedUserClock);
  sigevent event{.sigev_signo = kSignal, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = tid;
  int timer = 0;
  if (syscall(SYS_timer_create, kTickedCpuClock, &event, &timer) != 0) return;
  seat.timer.store(timer + 1);
  seat.samples.head.taken = 0;
  seat.samples.head.vtid = tid;
  seat.samples.head.magic = ring::StackSamples::kMagic;
  advertise(seat, *extras, session->layout);
  const itimerspec every{{0, kIntervalNs}, {0, kIntervalNs}};
  syscall(SYS_timer_settime, timer, 0, &every, nullptr);
}

[[gnu::noinline]] SampledStart take_seat(Seat& seat) {
  const ErrnoKeeper keeper;
  const SampledStart start = seat.start;
  const SessionUse session;
  tried_in_epoch = session.epoch();
  if (const Permit permit{}) start_timer(seat, session);
  return start;
}

// It ends in a jump, so it is on no stack of the program's.
void* run_sampled(void* seat) {
  const SampledStart start = take_seat(*static_cast<Seat*>(seat));
  return start.start(start.argument);
}

// To libc, the child of a raw clone() looks like that of a vfork. But its memory is its own.
bool has_parents_seats() {
  return is_vfork_child() && process->wiped->life.load() != 0 &&
         (own_seat == nullptr || own_seat->owner.load() != syscall(SYS_gettid));
}

long exchange_signal_stack(const stack_t* wanted, stack_t* old) {
  Seat* seat = own_seat;
  if (seat == nullptr) return syscall(SYS_sigaltstack, wanted, old);
  const stack_t own = seat->as_signal_stack();
  const bool disables = wanted != nullptr && (wanted->ss_flags & SS_DISABLE) != 0;
  if (wanted != nullptr && !disables && wanted->ss_size < kLeastSignalStack) delete_timer(*seat);
  const long result = syscall(SYS_sigaltstack, disables ? &own : wanted, old);
  if (result == 0 && old != nullptr && old->ss_sp == own.ss_sp) *old = {nullptr, SS_DISABLE, 0};
  return result;
}

}  // namespace

void sample_this_thread(const SessionUse& session) {
  const bool was_replaced = may_be_replaced.load() && !is_single_threaded();
  if (std::exchange(tried_in_epoch, session.epoch()) == session.epoch() && !was_replaced) return;
  may_be_replaced.store(false);
  const Permit permit;
  if (!permit || !may_sample(session)) return;
  if (Seat* seat = own_seat != nullptr ? own_seat : claim_seat()) start_timer(*seat, session);
}

[[gnu::noinline]] void keep_stack(std::uint64_t time) {
  static constinit thread_local bool is_keeping = false;
  Seat* seat = own_seat;
  if (seat == nullptr || seat->samples.head.magic == 0 || std::exchange(is_keeping, true)) return;
  ring::StackSample sample{.time = time};
#if defined(__x86_64__)
  asm volatile("mov %%rbp, %2; mov %%rsp, %1; lea (%%rip), %0"
               : "=a"(sample.pc), "=c"(sample.sp), "=d"(sample.fp)::"memory");
#else
  asm volatile("stp x29, x30, [%2]; mov %1, sp; adr %0, ."
               : "=&r"(sample.pc), "=&r"(sample.sp)
               : "r"(&sample.fp)
               : "memory");
#endif
  store_sample(seat->waits, seat->stack, sample);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  is_keeping = false;
}

void stop_sampling() {
  const ErrnoKeeper keeper;
  if (is_stopped.load() || (seat_count.load() != 0 && has_parents_seats())) return;
  is_stopped.store(true);
  if (process == nullptr) return;
  // The wait is bounded, since the permit may be held by the code that a signal interrupted.
  for (int waited_ms = 0; process->wiped->samplers.load() != 0 && waited_ms < 1000; ++waited_ms)
    ring::futex_wait(std::atomic<std::uint32_t>{0}, 0, 1);
  for (std::uint32_t index = 0; index < std::min(seat_count.load(), kMostSeats); ++index) {
    if (Seat* seat = seat_at(index)) delete_timer(*seat);
  }
}

SampledStart sampled_start(void* (*start)(void*), void* argument) {
  const ErrnoKeeper keeper;
  const SessionUse session;
  if (!session) return {start, argument};
  const Permit permit;
  Seat* seat = permit && may_sample(session) ? claim_seat() : nullptr;
  if (seat == nullptr) return {start, argument};
  seat->start = {start, argument};
  return {run_sampled, seat};
}

void cancel_start(SampledStart start) {
  if (start.start == run_sampled) static_cast<Seat*>(start.argument)->owner.store(Seat::kFree);
}

Room sampler_room(std::uint32_t index) {
  Seat* seats = seat_rooms[index].load();
  return {reinterpret_cast<std::uint8_t*>(seats), 0,
          seats != nullptr ? whole_pages(sizeof(Seat) * seats_in_room(index)) : 0};
}

}  // namespace weft::probe

extern "C" {

// The program must neither see the sampler's signal stack, nor leave a thread without one.
[[gnu::weak, gnu::visibility("default")]] int weft_sigaltstack(const stack_t* wanted,
                                                               stack_t* old) __asm__("sigaltstack");

int weft_sigaltstack(const stack_t* wanted, stack_t* old) {
  return static_cast<int>(weft::probe::exchange_signal_stack(wanted, old));
}
}
