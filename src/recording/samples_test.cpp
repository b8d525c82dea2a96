#include "recording/samples.h"

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/file.h"

namespace weft {
namespace {

SampleChunk chunk_at(std::uint64_t time) {
  return {{{"Cache::get", "/src/cache.cpp", "server", 41}, {"0x12", "", "libc.so.6"}},
          {{.pid = 7, .tid = 8, .comm = "worker"},
           {7,
            9,
            "w\xff",
            Activity::State::blocked,
            Activity::Reason::mutex,
            Activity::Obstacle::no_sampler,
            true,
            true,
            "futex",
            "pipe:[3]",
            10,
            "evictor",
            {1, 0}}},
          {{time, time + 5, 0}, {time + 2, time + 900, 1}}};
}

TEST(Samples, ComeBackAsTheyWere) {
  const std::string file = encode_samples(chunk_at(100)) + encode_samples(chunk_at(1ULL << 60));
  Bytes rest = bytes_of(file);
  EXPECT_EQ(decode_samples(take_chunk(rest).value()), chunk_at(100));
  const StoredChunk second = take_chunk(rest).value();
  EXPECT_EQ(second.last, (1ULL << 60) + 900);
  EXPECT_EQ(decode_samples(second), chunk_at(1ULL << 60));
  EXPECT_TRUE(rest.empty());
}

TEST(Samples, DamageNeverGivesOtherStacks) {
  std::mt19937 random(1);
  const std::string whole = encode_samples(chunk_at(100));
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string file = whole;
    file[random() % file.size()] ^= static_cast<char>(1 << random() % 8);
    Bytes rest = bytes_of(file);
    try {
      const std::optional<StoredChunk> stored = take_chunk(rest);
      if (!stored) fail("no chunk");
      EXPECT_EQ(decode_samples(*stored).activities, chunk_at(100).activities);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1500);
}

TEST(Samples, AFileStaysWithinItsLimitAndWhole) {
  std::string directory = testing::TempDir() + "samples-XXXXXX";
  ASSERT_NE(::mkdtemp(directory.data()), nullptr);
  std::string all;
  for (std::uint64_t time = 1000; time <= 100'000; time += 1000) {
    const std::string chunk = encode_samples(chunk_at(time));
    const bool has_all = append_samples(directory, bytes_of(chunk), 2000);
    const std::string before = std::exchange(all, read_file(directory + kSamplesFile));
    EXPECT_EQ(has_all, all == before + chunk);
  }
  const std::string kept = read_file(directory + kSamplesFile);
  EXPECT_LE(kept.size(), 2000U);
  EXPECT_TRUE(kept.ends_with(encode_samples(chunk_at(100'000))));
  append_samples(directory, bytes_of(kept).first(30), 0);
  mend_samples(directory);
  EXPECT_EQ(read_file(directory + kSamplesFile), kept);
  remove_tree(directory);
}

}  // namespace
}  // namespace weft
