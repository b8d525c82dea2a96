#include "view/cohort.h"

#include <cmath>

#include "analysis/compare/findings.h"

namespace weft::view {
namespace {

Durations durations_in(const compare::Cohort& members) {
  if (members.empty()) return {};
  const auto at = [&](double part) { return std::llround(compare::quantile_of(members, part)); };
  const double count = std::round(compare::weight_of(members));
  return {static_cast<std::uint64_t>(count),
          at(0.5),
          at(0.9),
          at(0.99),
          at(1),
          std::llround(std::min(compare::mean_of(members) * count, 9e18))};
}

}  // namespace

SpanStudy::SpanStudy(const Timeline& timeline, const Selection& selection, std::string name,
                     bool lacks_spans, Progress& progress)
    : timeline_(timeline), name_(std::move(name)) {
  constexpr std::size_t kMemory = std::size_t{24} << 20;
  compare::Run run =
      compare::collect(timeline, selection, {.globs = {name_}, .lacks_spans = lacks_spans}, kMemory,
                       pieces_, progress);
  series_ = std::move(run.series[name_]);
}

std::int64_t SpanStudy::tail_floor() const {
  std::vector<std::pair<std::int64_t, double>> all;
  all.reserve(series_.specimens.size());
  for (const compare::Specimen& one : series_.specimens) all.emplace_back(one.duration, one.weight);
  std::ranges::sort(all, std::greater());
  const std::uint64_t count = std::max<std::uint64_t>((series_.durations.count() + 99) / 100, 2);
  auto wanted = static_cast<double>(count);
  for (const auto& [duration, weight] : all) {
    wanted -= weight;
    if (wanted < 1e-6) return duration;
  }
  return all.empty() ? 0 : all.back().first;
}

bool SpanStudy::is_complete() const {
  return series_.specimens.size() == series_.durations.count();
}

compare::Both<compare::Cohort> SpanStudy::split(const Region& region) const {
  compare::Both<compare::Cohort> sides;
  for (const compare::Specimen& one : series_.specimens) {
    const bool is_within = one.begin >= region.from && one.begin < region.to &&
                           one.duration >= region.least && one.duration < region.most;
    sides[is_within ? compare::kAfter : compare::kBefore].push_back({&one, one.weight});
  }
  return sides;
}

compare::Comparison SpanStudy::compare(const Region& region, Progress& progress) {
  using namespace compare;
  constexpr std::size_t kLeastChosen = 2;
  constexpr std::size_t kLeastOthers = 10;
  const Both<Cohort> sides = split(region);
  Comparison made{name_};
  for (const Side side : kSides) made.sides[side] = {durations_in(sides[side]), 1};
  if (series_.is_biased) made.doubt = Doubt::losses;
  if (sides[kAfter].size() < kLeastChosen || sides[kBefore].size() < kLeastOthers)
    made.doubt = Doubt::too_few;
  if (sides[kAfter].empty()) return made;
  made.example = {std::ranges::max(sides[kAfter], {}, &Member::ns).specimen->subject(name_)};
  if (sides[kBefore].empty() || made.difference_ns() == 0) return made;

  const double direction = made.difference_ns() > 0 ? 1 : -1;
  if (made.doubt == Doubt::none) made.verdict = direction > 0 ? Verdict::slower : Verdict::faster;
  made.traits = find_traits(sides, Contrast::tail, direction);
  if (direction > 0) made.growths = find_growths(sides);
  const std::lock_guard lock(mutex_);
  Diagnoser diagnoser(timeline_, progress);
  const Both<std::optional<std::vector<Specimen>>> probes = {
      probe(sides[kBefore], name_, diagnoser, pieces_),
      probe(sides[kAfter], name_, diagnoser, pieces_)};
  Both<Cohort> probed;
  for (const Side side : kSides) {
    if (!probes[kBefore] || !probes[kAfter]) break;
    for (const Specimen& one : *probes[side]) probed[side].push_back({&one, one.weight});
  }
  find_pieces(sides, probed, direction, made);
  return made;
}

}  // namespace weft::view
