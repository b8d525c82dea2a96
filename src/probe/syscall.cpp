// Seccomp filters and io_uring have no functions in libc, and sampling must end before either is
// used. So the library stands in for syscall(). It is weak, and does just what libc's does.

#include "probe/syscall.h"

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "probe/sampler.h"

namespace weft::probe {
namespace {

// Libc's own cannot be looked up: an allocator may call this while dlsym waits for it.
long enter_kernel(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
#else
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
#endif
}

bool installs_filter(long number, long a, long b, long c) {
  if (number == SYS_prctl) return static_cast<int>(a) == PR_SET_SECCOMP;
  // libseccomp learns what the kernel can do from calls that are sure to fail.
  const auto operation = static_cast<unsigned>(a);
  return number == SYS_seccomp &&
         ((operation == SECCOMP_SET_MODE_STRICT && static_cast<unsigned>(b) == 0) ||
          (operation == SECCOMP_SET_MODE_FILTER && c != 0));
}

void before_system_call(long number, long a, long b, long c) {
  const bool confines = installs_filter(number, a, b, c);
  if (confines && weft_before_filter_ != nullptr) weft_before_filter_();
  // Without a privilege, no filter can be installed before no_new_privs is set.
  if (confines || number == SYS_io_uring_setup ||
      (number == SYS_prctl && static_cast<int>(a) == PR_SET_NO_NEW_PRIVS)) {
    stop_sampling();
  }
}

}  // namespace

long make_system_call(long number, long a, long b, long c, long d, long e, long f) {
  constexpr long kLargestErrno = 4095;
  before_system_call(static_cast<int>(number), a, b, c);
  const long result = enter_kernel(number, a, b, c, d, e, f);
  if (result >= 0 || result < -kLargestErrno) return result;
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace weft::probe

extern "C" {

[[gnu::weak, gnu::visibility("default")]] long weft_syscall(long number, long a, long b, long c,
                                                            long d, long e,
                                                            long f) __asm__("syscall");

long weft_syscall(long number, long a, long b, long c, long d, long e, long f) {
  return weft::probe::make_system_call(number, a, b, c, d, e, f);
}
}
