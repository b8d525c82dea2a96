// A process that becomes another user must let go of its former user's rings at once. So
// libweft.so wraps the libc calls that change the user for good. Only libc can change it in every
// thread, and a static program has no second definition to call: libweft.a lacks this file, and
// notices the change at a forked child's first event.

#include <dlfcn.h>
#include <sys/types.h>

#include "probe/process.h"

namespace {

template <class... Ids>
int change_user(const char* name, Ids... ids) {
  const int result = reinterpret_cast<int (*)(Ids...)>(dlsym(RTLD_NEXT, name))(ids...);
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
  return change_user("setuid", uid);
}

int weft_setreuid(uid_t real, uid_t effective) {
  return change_user("setreuid", real, effective);
}

int weft_setresuid(uid_t real, uid_t effective, uid_t saved) {
  return change_user("setresuid", real, effective, saved);
}
}
