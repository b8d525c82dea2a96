// The kernel's mlockall(MCL_CURRENT) would lock the rings too, and fails outright if they take the
// process past its limit on locked memory. So the library stands in for libc's, and locks all that
// is the program's own.

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "probe/line_reader.h"
#include "probe/sampler.h"

namespace weft::probe {
namespace {

std::uint32_t all_room_count() {
  return kSamplerRooms + process->room_count;
}

Room room_at(std::uint32_t index) {
  return index < kSamplerRooms ? sampler_room(index) : process->rooms[index - kSamplerRooms];
}

// Calls visit(start, size) for the parts of a range that lie in no room from `first` on.
template <class Visit>
void outside_rooms(std::uintptr_t start, std::uintptr_t end, std::uint32_t first, Visit& visit) {
  if (start >= end) return;
  if (first == all_room_count()) return visit(start, end - start);
  const Room room = room_at(first);
  outside_rooms(start, std::min(end, reinterpret_cast<std::uintptr_t>(room.start)), first + 1,
                visit);
  outside_rooms(std::max(start, reinterpret_cast<std::uintptr_t>(room.end())), end, first + 1,
                visit);
}

template <class Visit>
void for_own_mappings(Visit visit) {
  LineReader maps("/proc/self/maps");
  while (const char* line = maps.next()) {
    char* rest = nullptr;
    const std::uintptr_t start = std::strtoul(line, &rest, 16);
    const std::uintptr_t end = std::strtoul(rest + 1, &rest, 16);
    if (std::strstr(rest, "[vsyscall]") == nullptr) outside_rooms(start, end, 0, visit);
  }
}

long lock_all(int flags) {
  constexpr int kOthers = MCL_FUTURE | MCL_ONFAULT;
  std::size_t own_size = 0;
  if (process != nullptr && process->room_count != 0 && (flags & ~kOthers) == MCL_CURRENT) {
    const ErrnoKeeper keeper;
    for_own_mappings([&](std::uintptr_t, std::size_t size) { own_size += size; });
  }
  if (own_size == 0) return syscall(SYS_mlockall, flags);

  // Past the limit it takes a privilege, which is for the kernel to judge.
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  const bool is_over = own_size > limit.rlim_cur;
  if (is_over && syscall(SYS_mlockall, MCL_CURRENT | MCL_ONFAULT) != 0) return -1;

  const ErrnoKeeper keeper;
  for (std::uint32_t i = 0; is_over && i < all_room_count(); ++i)
    syscall(SYS_munlock, room_at(i).start, room_at(i).end() - room_at(i).start);
  // Without MCL_FUTURE, the call also takes back an earlier one.
  if ((flags & MCL_FUTURE) != 0) {
    syscall(SYS_mlockall, flags & kOthers);
  } else if (!is_over) {
    syscall(SYS_munlockall);
  }
  // Like the kernel, it passes over pages that cannot be made resident.
  for_own_mappings([flags](std::uintptr_t start, std::size_t size) {
    if ((flags & MCL_ONFAULT) != 0) {
      syscall(SYS_mlock2, start, size, MLOCK_ONFAULT);
    } else {
      syscall(SYS_mlock, start, size);
    }
  });
  return 0;
}

}  // namespace
}  // namespace weft::probe

extern "C" {

[[gnu::weak, gnu::visibility("default")]] int weft_mlockall(int flags) __asm__("mlockall");

int weft_mlockall(int flags) {
  return static_cast<int>(weft::probe::lock_all(flags));
}
}
