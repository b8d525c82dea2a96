#include "analysis/compare/statistics.h"

#include <gtest/gtest.h>

namespace weft::compare {
namespace {

double ways(int n, int k) {
  return k < 0 || k > n ? 0 : k == 0 ? 1 : ways(n - 1, k - 1) * n / k;
}

TEST(Statistics, FishersTestCountsTheDrawsWithSoManyHits) {
  constexpr int kAll = 30;
  for (int drawn = 1; drawn < kAll; ++drawn) {
    for (int marked = 1; marked < kAll; ++marked) {
      double draws = 0;
      for (int hits = std::min(drawn, marked); hits * kAll > drawn * marked; --hits) {
        draws += ways(marked, hits) * ways(kAll - marked, drawn - hits);
        EXPECT_NEAR(chance_of_hits(hits, drawn, marked, kAll) * ways(kAll, drawn) / draws, 1, 1e-6);
      }
    }
  }
}

TEST(Statistics, KnownValues) {
  EXPECT_NEAR(chance_of_successes(8, 10, 0.5), 56.0 / 1024, 1e-9);
  EXPECT_NEAR(normal_tails(-1.959964), 0.05, 1e-6);
  EXPECT_NEAR(t_99(11), 3.106, 0.002);
  EXPECT_NEAR(t_99(120), 2.617, 0.001);
}

TEST(Statistics, AWeightCountsAsThatManyValues) {
  const std::vector<Weighted> values = {{5, 1}, {1, 2}, {5, 1}, {9, 4}};
  EXPECT_EQ(quantile(values, 0.25), 1);
  EXPECT_EQ(quantile(values, 0.5), 5);
  EXPECT_EQ(quantile(values, 0.51), 9);
  EXPECT_EQ(ranks_of(values), (std::vector{0.375, 0.125, 0.375, 0.75}));
}

}  // namespace
}  // namespace weft::compare
