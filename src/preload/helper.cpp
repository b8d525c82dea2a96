#include "preload/helper.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <weft/detail/draft.h>

#include "preload/children.h"
#include "preload/functions/functions.h"
#include "preload/stand_in.h"
#include "preload/turns.h"
#include "probe/sampler.h"

extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace weft::preload {
namespace {

constexpr std::uint64_t kShortestWaitsInMs = 10;

void find_python() {
  void* runtime = dlsym(RTLD_DEFAULT, "_PyRuntime");
  Dl_info info{};
  void* symbol = nullptr;
  if (runtime == nullptr || dladdr1(runtime, &info, &symbol, RTLD_DL_SYMENT) == 0 ||
      symbol == nullptr) {
    return;
  }
  helper.python_start = reinterpret_cast<std::uintptr_t>(runtime);
  helper.python_size = static_cast<const Elf64_Sym*>(symbol)->st_size;
}

// A program with libweft.a has its own stand-in for this, and its own sampler.
bool program_has_own_copy() {
  Dl_info info{};
  return dladdr(dlsym(RTLD_DEFAULT, "sigaltstack"), &info) != 0 && info.dli_fbase != &__ehdr_start;
}

bool become_active() {
  const probe::SessionUse session;
  const ring::Extras* extras = session ? ring::Extras::in(session->base, session->layout) : nullptr;
  if (extras == nullptr || extras->ticks_per_ms == 0 || helper.is_confined.load()) return false;
  helper.clock = session->layout.clock;
  helper.ticks_per_ms = extras->ticks_per_ms;
  helper.shortest_wait = helper.ticks_per_ms / kShortestWaitsInMs;
  helper.is_active.store(true);
  return true;
}

// After libweft's own.
__attribute__((constructor(102))) void start_helping() {
  const probe::ErrnoKeeper keeper;
  find_all_nexts();
  take_out_of_environment();
  find_python();
  if (program_has_own_copy()) probe::stop_sampling();
  dlerror();
  become_active();
  if (is_active()) patch_functions();
  begin_start();
}

}  // namespace

constinit Helper helper{};

// The call reads its argument before it finds that the first is invalid.
bool is_readable(long address) {
  const probe::ErrnoKeeper keeper;
  return address != 0 && is_active() &&
         syscall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(std::uint64_t)) != 0 &&
         errno == EINVAL;
}

bool join_late() {
  static constinit weft_site_ site{};
  return !helper.is_confined.load(std::memory_order_relaxed) &&
         weft_is_on_(&site, "iweft:send stream offset") != 0 && become_active();
}

bool is_recording() {
  const probe::SessionUse session;
  return session && session->is_open();
}

void note_unserved(ring::Unserved why, const char* program) {
  const probe::SessionUse session;
  if (!session || !session->is_open()) return;
  if (ring::Extras* extras = ring::Extras::in(session->base, session->layout))
    extras->unserved.add(why, program);
}

}  // namespace weft::preload
