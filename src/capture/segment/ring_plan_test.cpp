#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "capture/segment/ring_plan.h"
#include "ring/event_header.h"

namespace weft {
namespace {

std::uint64_t ring_bytes(const ring::Layout& layout) {
  std::uint64_t bytes = 0;
  for (const ring::Tier& tier : layout.tiers) bytes += tier.ring_size() * tier.rings;
  return bytes;
}

RC_GTEST_PROP(RingPlan, KeepsToTheBudgetAndServesEveryCpuAndThread, (bool per_thread)) {
  const std::size_t cpus = per_thread ? 0 : *rc::gen::element(1, 2, 3, 64, 256, 4096);
  const std::uint64_t memory =
      least_ring_memory(cpus) + (*rc::gen::arbitrary<std::uint32_t>() >> *rc::gen::inRange(0, 32));
  const ring::Layout layout = plan_rings(memory, cpus);
  RC_ASSERT(layout.is_sound());
  RC_ASSERT(ring_bytes(layout) <= memory && ring_bytes(layout) >= memory / 2);
  RC_ASSERT(layout.tiers[ring::kCpuTier].rings == cpus &&
            layout.tiers[ring::kSharedTier].rings > 0U);
}

RC_GTEST_PROP(RingPlan, FitsWithinASize, ()) {
  const std::size_t cpus = *rc::gen::element(0, 1, 2, 64, 256, 4096);
  const std::uint64_t size =
      kSmallestSegment + (*rc::gen::arbitrary<std::uint32_t>() >> *rc::gen::inRange(0, 32));
  const ring::Layout layout = plan_rings_within(size, cpus);
  RC_ASSERT(layout.is_sound() && layout.size <= size);
  RC_ASSERT(ring_bytes(layout) >= size / 5 && layout.tiers[ring::kSharedTier].rings > 0U);
  RC_ASSERT(cpus > 2U || layout.tiers[ring::kCpuTier].rings == cpus);
}

TEST(RingPlan, DefaultsTakeTheLargestEventEverywhere) {
  for (const std::size_t cpus : {1, 2, 16, 256}) {
    const ring::Layout layout = plan_rings(default_ring_memory(cpus), cpus);
    EXPECT_GE(layout.tiers[ring::kCpuTier].subbuffer_size, 2 * ring::kLargestPayload) << cpus;
    EXPECT_GE(layout.tiers[ring::kLargeTier].subbuffer_size, 2 * ring::kLargestPayload) << cpus;
  }
}

}  // namespace
}  // namespace weft
