// What a field says as a whole: that it grows with the duration, or that its mix has changed.

#include <algorithm>
#include <cmath>

#include "analysis/compare/findings.h"
#include "analysis/compare/statistics.h"

namespace weft::compare {
namespace {

std::optional<double> number_in(const KeptValue& value) {
  using enum Value::Type;
  if (value.type == signed_integer) return static_cast<double>(value.view().as_signed());
  if (value.type == unsigned_integer) return static_cast<double>(value.bits);
  const bool is_real =
      (value.type == real32 || value.type == real64) && std::isfinite(value.view().as_real());
  return is_real ? std::optional(value.view().as_real()) : std::nullopt;
}

struct Cell {
  Side side;
  Member member;
  const KeptValue* value;
};
// The members that have one field.
using Column = std::vector<Cell>;

std::map<std::string_view, Column> columns_of(const Both<Cohort>& sides, bool only_given) {
  std::map<std::string_view, Column> columns;
  for (const Side side : kSides) {
    for (const Member& member : sides[side]) {
      const SpanFields& fields = member.specimen->fields;
      for (std::size_t i = 0; i < (only_given ? member.specimen->given : fields.size()); ++i)
        columns[fields[i].name].push_back({side, member, &fields[i].value});
    }
  }
  return columns;
}

template <class Get>
std::vector<Weighted> values_in(std::span<const Cell> cells, Get get) {
  std::vector<Weighted> values;
  values.reserve(cells.size());
  for (const Cell& cell : cells)
    values.push_back({static_cast<double>(get(cell)), cell.member.weight});
  return values;
}

// Empty unless all are numbers.
std::vector<Weighted> numbers_in(std::span<const Cell> cells) {
  if (!std::ranges::all_of(cells,
                           [](const Cell& cell) { return number_in(*cell.value).has_value(); }))
    return {};
  return values_in(cells, [](const Cell& cell) { return *number_in(*cell.value); });
}

// A serial number or a time of day says only when a span was.
bool is_serial(std::span<const Cell> cells) {
  const std::vector<Weighted> numbers = numbers_in(cells);
  const auto order = [](const Cell& cell) { return cell.member.specimen->ordinal; };
  return !numbers.empty() && rank_correlation(numbers, values_in(cells, order)) > 0.95;
}

std::optional<Growth> growth_in(std::string_view field, const Column& column, double tail_weight) {
  const std::vector<Weighted> numbers = numbers_in(column);
  if (numbers.empty()) return std::nullopt;
  const std::vector<double> ranks = ranks_of(numbers);
  Both<std::vector<Weighted>> by_side;
  Both<double> weights{};
  Both<double> squared_weights{};
  Both<double> mean_ranks{};
  for (std::size_t i = 0; i < column.size(); ++i) {
    const Side side = column[i].side;
    by_side[side].push_back(numbers[i]);
    weights[side] += numbers[i].weight;
    squared_weights[side] += numbers[i].weight * numbers[i].weight;
    mean_ranks[side] += numbers[i].weight * ranks[i];
  }
  if (weights[kBefore] == 0 || weights[kAfter] < tail_weight / 2) return std::nullopt;
  double variance = 0;
  for (const Side side : kSides) {
    mean_ranks[side] /= weights[side];
    variance += squared_weights[side] / (weights[side] * weights[side]) / 12;
  }
  // Mann and Whitney's test. A slow span has the larger number with the chance 0.5 + `lead`.
  const double lead = mean_ranks[kAfter] - mean_ranks[kBefore];
  if (lead < 0.25 || normal_tails(lead / std::sqrt(variance)) > 0.002 || is_serial(column))
    return std::nullopt;
  const auto duration = [](const Cell& cell) { return cell.member.ns(); };
  const double correlation = rank_correlation(numbers, values_in(column, duration));
  // One value that happens to be large is no trend.
  const std::vector<Weighted>& slow = by_side[kAfter];
  if (correlation < 0.5 && quantile(slow, 0.3) == quantile(slow, 0.7)) return std::nullopt;
  return Growth{std::string(field),
                {quantile(by_side[kBefore], 0.5), quantile(slow, 0.5)},
                correlation,
                2 * lead};
}

// Each cell's stratum: its value, or the range of numbers that has it.
std::vector<std::size_t> strata_of(const Column& column) {
  constexpr std::size_t kMostStrata = 64;
  std::map<KeptValue, std::size_t> places;
  std::vector<std::size_t> strata;
  for (const Cell& cell : column)
    strata.push_back(places.try_emplace(*cell.value, places.size()).first->second);
  const std::vector<Weighted> numbers = numbers_in(column);
  if (places.size() <= kMostStrata || numbers.empty()) return strata;
  const auto bins =
      static_cast<double>(std::clamp<std::size_t>(column.size() / 40, 4, kMostStrata));
  std::ranges::transform(ranks_of(numbers), strata.begin(),
                         [&](double rank) { return static_cast<std::size_t>(rank * bins); });
  return strata;
}

// Both sides, weighted so that each stratum has the lesser of its two shares. Nothing unless the
// shares clearly differ, and the sides still have much in common.
std::optional<Both<Cohort>> at_same_mix(const Column& column, const Both<Cohort>& sides) {
  const std::vector<std::size_t> strata = strata_of(column);
  std::vector<Both<double>> shares(*std::ranges::max_element(strata) + 1);
  const Both<double> weights = {weight_of(sides[kBefore]), weight_of(sides[kAfter])};
  Both<double> inverse_sizes{};
  for (std::size_t i = 0; i < column.size(); ++i)
    shares[strata[i]][column[i].side] += column[i].member.weight / weights[column[i].side];
  for (const Side side : kSides) {
    for (const Member& member : sides[side])
      inverse_sizes[side] += std::pow(member.weight / weights[side], 2);
  }
  // Pearson's chi-squared test, by Wilson and Hilferty's approximation.
  double chi_squared = 0;
  double common = 0;
  double degrees = -1;
  for (const auto& [before, after] : shares) {
    if (before + after == 0) continue;
    chi_squared += std::pow(after - before, 2) /
                   (before * inverse_sizes[kAfter] + after * inverse_sizes[kBefore]);
    common += std::min(before, after);
    ++degrees;
  }
  if (degrees < 1 || common < 0.1) return std::nullopt;
  const double spread = 2 / (9 * degrees);
  if ((std::cbrt(chi_squared / degrees) - 1 + spread) / std::sqrt(spread) < 3.1)
    return std::nullopt;
  Both<Cohort> matched;
  for (std::size_t i = 0; i < column.size(); ++i) {
    const auto& [side, member, value] = column[i];
    const Both<double>& share = shares[strata[i]];
    if (const double least = std::min(share[kBefore], share[kAfter]); least > 0)
      matched[side].push_back({member.specimen, member.weight * least / share[side]});
  }
  return matched;
}

}  // namespace

std::vector<Growth> find_growths(const Both<Cohort>& sides) {
  std::vector<Growth> growths;
  const double extra = mean_of(sides[kAfter]) - mean_of(sides[kBefore]);
  for (const auto& [field, column] : columns_of(sides, false)) {
    if (auto growth = growth_in(field, column, weight_of(sides[kAfter]))) {
      growth->explained_ns *= extra;
      growths.push_back(std::move(*growth));
    }
  }
  std::ranges::stable_sort(growths, std::greater(), &Growth::explained_ns);
  return growths;
}

// An end's fields are left out: a status of "timeout" is the effect of slow code, and not its
// excuse.
std::optional<Mix> find_mix(const Both<Cohort>& sides) {
  const auto ratio = [](const Both<Cohort>& of) {
    return (mean_of(of[kAfter]) + 1) / (mean_of(of[kBefore]) + 1);
  };
  const double before = mean_of(sides[kBefore]);
  std::optional<Mix> mix;
  Both<Cohort> matched;
  for (const auto& [field, column] : columns_of(sides, true)) {
    auto same = at_same_mix(column, sides);
    if (!same) continue;
    const double ns = before * (ratio(sides) - ratio(*same));
    if (std::abs(ns) <= (mix ? std::abs(mix->explained_ns) : before / 20)) continue;
    const std::uint32_t run = column.back().member.specimen->run;
    const auto last_run = std::ranges::find_if(column, [&](const Cell& cell) {
      return cell.side == kAfter && cell.member.specimen->run == run;
    });
    if (is_serial({last_run, column.end()})) continue;
    mix = {std::string(field), ns};
    matched = std::move(*same);
  }
  if (!mix) return mix;
  mix->changes = find_changes(matched);
  mix->verdict = verdict_of(mix->changes);
  return mix;
}

}  // namespace weft::compare
