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

// What this process's time namespace adds to a clock, in nanoseconds; `otherwise` if /proc does not
// say. Programs and the recorder both subtract it, so that their times are those of the kernel's
// events. It changes errno.
inline std::uint64_t namespace_offset(std::int32_t clock, std::uint64_t otherwise = 0) {
  constexpr ino_t kFirstTimeNamespace = 0xeffffffa;
  if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_RAW && clock != CLOCK_BOOTTIME) return 0;
  struct stat own {};
  if (stat("/proc/self/ns/time", &own) != 0) return otherwise;
  if (own.st_ino == kFirstTimeNamespace) return 0;
  // The file of offsets is about that one.
  struct stat described {};
  if (stat("/proc/self/ns/time_for_children", &described) != 0 || described.st_ino != own.st_ino)
    return otherwise;
  // libc's open, read and close are cancellation points.
  const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return otherwise;
  char text[128] = {};
  syscall(SYS_read, fd, text, sizeof text - 1);
  syscall(SYS_close, fd);
  const char* const name = clock == CLOCK_BOOTTIME ? "boottime" : "monotonic";
  char* at = std::strstr(text, name);
  if (at == nullptr) return otherwise;
  const std::uint64_t seconds = std::strtoll(at + std::strlen(name), &at, 10);
  return seconds * 1'000'000'000 + std::strtoll(at, nullptr, 10);
}

}  // namespace weft::ring
