#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace weft::ring {

// What this process's time namespace adds to a clock, in nanoseconds. Programs and the recorder
// both subtract it, so that their times are those of the kernel's events. It changes errno.
inline std::uint64_t namespace_offset(std::int32_t clock) {
  constexpr ino_t kFirstTimeNamespace = 0xeffffffa;
  const char* const name = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ? "monotonic"
                           : clock == CLOCK_BOOTTIME                                ? "boottime"
                                                                                    : nullptr;
  struct stat own {};
  struct stat described {};
  if (name == nullptr || stat("/proc/self/ns/time", &own) != 0 ||
      own.st_ino == kFirstTimeNamespace ||
      stat("/proc/self/ns/time_for_children", &described) != 0 || described.st_ino != own.st_ino) {
    return 0;
  }
  // libc's open, read and close are cancellation points.
  const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  char text[128] = {};
  syscall(SYS_read, fd, text, sizeof text - 1);
  syscall(SYS_close, fd);
  char* at = std::strstr(text, name);
  if (at == nullptr) return 0;
  const std::uint64_t seconds = std::strtoll(at + std::strlen(name), &at, 10);
  return seconds * 1'000'000'000 + std::strtoll(at, nullptr, 10);
}

}  // namespace weft::ring
