#include "capture/segment/huge_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

using ring::kHugePage;

constexpr int kCollapse = 25;  // MADV_COLLAPSE, which older headers lack
// A page usually takes 0.1 ms. It takes several if the kernel must compact memory for it, or a
// hypervisor must find it.
constexpr std::int64_t kTimeForHugePages = 250 * kMillisecond;

// The kernel collapses no range that is all hole.
bool make_huge_page(const File& file, std::uint8_t* base, std::uint64_t offset) {
  return ::fallocate(file.fd(), 0, static_cast<off_t>(offset + kHugePage - 1), 1) == 0 &&
         ::madvise(base + offset, kHugePage, kCollapse) == 0;
}

}  // namespace

std::uint8_t* map_segment(const File& file, std::uint64_t size) {
  auto* const room = static_cast<std::uint8_t*>(
      ::mmap(nullptr, size + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (room == MAP_FAILED) fail_errno("cannot map {}", file.path());
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(room) % kHugePage;
  std::uint8_t* const base = room + before;
  if (::mmap(base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.fd(), 0) != base) {
    const int code = errno;
    ::munmap(room, size + kHugePage);
    throw SystemError(code, "cannot map " + file.path());
  }
  const std::size_t rest_of_page = -size % static_cast<std::size_t>(::getpagesize());
  ::munmap(room, before);
  ::munmap(base + size + rest_of_page, kHugePage - before);
  return base;
}

void allocate_huge_pages(const File& file, std::uint8_t* base, const ring::Layout& layout) {
  const bool per_cpu = layout.tiers[ring::kCpuTier].rings != 0;
  const ring::Tier& tier = layout.tiers[per_cpu ? ring::kCpuTier : ring::kLargeTier];
  if (tier.ring_size() < kHugePage) return;
  const std::int64_t until = monotonic_ns() + kTimeForHugePages;
  for (std::uint64_t at = 0; at < tier.ring_size() + kHugePage; at += kHugePage) {
    for (std::uint32_t ring = 0; ring < tier.rings; ++ring) {
      const std::uint64_t offset =
          (tier.data_offset + ring * tier.ring_size() + at) / kHugePage * kHugePage;
      // The first one would hold the header, which stays when all else is freed.
      if (offset == 0 || offset + kHugePage > layout.size) continue;
      if (!make_huge_page(file, base, offset) || monotonic_ns() > until) return;
    }
  }
}

}  // namespace weft
