#include "analysis/compare/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace weft::compare {
namespace {

double log_choose(double n, double k) {
  int sign = 0;
  return ::lgamma_r(n + 1, &sign) - ::lgamma_r(k + 1, &sign) - ::lgamma_r(n - k + 1, &sign);
}

// Of terms that fall ever faster, from the one at `first`.
template <class LogTerm>
double sum_of_tail(double first, double last, LogTerm log_term) {
  double sum = 0;
  for (std::size_t i = 0; first + static_cast<double>(i) <= last; ++i) {
    const double term = std::exp(log_term(first + static_cast<double>(i)));
    sum += term;
    if (term <= sum * 1e-9) break;
  }
  return std::min(sum, 1.0);
}

}  // namespace

double quantile(std::vector<Weighted> values, double part) {
  std::ranges::sort(values, {}, &Weighted::value);
  double wanted = 0;
  for (const Weighted& one : values) wanted += one.weight;
  wanted *= part * (1 - 1e-12);
  for (const Weighted& one : values) {
    if ((wanted -= one.weight) <= 0) return one.value;
  }
  return values.back().value;
}

std::vector<double> ranks_of(std::span<const Weighted> values) {
  std::vector<std::pair<double, std::size_t>> order;
  order.reserve(values.size());
  double all = 0;
  for (const Weighted& one : values) {
    order.emplace_back(one.value, order.size());
    all += one.weight;
  }
  std::ranges::sort(order);
  std::vector<double> ranks(values.size());
  double below = 0;
  for (std::size_t first = 0, last = 0; first < order.size();) {
    double tied = 0;
    for (; last < order.size() && order[last].first == order[first].first; ++last)
      tied += values[order[last].second].weight;
    for (; first < last; ++first) ranks[order[first].second] = (below + tied / 2) / all;
    below += tied;
  }
  return ranks;
}

double rank_correlation(std::span<const Weighted> a, std::span<const Weighted> b) {
  const std::vector<double> x = ranks_of(a);
  const std::vector<double> y = ranks_of(b);
  double xx = 0;
  double yy = 0;
  double xy = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    xx += a[i].weight * (x[i] - 0.5) * (x[i] - 0.5);
    yy += a[i].weight * (y[i] - 0.5) * (y[i] - 0.5);
    xy += a[i].weight * (x[i] - 0.5) * (y[i] - 0.5);
  }
  return xx > 1e-12 && yy > 1e-12 ? xy / std::sqrt(xx * yy) : 0;
}

double average_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double squares_of(std::span<const double> values) {
  const double mean = average_of(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

double t_99(std::size_t degrees) {
  constexpr std::array kFirst = {63.657, 9.925, 5.841, 4.604, 4.032,
                                 3.707,  3.499, 3.355, 3.250, 3.169};
  if (degrees <= kFirst.size()) return kFirst.at(degrees - 1);
  // The Cornish-Fisher expansion around the normal distribution's 2.576.
  const double x = 1 / static_cast<double>(degrees);
  return 2.57583 + x * (4.91655 + x * (8.83476 + x * 12.14430));
}

double normal_tails(double z) {
  return std::erfc(std::abs(z) / std::numbers::sqrt2);
}

double chance_of_hits(double hits, double drawn, double marked, double all) {
  if (hits * all <= drawn * marked) return 1;  // no more than is to be expected
  return sum_of_tail(hits, std::min(drawn, marked), [&](double k) {
    return log_choose(marked, k) + log_choose(all - marked, drawn - k) - log_choose(all, drawn);
  });
}

double chance_of_successes(std::size_t hits, std::size_t tries, double each) {
  const auto n = static_cast<double>(tries);
  if (static_cast<double>(hits) <= n * each) return 1;
  return sum_of_tail(static_cast<double>(hits), n, [&](double k) {
    return log_choose(n, k) + k * std::log(each) + (n - k) * std::log1p(-each);
  });
}

}  // namespace weft::compare
