// A program that limits its own address space has not reckoned with the rings that it has mapped.
// So the library stands in for libc's calls that set a limit, and then moves to smaller rings.

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "probe/process.h"

#define WEFT_STANDS_IN [[gnu::weak, gnu::visibility("default")]]

extern "C" {

WEFT_STANDS_IN int weft_prlimit(pid_t pid, int resource, const rlimit* limit,
                                rlimit* old) __asm__("prlimit");
WEFT_STANDS_IN int weft_prlimit64(pid_t pid, int resource, const rlimit* limit,
                                  rlimit* old) __asm__("prlimit64");
WEFT_STANDS_IN int weft_setrlimit(int resource, const rlimit* limit) __asm__("setrlimit");
WEFT_STANDS_IN int weft_setrlimit64(int resource, const rlimit* limit) __asm__("setrlimit64");

int weft_prlimit(pid_t pid, int resource, const rlimit* limit, rlimit* old) {
  const long result = syscall(SYS_prlimit64, pid, resource, limit, old);
  if (result == 0 && resource == RLIMIT_AS && limit != nullptr) weft::probe::follow_address_limit();
  return static_cast<int>(result);
}

int weft_prlimit64(pid_t pid, int resource, const rlimit* limit, rlimit* old) {
  return weft_prlimit(pid, resource, limit, old);
}

int weft_setrlimit(int resource, const rlimit* limit) {
  return weft_prlimit(0, resource, limit, nullptr);
}

int weft_setrlimit64(int resource, const rlimit* limit) {
  return weft_prlimit(0, resource, limit, nullptr);
}
}
