#include "probe/rooms.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "probe/process.h"

namespace weft::probe {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr std::size_t kMiB = 1 << 20;

// Whether mlockall(MCL_FUTURE) is in force. The kernel refuses to drop a locked page.
bool locks_new_mappings() {
  void* page = mmap(nullptr, 1, PROT_NONE, kAnonymous, -1, 0);
  if (page == MAP_FAILED) return true;
  const bool locked = madvise(page, 1, MADV_DONTNEED) != 0;
  munmap(page, 1);
  return locked;
}

// A mapping that is unlocked while it is one page long stays so as it grows. Mapped whole, it would
// be made resident, and count against the program's limit on locked memory.
void* map_unlocked(void* at, std::size_t size, int protection, int flags, int fd) {
  void* page = mmap(nullptr, 1, protection, flags, fd, 0);
  if (page == MAP_FAILED) return page;
  munlock(page, 1);
  void* whole = mremap(page, 1, size, MREMAP_MAYMOVE | (at != nullptr ? MREMAP_FIXED : 0), at);
  if (whole == MAP_FAILED) munmap(page, 1);
  return whole;
}

void* map_anonymous(std::size_t size, int protection) {
  return locks_new_mappings() ? map_unlocked(nullptr, size, protection, kAnonymous, -1)
                              : mmap(nullptr, size, protection, kAnonymous, -1, 0);
}

}  // namespace

std::size_t whole_pages(std::size_t size) {
  const std::size_t page = getauxval(AT_PAGESZ);
  return (size + page - 1) / page * page;
}

std::size_t affordable_segment_size() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  if (limit.rlim_cur < 64 * kMiB) return 0;
  return std::clamp<std::size_t>(std::bit_floor(limit.rlim_cur / 512), kMiB, 256 * kMiB);
}

Room reserve_room(std::size_t segment_size, bool has_spare) {
  Room room{.lanes_size = whole_pages(
                std::min(segment_size / 32, sizeof(Lane) * ring::kMostCpus * ring::kTiers)),
            .segment_size = whole_pages(segment_size)};
  const std::size_t spare = has_spare ? ring::kHugePage : 0;
  const std::size_t size = room.lanes_size + room.segment_size + spare;
  void* start = map_anonymous(size, PROT_NONE);
  if (start == MAP_FAILED) return {};
  room.start = static_cast<std::uint8_t*>(start);
  if (spare != 0) room.lanes_size += -reinterpret_cast<std::uintptr_t>(room.segment()) % spare;
  room.segment_size = size - room.lanes_size;
  return room;
}

void* map_private(std::size_t size) {
  void* start = map_anonymous(size, PROT_READ | PROT_WRITE);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, size, MADV_NOHUGEPAGE);
  return start;
}

bool map_over(std::uint8_t* at, std::size_t size, int fd) {
  constexpr int kProtection = PROT_READ | PROT_WRITE;
  // Shared zeros do not count against the limit on data (ulimit -d), but they cannot grow.
  const int zeros = fd < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0;
  // ThreadSanitizer would take libc's mmap for a write that races with the program's tracepoints.
  const bool is_mapped =
      locks_new_mappings()
          ? map_unlocked(at, size, kProtection, fd < 0 ? kAnonymous : MAP_SHARED, fd) != MAP_FAILED
          : syscall(SYS_mmap, at, size, kProtection, MAP_SHARED | MAP_FIXED | zeros, fd, 0L) != -1;
  if (!is_mapped) return false;
  madvise(at, size, MADV_DONTDUMP);
  return true;
}

}  // namespace weft::probe
