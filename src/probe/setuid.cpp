// A process that becomes another user must let go of its former user's rings at once. So
// libweft.so wraps the libc calls that change the user for good. Only libc can change it in every
// thread, and a static program has no second definition to call, so libweft.a lacks this file.

#include <dlfcn.h>
#include <sys/types.h>

#include "probe/process.h"

namespace {

constexpr const char* kNames[] = {"setuid", "setreuid", "setresuid"};
constinit void* libcs[3] = {};

// dlsym takes a lock, which a signal handler or the child of a vfork must not.
__attribute__((constructor(101))) void find_libcs() {
  const weft::probe::ErrnoKeeper keeper;
  for (int i = 0; i < 3; ++i) libcs[i] = dlsym(RTLD_NEXT, kNames[i]);
  weft::probe::sees_user_changes = dlsym(RTLD_DEFAULT, kNames[0]) != libcs[0];
}

template <class... Ids>
int change_user(Ids... ids) {
  // Another library's constructor may come first.
  if (libcs[0] == nullptr) find_libcs();
  const int result = reinterpret_cast<int (*)(Ids...)>(libcs[sizeof...(ids) - 1])(ids...);
  if (result == 0) weft::probe::follow_user();
  return result;
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] int weft_setuid(uid_t uid) __asm__("setuid");
[[gnu::visibility("default")]] int weft_setreuid(uid_t real, uid_t effective) __asm__("setreuid");
[[gnu::visibility("default")]] int weft_setresuid(uid_t real, uid_t effective,
                                                  uid_t saved) __asm__("setresuid");

int weft_setuid(uid_t uid) {
  return change_user(uid);
}

int weft_setreuid(uid_t real, uid_t effective) {
  return change_user(real, effective);
}

int weft_setresuid(uid_t real, uid_t effective, uid_t saved) {
  return change_user(real, effective, saved);
}
}
