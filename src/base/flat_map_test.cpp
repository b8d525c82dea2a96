#include "base/flat_map.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

TEST(FlatMap, EveryNumberIsAKeyAndKeepsItsValueThroughGrowth) {
  FlatMap<std::uint64_t> map;
  for (int round = 0; round < 2; ++round) {
    for (std::uint64_t key = UINT64_MAX - 500; key != 500; ++key) {
      EXPECT_EQ(map.get(key, [&] { return ~key; }), ~key);
    }
    for (std::uint64_t key = UINT64_MAX - 500; key != 500; ++key) {
      EXPECT_EQ(map.get(key, [&] { return key; }), ~key);
    }
    EXPECT_EQ(map.values().size(), 1001U);
    map.clear();
  }
}

}  // namespace
}  // namespace weft
