// The rest of liblttng-ust's interface, which programs and LTTng's preloadable wrappers call. It
// looks after threads, descriptors and cached contexts that libweft does not have.

#include <cerrno>

#include "lttng/abi.h"
#include "lttng/refusals.h"

// A function may be called with arguments that it does not take.
#define WEFT_NOTHING_TO_DO(name) \
  WEFT_LTTNG_API void lttng_ust_##name() {}

WEFT_NOTHING_TO_DO(before_fork)
WEFT_NOTHING_TO_DO(after_fork_parent)
WEFT_NOTHING_TO_DO(after_fork_child)
WEFT_NOTHING_TO_DO(after_setns)
WEFT_NOTHING_TO_DO(after_unshare)
WEFT_NOTHING_TO_DO(after_setuid)
WEFT_NOTHING_TO_DO(after_setgid)
WEFT_NOTHING_TO_DO(after_seteuid)
WEFT_NOTHING_TO_DO(after_setegid)
WEFT_NOTHING_TO_DO(after_setreuid)
WEFT_NOTHING_TO_DO(after_setregid)
WEFT_NOTHING_TO_DO(after_setresuid)
WEFT_NOTHING_TO_DO(after_setresgid)
WEFT_NOTHING_TO_DO(context_procname_reset)
WEFT_NOTHING_TO_DO(context_provider_unregister)
WEFT_NOTHING_TO_DO(dl_update)
WEFT_NOTHING_TO_DO(lock_fd_tracker)
WEFT_NOTHING_TO_DO(unlock_fd_tracker)
WEFT_NOTHING_TO_DO(delete_fd_from_tracker)

WEFT_LTTNG_API int lttng_ust_add_fd_to_tracker(int fd) {
  return fd;
}

// Null would be an error.
WEFT_LTTNG_API void* lttng_ust_context_provider_register(void* provider) {
  return provider;
}

// A program may hook a function of its own to a tracepoint, which the stand-in does not offer.
WEFT_LTTNG_API int lttng_ust_tracepoint_provider_register(const char* provider, const char* event) {
  weft::lttng::refuse(provider, event,
                      "does not call the probe that the program registered for it");
  return -ENOSYS;
}

WEFT_LTTNG_API int lttng_ust_tracepoint_provider_unregister() {
  return -ENOENT;
}

// A program that exits while threads are in tracepoints can ask its files not to close the library.
// This one is never unloaded, so they are always told to leave it open.
WEFT_NOTHING_TO_DO(tp_disable_destructors)

WEFT_LTTNG_API int lttng_ust_tp_get_destructors_state() {
  return 0;
}

// Programs look for this to learn whether a tracer is there.
extern "C" {
[[gnu::visibility("default")]] int lttng_ust_loaded = 1;
}

// liblttng-ust-libc-wrapper defines this, to be called before anything allocates.
extern "C" [[gnu::weak, gnu::visibility("default")]] void lttng_ust_libc_wrapper_malloc_ctor();

namespace {

__attribute__((constructor(102))) void start_libc_wrapper() {
  if (lttng_ust_libc_wrapper_malloc_ctor != nullptr) lttng_ust_libc_wrapper_malloc_ctor();
}

}  // namespace
