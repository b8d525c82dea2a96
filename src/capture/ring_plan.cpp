#include "capture/ring_plan.h"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kMiB = 1024 * kKiB;
constexpr std::uint64_t kSmallestRing = 2 * kKiB;
constexpr std::uint64_t kLargestRing = 2048 * kMiB;
constexpr std::uint64_t kSmallRing = 16 * kKiB;
// The least that has three sub-buffers with room for the largest event.
constexpr std::uint64_t kRingForAnyEvent = 384 * kKiB;

ring::Tier tier_of(std::uint64_t memory, std::uint64_t rings) {
  if (rings == 0) return {};
  const std::uint64_t size = std::min(memory / rings, kLargestRing);
  const std::uint64_t subbuffer =
      size < kRingForAnyEvent ? std::bit_floor(size / 4)
                              : std::clamp<std::uint64_t>(std::bit_floor(size / 8), 128 * kKiB,
                                                          ring::kLargestSubbuffer);
  return {.rings = static_cast<std::uint32_t>(rings),
          .subbuffer_size = static_cast<std::uint32_t>(subbuffer),
          .subbuffers = static_cast<std::uint32_t>(size / subbuffer)};
}

void plan_pool(ring::Layout& layout, const std::uint64_t memory) {
  std::uint64_t left = memory;
  // Takes up to `most` rings of at least `least` bytes out of a share of the pool.
  const auto take = [&](int index, std::uint64_t share, std::uint64_t least, std::uint64_t most) {
    ring::Tier& tier = layout.tiers[index];
    share = std::min(share, left);
    tier = tier_of(share, std::min(share / least, most));
    left -= tier.ring_size() * tier.rings;
  };
  // There is always a shared ring, so that no number of threads leaves one with nothing.
  take(ring::kSharedTier, std::max(memory / 16, kSmallestRing), kSmallestRing,
       std::clamp<std::uint64_t>(memory / kMiB, 4, 64));
  take(ring::kSmallTier, memory / 2,
       std::clamp(std::bit_floor(memory / 16), kSmallestRing, kSmallRing), 2048);
  take(ring::kMediumTier, memory / 16, 8 * kSmallRing, 32);
  take(ring::kLargeTier, left, kSmallestRing,
       std::clamp<std::uint64_t>(left / (4 * kRingForAnyEvent), 1, 4));
}

}  // namespace

std::uint64_t default_ring_memory(std::size_t cpus) {
  return 27 * kMiB * std::clamp<std::uint64_t>(cpus, 2, 8);
}

std::uint64_t least_ring_memory(std::size_t cpus) {
  return std::max<std::uint64_t>(8, 2 * cpus) * kSmallestRing;
}

ring::Layout plan_rings(std::uint64_t memory, std::size_t cpus) {
  ring::Layout layout{.magic = ring::kSegmentMagic, .version = ring::kLayoutVersion};
  if (memory != 0) {
    const std::uint64_t pool = cpus == 0 ? memory : std::max(memory / 9, kSmallestRing);
    layout.tiers[ring::kCpuTier] = tier_of(memory - pool, cpus);
    plan_pool(layout, pool);
  }
  layout.description_bytes = memory != 0 ? kMiB : 0;
  layout.note_count = memory != 0 ? 16384 : 1;

  const auto place = [&layout](std::uint64_t bytes) {
    const std::uint64_t offset = layout.size;
    layout.size = (offset + bytes + 4095) / 4096 * 4096;
    return offset;
  };
  std::uint32_t rings = 0;
  for (ring::Tier& tier : layout.tiers) {
    tier.first_ring = rings;
    rings += tier.rings;
  }
  place(sizeof(ring::Header));
  layout.descriptions_offset = place(sizeof(ring::Descriptions) + layout.description_bytes);
  layout.notes_offset = place(sizeof(ring::ThreadNote) * layout.note_count);
  layout.rings_offset = place(sizeof(ring::Ring) * rings);
  for (ring::Tier& tier : layout.tiers) {
    tier.boundaries_offset = place(2 * sizeof(ring::Boundary) * tier.subbuffers * tier.rings);
    tier.data_offset = place(tier.ring_size() * tier.rings);
  }
  return layout;
}

}  // namespace weft
