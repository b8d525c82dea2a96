#include "preload/turns.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/detail/draft.h>

#include <algorithm>
#include <utility>

#include "preload/descriptors.h"
#include "preload/functions/functions.h"
#include "probe/innermost_span.h"
#include "probe/thread.h"
#include "ring/event_header.h"

namespace weft::preload {
namespace {

constinit weft_span_site_ start_site{};
constinit weft_span_site_ turn_site{};

struct Turns {
  weft_span_site_* site;  // of the open span, or null
  weft_begun_ begun;
  // The frame of the wait that the thread is in, or has left by a longjmp; else null.
  const void* idle_frame;
  std::uint32_t count;  // up to two
  Awaited began_with;
  // Descriptors plus one: the socket that it gets its work from, and those that the turn wrote to.
  int source;
  int asked[4];
  int unanswered;       // likewise, the socket whose request the turn has read
  bool has_awaited_it;  // in a blocking read
  long work_source;     // the condition variable or futex that it last idled in
  bool has_slept;
  bool is_main;
};
constinit thread_local Turns own{};

constinit pthread_key_t thread_end{};
constinit std::atomic<bool> has_thread_end{false};

// Not all that arrives on a socket wants an answer. In this process, some has had one.
constinit std::atomic<bool> answers_requests{false};

struct alignas(64) Listener {
  std::atomic<std::int32_t> vtid;
};
constinit Listener listeners[64]{};

std::atomic<std::int32_t>& listener_of(std::int32_t vtid) {
  return listeners[static_cast<std::uint32_t>(vtid) % std::size(listeners)].vtid;
}

std::int32_t own_vtid() {
  return static_cast<std::int32_t>(ring::vtid_in(probe::this_thread.word));
}

// A signal handler runs below the kernel's own large frame, or on another stack.
bool interrupts_idle_wait(const void* frame) {
  constexpr std::intptr_t kLeastSignalFrame = 900;
  constexpr std::intptr_t kUsualStack = 8 << 20;
  const std::intptr_t below =
      reinterpret_cast<std::intptr_t>(own.idle_frame) - reinterpret_cast<std::intptr_t>(frame);
  return own.idle_frame != nullptr && (below >= kLeastSignalFrame || below < -kUsualStack);
}

void begin(weft_span_site_& site, const char* text) {
  if (!is_active() || probe::innermost_began != 0 || weft_is_on_(&site.begin, text) == 0) return;
  own.begun = weft_begin_small_(&site.begin, 0, 0, 0, 0);
  if (own.begun.began != 0) own.site = &site;
}

// The parent's span is not the child's to end, so the child goes on in one of its own.
void go_on_in_child() {
  weft_span_site_* site = own.site;
  if (site != nullptr && probe::innermost_began == own.begun.began) probe::innermost_began = 0;
  own = {.began_with = own.began_with, .is_main = true};
  own.count = 1;
  helper.has_locked_program.store(false);
  if (site != nullptr) begin(*site, site->begin.text);
}

__attribute__((destructor)) void end_at_exit() {
  end_open_calls();
  end_turn();
}

}  // namespace

void begin_start() {
  has_thread_end.store(pthread_key_create(&thread_end, [](void*) { end_turn(); }) == 0);
  pthread_atfork(nullptr, nullptr, go_on_in_child);
  if (has_thread_end.load()) pthread_setspecific(thread_end, &own);
  own.is_main = true;
  begin(start_site, "bweft:start");
}

bool borrows_thread() {
  return own_vtid() != syscall(SYS_gettid);
}

void end_turn() {
  weft_span_site_* site = std::exchange(own.site, nullptr);
  if (site == nullptr) return;
  // A child of clone() or _Fork() has run no handlers, and written nothing yet.
  if (probe::this_thread.epoch != probe::current_epoch->load(std::memory_order_relaxed) &&
      is_active() && borrows_thread()) [[unlikely]] {
    probe::innermost_began = own.begun.outer;
    return;
  }
  weft_exit_span_(site, own.begun.began, own.begun.outer);
}

bool enter_idle(Awaited awaited, int fd, const void* frame) {
  if (probe::innermost_began != own.begun.began) forget_left_calls(frame);
  const std::uint64_t innermost = probe::innermost_began;
  if (interrupts_idle_wait(frame) || (awaited == Awaited::end && own.site == &start_site) ||
      (innermost != 0 && (own.site == nullptr || innermost != own.begun.began))) {
    return false;
  }
  own.idle_frame = frame;
  end_turn();
  if (awaited == Awaited::input && fd < 0)
    listener_of(own_vtid()).store(own_vtid(), std::memory_order_relaxed);
  return true;
}

void leave_idle(Awaited awaited, int fd) {
  if (awaited == Awaited::input && fd < 0)
    listener_of(own_vtid()).store(0, std::memory_order_relaxed);
  if (own.site == nullptr) {
    if (own.count == 0 && has_thread_end.load()) pthread_setspecific(thread_end, &own);
    own.count += own.count < 2 ? 1 : 0;
    if (is_outgoing(fd)) own.source = fd + 1;
    own.began_with = awaited;
    own.has_slept = false;
    own.unanswered = 0;
    std::ranges::fill(own.asked, 0);
    begin(turn_site, "bweft:turn");
  }
  note_idle_wait(own.begun.began);
  own.idle_frame = nullptr;
}

bool is_in_turn() {
  return own.site == &turn_site;
}

// Many a thread waits once, for another to be ready, and then sleeps in a loop for good.
bool is_idle_sleep(std::int64_t ms) {
  const bool is_repeated = std::exchange(own.has_slept, true);
  if (own.began_with == Awaited::input) return own.count == 1 && is_repeated && ms >= 100;
  return own.began_with != Awaited::work || own.is_main ||
         (own.count == 1 && (is_repeated || ms >= 500));
}

void note_timeout() {
  if (probe::innermost_began == own.begun.began) own.began_with = Awaited::nothing;
}

void note_longjmp() {
  own.idle_frame = nullptr;
}

void note_request(int fd) {
  own.asked[fd % std::size(own.asked)] = fd + 1;
}

bool awaits_reply(int fd) {
  return own.site != nullptr && own.source != fd + 1 &&
         own.asked[fd % std::size(own.asked)] == fd + 1;
}

void note_question(int fd, bool was_awaited) {
  own.unanswered = fd + 1;
  own.has_awaited_it = was_awaited;
}

void note_answer(int fd) {
  if (own.unanswered != fd + 1) return;
  own.unanswered = 0;
  if (!answers_requests.load(std::memory_order_relaxed)) answers_requests.store(true);
}

void note_close(int fd) {
  if (own.unanswered == fd + 1) own.unanswered = 0;
}

// A pool's thread may hand the request on, and go back for more work.
bool owes_answer(long address, bool is_future) {
  if (own.unanswered != 0 && (own.has_awaited_it || is_future) && address != own.work_source &&
      is_in_turn() && answers_requests.load(std::memory_order_relaxed)) {
    return true;
  }
  if (!is_future) own.work_source = address;
  return false;
}

bool is_listening(std::int32_t vtid) {
  return vtid != 0 && listener_of(vtid).load(std::memory_order_relaxed) == vtid;
}

}  // namespace weft::preload
