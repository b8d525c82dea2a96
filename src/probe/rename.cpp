// A thread's name can only be right at each moment if the library sees it change, so it stands in
// for the two libc calls that change it. They are weak, and do just what libc's do. The recorder
// notices any other rename by polling /proc. prctl also tells of a seccomp filter in time.

#include <fcntl.h>
#include <linux/prctl.h>
#include <pthread.h>

#include <cstdarg>
#include <cstring>

#include "probe/path.h"
#include "probe/syscall.h"
#include "probe/thread.h"

namespace {

int own_tid() {
  return static_cast<int>(syscall(SYS_gettid));
}

}  // namespace

extern "C" {

[[gnu::weak, gnu::visibility("default")]] int weft_prctl(int option, ...) __asm__("prctl");
[[gnu::weak, gnu::visibility("default")]] int weft_setname(
    pthread_t thread, const char* name) __asm__("pthread_setname_np");

int weft_prctl(int option, ...) {
  va_list list;
  va_start(list, option);
  long arguments[4];
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  const long result = weft::probe::make_system_call(SYS_prctl, option, arguments[0], arguments[1],
                                                    arguments[2], arguments[3], 0);
  if (option == PR_SET_NAME && result == 0) {
    weft::probe::note_rename(own_tid(), reinterpret_cast<const char*>(arguments[0]));
  }
  return static_cast<int>(result);
}

int weft_setname(pthread_t thread, const char* name) {
  const std::size_t size = std::strlen(name);
  if (size > 15) return ERANGE;
  if (pthread_equal(thread, pthread_self()) != 0)
    return weft_prctl(PR_SET_NAME, name, 0UL, 0UL, 0UL) == 0 ? 0 : errno;

  const auto tid = static_cast<std::uint32_t>(weft::probe::tid_of(thread));
  if (tid == 0) return ENOENT;  // as from glibc
  weft::probe::Path path;
  path << "/proc/self/task/" << tid << "/comm";
  const weft::probe::Descriptor file(weft::probe::open_file(path.c_str(), O_RDWR));
  if (file.fd < 0) return errno;
  const long written = TEMP_FAILURE_RETRY(syscall(SYS_write, file.fd, name, size));
  if (written < 0) return errno;
  if (static_cast<std::size_t>(written) != size) return EIO;
  weft::probe::note_rename(static_cast<int>(tid), name);
  return 0;
}
}
