#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>

#include "clock/clock_sync.h"
#include "clock/shift_codec.h"
#include "clock/shift_testing.h"
#include "clock/time_pipeline.h"

namespace weft {
namespace {

constexpr std::uint64_t kDay = 86'400'000'000'000;

std::int64_t shifted(CpuShift& shift, std::uint64_t time) {
  return static_cast<std::int64_t>(shift.to_recorder(PeerTicks{time}));
}

// Rising times up to weeks apart, with offsets that drift by up to 1000 ppm either way.
std::vector<ShiftSample> drifting_samples() {
  std::vector<ShiftSample> samples(between<std::size_t>(2, 12));
  std::uint64_t time = between<std::uint64_t>(kDay, 100 * kDay);
  auto offset = between<std::int64_t>(-std::int64_t{kDay}, kDay);
  for (ShiftSample& sample : samples) {
    const auto step = between<std::int64_t>(1000, std::int64_t{1} << between(11, 52));
    sample = {PeerTicks{time += step}, offset += between(-step / 1000, step / 1000 + 1)};
  }
  return samples;
}

std::uint64_t time_of(const ShiftSample& sample) {
  return static_cast<std::uint64_t>(sample.time);
}

TEST(CpuShift, InterpolatesWithinRounding) {
  EXPECT_TRUE(rc::check([] {
    const std::vector<ShiftSample> samples = drifting_samples();
    CpuShift shift(samples, true);
    for (int probe = 0; probe < 10; ++probe) {
      const auto pair = between<std::size_t>(0, samples.size() - 1);
      const ShiftSample& a = samples[pair];
      const ShiftSample& b = samples[pair + 1];
      const std::uint64_t time = between(time_of(a), time_of(b));
      const long double exact = static_cast<long double>(time - time_of(a)) *
                                (b.offset - a.offset) / (time_of(b) - time_of(a));
      const std::int64_t correction =
          shifted(shift, time) - static_cast<std::int64_t>(time) - a.offset;
      RC_ASSERT(std::abs(correction - exact) <= 1.5L);
    }
  }));
}

TEST(CpuShift, InterpolationKeepsTheOrderOfEvents) {
  EXPECT_TRUE(rc::check([] {
    const std::vector<ShiftSample> samples = drifting_samples();
    CpuShift shift(samples, true);
    const std::uint64_t time =
        between(time_of(samples.front()) - 1000, time_of(samples.back()) + 1000);
    // Rounding may cost a falling offset one tick where two pairs meet.
    RC_ASSERT(shifted(shift, time) <= shifted(shift, time + between<std::uint64_t>(2, 1000)));
  }));
}

TEST(CpuShift, WithoutInterpolationUsesTheEarlierSample) {
  EXPECT_TRUE(rc::check([] {
    const std::vector<ShiftSample> samples = drifting_samples();
    CpuShift shift(samples, false);
    for (int probe = 0; probe < 10; ++probe) {
      const auto pair = between<std::size_t>(0, samples.size() - 1);
      const std::uint64_t time = between(time_of(samples[pair]), time_of(samples[pair + 1]));
      RC_ASSERT(shifted(shift, time) == static_cast<std::int64_t>(time) + samples[pair].offset);
    }
  }));
}

TEST(CpuShift, ScalesWithIntelAndAmdRatios) {
  for (const std::uint32_t bits : {32, 48}) {
    const ShiftSample sample{PeerTicks{0}, -9, std::uint64_t{3} << (bits - 1), bits};
    CpuShift shift({&sample, 1}, false);
    EXPECT_EQ(shifted(shift, 3 * kDay), 9 * kDay / 2 - 9);
  }
}

TEST(CpuShift, SurvivesTheWidestValues) {
  const ShiftSample samples[] = {{PeerTicks{0}, INT64_MAX, UINT64_MAX, 64},
                                 {PeerTicks{UINT64_MAX}, INT64_MIN}};
  CpuShift shift(samples, true);
  // (2^64 - 2) + (2^63 - 1) - (2^64 - 2), with trace-cmd's rounding of a negative term.
  EXPECT_EQ(shifted(shift, UINT64_MAX), INT64_MAX);
}

TEST(ShiftCodec, RoundTrips) {
  EXPECT_TRUE(rc::check([](bool is_big) {
    ShiftTable table{*rc::gen::arbitrary<std::uint64_t>(), between(0u, 4u)};
    table.cpus.resize(between(1, 5));
    for (std::vector<ShiftSample>& samples : table.cpus) {
      samples = drifting_samples();
      samples[0].scaling = between<std::uint64_t>(1, UINT64_MAX);
      samples[0].fraction_bits = between(0u, 64u);
    }
    const std::endian order = is_big ? std::endian::big : std::endian::little;
    const std::string payload = encode_shift_table(table, order);
    RC_ASSERT(decode_shift_table(bytes_of(payload), order) == table);
    RC_ASSERT(!decode_shift_table(bytes_of(payload).first(payload.size() - between(1, 4)), order));
  }));
}

TEST(ShiftTable, SortsAndDropsRepeatedTimes) {
  ShiftTable table{.cpus = {{{PeerTicks{9}, 1}, {PeerTicks{2}, 2}, {PeerTicks{9}, 3}}}};
  table.normalize();
  EXPECT_EQ(table.cpus[0], (std::vector<ShiftSample>{{PeerTicks{2}, 2}, {PeerTicks{9}, 1}}));
  EXPECT_TRUE(table.for_cpu(1).is_identity());
  table.is_shared = true;
  EXPECT_FALSE(table.for_cpu(1).is_identity());
}

// trace-cmd scales first and then adds an OFFSET that stands in for the origin.
TEST(TimePipeline, AnOriginAndItsCompensationDifferByOneNanosecondAtMost) {
  EXPECT_TRUE(rc::check([] {
    const Scale scale = Scale::for_frequency(between<std::uint64_t>(1'000'000, 6'000'000'000));
    const auto origin = between<std::uint64_t>(0, scale.ticks_in(1000 * kDay));
    const PeerTicks time{origin + between<std::uint64_t>(0, scale.ticks_in(kDay))};
    TimePipeline ours{.origin = Ticks{origin}, .scale = scale};
    TimePipeline theirs{.scale = scale, .offset = -scale.since(Ticks{0}, Ticks{origin})};
    const std::int64_t gap = static_cast<std::int64_t>(theirs.from_stored(time)) -
                             static_cast<std::int64_t>(ours.from_stored(time));
    RC_ASSERT(gap == 0 || gap == 1);
  }));
}

TEST(PortableTable, ALengthenedListKeepsItsSlopeBeyondBothEnds) {
  const std::vector<ShiftSample> two{{PeerTicks{1'000'000}, 0}, {PeerTicks{2'000'000}, 1000}};
  std::vector<ShiftSample> three = two;
  three.push_back({PeerTicks{3'000'000}, 2000});
  const ShiftTable stated =
      portable_table({.flags = ShiftTable::kInterpolate, .cpus = {two, three}}, 2);
  ASSERT_EQ(stated.cpus[0].size(), 3U);
  CpuShift shift = stated.for_cpu(0);
  EXPECT_EQ(shifted(shift, 500'000), 499'501);  // rounded as trace-cmd does
  EXPECT_EQ(shifted(shift, 4'000'000), 4'003'000);
}

}  // namespace
}  // namespace weft
