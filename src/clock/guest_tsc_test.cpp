#include "clock/guest_tsc.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "clock/shift_testing.h"

namespace weft {
namespace {

constexpr std::uint64_t kSecond = 3'000'000'000;
constexpr std::uint64_t kDay = 86'400 * kSecond;
constexpr std::uint64_t kStart = 200 * kDay;

std::uint64_t guest(const GuestTsc& tsc, std::uint64_t host) {
  return static_cast<std::uint64_t>(tsc.to_guest(Ticks{host}));
}

void read_at(GuestTscLog& log, std::uint64_t host, const std::vector<GuestTsc>& vcpus) {
  log.add(Ticks{host}, vcpus, Ticks{host + 1000});
}

// Of a guest that booted a while before kStart. AMD has 32 fraction bits, and Intel 48.
GuestTsc any_tsc(bool is_scaled) {
  GuestTsc tsc;
  if (is_scaled) {
    tsc.fraction_bits = *rc::gen::element(32U, 48U);
    const std::uint64_t one = std::uint64_t{1} << tsc.fraction_bits;
    tsc.ratio = between(one / 2, 2 * one) | 1;
  }
  tsc.offset = between<std::int64_t>(1000 * kSecond, 300 * kDay) - guest(tsc, kStart);
  return tsc;
}

TEST(GuestTsc, KnownValues) {
  const GuestTsc intel{.offset = -1000, .ratio = 3ULL << 46, .fraction_bits = 48};
  EXPECT_EQ(intel.to_guest(Ticks{4'000'000'000'000'000}), PeerTicks{2'999'999'999'999'000});
  EXPECT_EQ(intel.to_host(PeerTicks{2'999'999'999'999'000}), Ticks{4'000'000'000'000'000});
  const GuestTsc amd{.offset = 7, .ratio = 5ULL << 30, .fraction_bits = 32};
  EXPECT_EQ(amd.to_host(PeerTicks{5'000'000'000'000'007}), Ticks{4'000'000'000'000'000});
}

TEST(GuestTsc, ToHostInvertsToGuest) {
  EXPECT_TRUE(rc::check([] {
    const GuestTsc tsc = any_tsc(true);
    const std::uint64_t time = guest(tsc, between(kStart, kStart + kDay));
    const auto host = static_cast<std::uint64_t>(tsc.to_host(PeerTicks{time}));
    RC_ASSERT(guest(tsc, host) == time);
    RC_ASSERT(guest(tsc, host - 1) < time);
  }));
}

TEST(GuestTscLog, AnUnscaledGuestIsExactOnEachVcpuEvenWithAnOffsetOfZero) {
  const std::vector<GuestTsc> vcpus{{0}, {-12345}};
  GuestTscLog log(kSecond);
  read_at(log, kStart, vcpus);
  read_at(log, kStart + kDay, vcpus);
  const ClockSync sync = log.result();
  EXPECT_EQ(sync.table.flags, 0U);
  for (const std::uint32_t cpu : {0, 1}) {
    for (const std::uint64_t host : {kStart - kDay, kStart + 5, kStart + 2 * kDay}) {
      const std::uint64_t time = guest(vcpus[cpu], host);
      EXPECT_EQ(shifted_in_64_bits(portable_table(sync.table, 2), cpu, time), host);
      EXPECT_EQ(sync.error_for(cpu)->at(PeerTicks{time}), 0U);
    }
  }
}

TEST(GuestTscLog, ADayOfAScaledGuestIsRightInTraceCmdsArithmetic) {
  EXPECT_TRUE(rc::check([] {
    const GuestTsc tsc = any_tsc(true);
    const std::uint64_t length = between(0, 10) == 0 ? kDay : 100 * kSecond;
    GuestTscLog log(kSecond);
    read_at(log, kStart, {tsc});
    read_at(log, kStart + length, {tsc});
    const ClockSync sync = log.result();
    const ShiftTable portable = portable_table(sync.table, 1);
    RC_ASSERT(sync.worst_error_ns() <= 3U);
    for (int i = 0; i < 20; ++i) {
      const std::uint64_t host = between(kStart, kStart + length);
      const std::uint64_t time = guest(tsc, host);
      const std::uint64_t bound = sync.error_for(0)->at(PeerTicks{time}).value_or(0);
      RC_ASSERT(apart(shifted_exactly(sync.table, 0, time), host) <= 3 * bound);
      RC_ASSERT(apart(shifted_in_64_bits(portable, 0, time), host) <= 3 * bound);
    }
  }));
}

TEST(GuestTscLog, AChangedOffsetIsFollowedAndWhatIsInDoubtIsWithinTheBound) {
  EXPECT_TRUE(rc::check([] {
    const GuestTsc before = any_tsc(between(0, 2) == 0);
    GuestTsc after = before;
    const std::int64_t jump = between<std::int64_t>(1, 3) << between(0, 33);
    after.offset += between(0, 2) == 0 ? jump : -jump;
    const std::uint64_t change = between(kStart + 20 * kSecond, kStart + 21 * kSecond);
    const auto tsc_at = [&](std::uint64_t host) { return host < change ? before : after; };
    GuestTscLog log(kSecond);
    for (std::uint64_t host = kStart; host < kStart + 40 * kSecond; host += kSecond) {
      read_at(log, host, {before, tsc_at(host)});
    }
    const ClockSync sync = log.result();
    const ShiftTable portable = portable_table(sync.table, 2);
    RC_ASSERT(sync.steps.size() == 1U);
    RC_ASSERT(portable.cpus[0].size() == portable.cpus[1].size());
    for (std::uint64_t host = kStart; host < kStart + 40 * kSecond; host += kSecond / 3) {
      const std::uint64_t time = guest(tsc_at(host), host);
      const std::uint64_t bound = sync.error_for(1)->at(PeerTicks{time}).value_or(0);
      RC_ASSERT(apart(shifted_in_64_bits(portable, 1, time), host) <= 3 * bound);
      RC_ASSERT(apart(shifted_in_64_bits(portable, 0, guest(before, host)), host) <= 6U);
      if (apart(host, change) > 15 * kSecond) RC_ASSERT(bound <= 4U);
    }
  }));
}

TEST(GuestTscLog, TimesAroundAPauseAreRightOnBothSides) {
  // The TSC is set back by the length of the pause, during which no reading is taken.
  const GuestTsc before{0};
  const GuestTsc after{-static_cast<std::int64_t>(10 * kSecond)};
  GuestTscLog log(kSecond);
  for (const int second : {0, 20}) read_at(log, kStart + second * kSecond, {before});
  for (const int second : {31, 50}) read_at(log, kStart + second * kSecond, {after});
  const ClockSync sync = log.result();
  EXPECT_EQ(shifted_exactly(sync.table, 0, kStart + 19 * kSecond), kStart + 19 * kSecond);
  EXPECT_EQ(shifted_exactly(sync.table, 0, kStart + 22 * kSecond), kStart + 32 * kSecond);
  ASSERT_EQ(sync.steps.size(), 1U);
  EXPECT_EQ(sync.steps[0].size_ns, -10'000'000'000);
}

TEST(GuestTscLog, RefusesATscThatKeepsChanging) {
  GuestTscLog log(kSecond);
  for (std::int64_t i = 0; i <= std::int64_t{GuestTscLog::kMaxChanges}; ++i) {
    read_at(log, kStart + i * kSecond, {{i}});
  }
  EXPECT_THROW(read_at(log, kStart + kDay, {{-1}}), Error);
}

TEST(PortableTable, NoTimeComesOutEarlierSoNoneFallsBeforeTheOrigin) {
  EXPECT_TRUE(rc::check([] {
    const auto length = between<std::int64_t>(kSecond, 100 * kSecond);
    const ShiftTable table{.flags = ShiftTable::kInterpolate,
                           .cpus = {{{PeerTicks{kStart}, 0},
                                     {PeerTicks{kStart + length}, between(-length, 3 * length)}}}};
    const std::uint64_t first = between(kStart, kStart + length);
    const ShiftTable portable = portable_table(table, 1, PeerTicks{first});
    for (const std::uint64_t time : {first, first + 1, between(first, kStart + length)}) {
      RC_ASSERT(shifted_in_64_bits(portable, 0, time) - shifted_exactly(table, 0, time) <= 2U);
    }
  }));
}

TEST(PortableTable, AWildClockOnManyCpusTakesBoundedMemory) {
  const ShiftTable table{.flags = ShiftTable::kInterpolate,
                         .cpus = {{{PeerTicks{0}, 0}, {PeerTicks{kStart}, -std::int64_t{kStart}}}},
                         .is_shared = true};
  const ShiftTable portable = portable_table(table, 64);
  ASSERT_EQ(portable.cpus.size(), 64U);
  EXPECT_LE(portable.cpus[63].size(), (1U << 22) / 64 + 2);
}

TEST(PortableTable, LeavesOutWhatComesBeforeASave) {
  const ShiftTable table{.flags = ShiftTable::kInterpolate,
                         .cpus = {{{PeerTicks{0}, 0}, {PeerTicks{kDay}, 2 * kDay}}},
                         .is_shared = true};
  const ShiftTable portable = portable_table(table, 3, PeerTicks{kDay - 10 * kSecond});
  ASSERT_EQ(portable.cpus.size(), 3U);
  EXPECT_LT(portable.cpus[2].size(), 30U);
  EXPECT_EQ(shifted_in_64_bits(portable, 2, kDay - kSecond), 3 * (kDay - kSecond));
}

}  // namespace
}  // namespace weft
