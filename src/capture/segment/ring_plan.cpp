#include "capture/segment/ring_plan.h"

#include <algorithm>
#include <bit>

#include "base/units.h"
#include "ring/notes.h"

namespace weft {
namespace {

constexpr std::uint64_t kSmallestRing = 2 * kKiB;
constexpr std::uint64_t kLargestRing = 2048 * kMiB;
constexpr std::uint64_t kMostDescriptionBytes = 4 * kMiB;
constexpr std::uint64_t kMostNotes = 1 << 22;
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

// The count of notes becomes a power of two, so that their numbers can wrap.
ring::Layout with_tables(std::uint64_t description_bytes, std::uint64_t notes) {
  using ring::Descriptions;
  description_bytes = std::min(description_bytes, kMostDescriptionBytes);
  const auto note_count = static_cast<std::uint32_t>(std::bit_floor(std::min(notes, kMostNotes)));
  const bool needs_more_ids = description_bytes >= kMiB;
  return {.magic = ring::kSegmentMagic,
          .version = ring::kLayoutVersion,
          .description_bytes = static_cast<std::uint32_t>(description_bytes),
          .note_count = note_count,
          .more_ids = static_cast<std::uint16_t>(
              needs_more_ids ? Descriptions::kIdLimit - Descriptions::kMostIds : 0),
          .doubt_count = static_cast<std::uint16_t>(std::clamp(note_count / 8, 1U, 2048U)),
          .takes_tagged_text = ring::kTakesNotes};
}

ring::Layout with_additions(ring::Layout layout, RingAdditions additions, std::uint64_t for_kept) {
  if (additions.keeps) {
    layout.kept_ring_size = static_cast<std::uint32_t>(
        std::bit_floor(std::min(for_kept / ring::kKeptRings, kLargestRing)));
  }
  layout.filter_bytes = static_cast<std::uint32_t>(additions.filter_bytes);
  return layout;
}

// Adds the rings to a layout that has the sizes of its tables, and places it all.
ring::Layout with_rings(ring::Layout layout, std::uint64_t memory, std::size_t cpus) {
  if (memory != 0) {
    const std::uint64_t pool = cpus == 0 ? memory : std::max(memory / 9, kSmallestRing);
    layout.tiers[ring::kCpuTier] = tier_of(memory - pool, cpus);
    plan_pool(layout, pool);
  }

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
  layout.extras_offset = place(ring::Extras::size(layout));
  layout.rings_offset = place(sizeof(ring::Ring) * layout.ring_count());
  for (ring::Tier& tier : layout.tiers) {
    tier.boundaries_offset = place(2 * sizeof(ring::Boundary) * tier.subbuffers * tier.rings);
    tier.data_offset = place(tier.ring_size() * tier.rings);
  }
  place(std::max(layout.spans_offset() + layout.spans_size(), layout.size) - layout.size);
  return layout;
}

}  // namespace

std::uint64_t default_ring_memory(std::size_t cpus) {
  return 27 * kMiB * std::clamp<std::uint64_t>(cpus, 2, 8);
}

std::uint64_t least_ring_memory(std::size_t cpus) {
  return std::max<std::uint64_t>(8, 2 * cpus) * kSmallestRing;
}

ring::Layout plan_rings(std::uint64_t memory, std::size_t cpus, RingAdditions additions) {
  if (memory == 0) return with_rings(with_tables(0, 1), 0, cpus);
  // By default, enough for a thread that does nothing but rename itself for 100 ms. Where memory is
  // short, the tables shrink with it.
  const std::uint64_t notes = memory >= default_ring_memory(1)
                                  ? std::max<std::uint64_t>(1 << 18, memory / kKiB)
                                  : std::max<std::uint64_t>(1 << 14, memory / 400);
  const ring::Layout tables = with_tables(std::max(memory / 13, kMiB), notes);
  return with_rings(with_additions(tables, additions, std::max(memory / 8, 2 * kMiB)), memory,
                    cpus);
}

ring::Layout plan_rings_within(std::uint64_t size, std::size_t cpus, RingAdditions additions) {
  size = std::max(size, kSmallestSegment);
  const ring::Layout tables = with_additions(
      with_tables(size / 8, size / 16 / sizeof(ring::ThreadNote)), additions, size / 16);
  for (std::uint64_t memory = size - with_rings(tables, 0, 0).size;
       memory >= least_ring_memory(cpus); memory -= memory / 64) {
    if (const ring::Layout layout = with_rings(tables, memory, cpus); layout.size <= size)
      return layout;
  }
  return plan_rings_within(size, 0, additions);
}

}  // namespace weft
