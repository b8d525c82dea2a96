#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace weft::compare {

struct Weighted {
  double value;
  double weight;
};

// By nearest rank. There must be some.
double quantile(std::vector<Weighted> values, double part);

// The part of all weight that lies below each value, and half of what equals it.
std::vector<double> ranks_of(std::span<const Weighted> values);

// Spearman's, with the weights of `a`. It is 0 if either is constant.
double rank_correlation(std::span<const Weighted> a, std::span<const Weighted> b);

// The sum of the squared distances from their mean.
double squares_of(std::span<const double> values);
double average_of(std::span<const double> values);

// Student's t lies within this of 0 with a chance of 99%.
double t_99(std::size_t degrees);

// The chance that a normal variable is further than `z` standard deviations from its mean.
double normal_tails(double z);

// Fisher's test: the chance that `drawn` out of `all` have at least `hits` of the `marked`.
double chance_of_hits(double hits, double drawn, double marked, double all);

// The chance of at least `hits` in `tries`, if each has the chance `each`.
double chance_of_successes(std::size_t hits, std::size_t tries, double each);

}  // namespace weft::compare
