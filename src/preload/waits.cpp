#include "preload/waits.h"

#include <sys/resource.h>
#include <weft/detail/draft.h>

#include <utility>

#include "probe/sampler.h"

namespace weft::preload {
namespace {

// How often the thread had slept when it last asked, and how often it may have since.
constinit thread_local long known_sleeps = 0;
constinit thread_local long idle_waits = 0;
constinit thread_local std::uint64_t asked_at = 0;

// Where it cannot be told from a call that the kernel was slow to run, it is left to the watcher.
bool has_surely_slept() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  const long sleeps = usage.ru_nvcsw - std::exchange(known_sleeps, usage.ru_nvcsw);
  return sleeps > std::exchange(idle_waits, 0);
}

void write_with_stack(weft_site_& site, const char* text, std::uint64_t began, int fd,
                      std::int32_t holder, const char* name) {
  const auto ticks = static_cast<std::int64_t>(now() - began);
  if (ticks <= 0 || weft_is_on_(&site, text) == 0) return;
  const std::uint64_t ms = ticks / helper.ticks_per_ms;
  const std::uint64_t rest = ticks % helper.ticks_per_ms;
  weft_piece_ pieces[4];
  weft_draft_ draft{.pieces = pieces};
  weft_add_scalar_(&draft, WEFT_U64_, ms * 1'000'000 + rest * 1'000'000 / helper.ticks_per_ms);
  if (name != nullptr) {
    weft_add_scalar_(&draft, WEFT_I32_, fd);
    weft_add_scalar_(&draft, WEFT_I32_, holder);
    weft_add_cstring_(&draft, WEFT_CSTRING_, name);
  }
  // Before the event, which tells the recorder to look for it.
  probe::keep_stack(began + ticks);
  weft_send_(&site, &draft);
}

}  // namespace

void note_wait(const char* name, int fd, std::int32_t holder, std::uint64_t began,
               bool only_waits) {
  static constinit weft_site_ site{};
  const probe::ErrnoKeeper keeper;
  if (is_active() && (has_surely_slept() || only_waits))
    write_with_stack(site, "iweft:wait duration_ns fd holder call", began, fd, holder, name);
}

void note_unlock(std::uint64_t since) {
  static constinit weft_site_ site{};
  const probe::ErrnoKeeper keeper;
  if (is_active()) write_with_stack(site, "iweft:unlock duration_ns", since, -1, 0, nullptr);
}

// Asking after each would cost a busy server too much.
void note_idle_wait(std::uint64_t time) {
  ++idle_waits;
  if (time - asked_at <= helper.shortest_wait || !is_active()) return;
  asked_at = time;
  has_surely_slept();
}

}  // namespace weft::preload
