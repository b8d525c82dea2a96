// Makes the two sides of each comparison, and judges them.

#include <algorithm>
#include <cmath>
#include <deque>

#include "analysis/compare/findings.h"
#include "base/units.h"

namespace weft::compare {
namespace {

constexpr std::size_t kSpecimenMemory = 24 * kMiB;  // for each side

void add_to_cohort(const std::vector<Specimen>& specimens, Cohort& cohort) {
  for (const Specimen& specimen : specimens) cohort.push_back({&specimen, specimen.weight});
}

void count_unmatched(const Series& series, Count& count) {
  count.unmatched += series.unmatched;
  count.open += series.ages.count();
  count.oldest_open_ns =
      std::max(count.oldest_open_ns, static_cast<std::int64_t>(series.ages.max()));
}

Shape shape_of(const Both<Cohort>& sides) {
  Shape shape{INT64_MAX, 1};
  for (const Cohort& side : sides) {
    for (const Member& member : side) {
      shape.least_ns =
          std::min(shape.least_ns, std::max<std::int64_t>(member.specimen->duration, 1));
      shape.most_ns = std::max(shape.most_ns, member.specimen->duration);
    }
  }
  const auto least = static_cast<double>(shape.least_ns);
  const double range = std::log(static_cast<double>(shape.most_ns) / least) * (1 + 1e-9) + 1e-9;
  for (const Side side : kSides) {
    const double weight = weight_of(sides[side]);
    for (const Member& member : sides[side]) {
      const double place = std::log(std::max(member.ns(), 1.0) / least) / range;
      shape.shares[side].at(static_cast<std::size_t>(place * Shape::kBins)) +=
          member.weight / weight;
    }
  }
  return shape;
}

// One of the slower spans that have the first trait.
Example example_of(const Comparison& comparison, const Cohort& after) {
  Cohort fitting;
  std::ranges::copy_if(after, std::back_inserter(fitting), [&](const Member& member) {
    return !comparison.traits.empty() &&
           std::ranges::all_of(comparison.traits[0].values, [&](const SpanField& value) {
             return std::ranges::count(member.specimen->fields, value) != 0;
           });
  });
  const bool is_in_tail =
      !comparison.changes.empty() && comparison.changes[0].measure != Measure::p50;
  // Only a few may have become slow.
  const auto slowest_before = static_cast<double>(comparison.sides[kBefore].durations.max);
  Cohort outliers;
  std::ranges::copy_if(fitting.empty() ? after : fitting, std::back_inserter(outliers),
                       [&](const Member& member) { return member.ns() > 2 * slowest_before; });
  if (!outliers.empty() && !comparison.changes.empty()) fitting = std::move(outliers);
  const double ns =
      fitting.empty() ? quantile_of(after, is_in_tail ? 0.95 : 0.7) : quantile_of(fitting, 0.7);
  const Specimen& one =
      *std::ranges::find(fitting.empty() ? after : fitting, ns, &Member::ns)->specimen;
  return {one.subject(comparison.name), one.run};
}

// A few outliers move only the mean, so they explain nothing unless that has clearly changed.
void drop_traits_of_outliers(Comparison& comparison) {
  const auto mean = std::ranges::find(comparison.changes, Measure::mean, &Change::measure);
  if (mean == comparison.changes.end() || mean->low > 0 || mean->high < 0) return;
  std::erase_if(comparison.traits, [](const Trait& trait) {
    return std::max(trait.share[kBefore], trait.share[kAfter]) < 0.01;
  });
}

// The median is as it was, much of the difference is in waiting for a CPU, and little in using one.
bool is_from_contention(const Comparison& comparison) {
  for (const Change& change : comparison.changes) {
    if (change.measure == Measure::p50 && (change.low > 0 || change.high < 0)) return false;
  }
  // Short spans are not sampled, so what they always ran may seem new once they wait.
  const auto usual = static_cast<double>(
      std::min(comparison.sides[kBefore].durations.p50, comparison.sides[kAfter].durations.p50));
  const double whole = std::abs(comparison.difference_ns());
  // A busy machine stretches the total by about its load, and no more.
  constexpr double kMostLoad = 10;
  if (whole > kMostLoad * std::min(comparison.sides[kBefore].durations.mean(),
                                   comparison.sides[kAfter].durations.mean()))
    return false;
  bool waits = false;
  for (const Piece& piece : comparison.parts) {
    const double ns = std::abs(piece.ns[kAfter] - piece.ns[kBefore]);
    const bool runs = piece.kind == Piece::Kind::function || piece.share == Share::running;
    if (runs && ns > 1.5 * usual) return false;
    waits |= piece.share == Share::runnable && ns > whole / 4;
  }
  return waits;
}

void doubt(Comparison& comparison, Doubt why) {
  comparison.verdict = Verdict::cannot_tell;
  comparison.doubt = why;
}

}  // namespace

bool Comparison::is_slower_by(double part) const {
  const auto exceeds = [&](const Change& change) { return change.low > part; };
  return newly_hangs ||
         (verdict == Verdict::slower && (std::ranges::any_of(changes, exceeds) ||
                                         (mix && std::ranges::any_of(mix->changes, exceeds))));
}

void sort_comparisons(std::vector<Comparison>& comparisons) {
  std::ranges::stable_sort(comparisons, {}, [](const Comparison& one) {
    const auto count = static_cast<double>(one.sides[kAfter].durations.count);
    return std::tuple(!one.newly_hangs, one.verdict, -std::abs(one.difference_ns()) * count);
  });
}

struct TailStudy::State {
  Diagnoser diagnoser;
  PieceTable pieces;
  Run run;
};

TailStudy::TailStudy(const Timeline& timeline, const Selection& selection,
                     const SpanReader::Options& choice, Progress& progress)
    : state_(new State{Diagnoser(timeline, progress)}) {
  state_->run = collect(timeline, selection, choice, kSpecimenMemory, state_->pieces, progress);
}

TailStudy::~TailStudy() = default;

bool TailStudy::saw_loss() const {
  return state_->run.saw_loss;
}

std::vector<std::pair<std::string, std::uint64_t>> TailStudy::counts() const {
  std::vector<std::pair<std::string, std::uint64_t>> counts;
  for (const auto& [name, series] : state_->run.series)
    counts.emplace_back(name, series.durations.count());
  std::ranges::stable_sort(counts, std::greater(), [&](const auto& count) {
    return state_->run.series.at(count.first).durations.total();
  });
  return counts;
}

Comparison TailStudy::compare(const std::string& name, std::uint64_t slowest) {
  constexpr std::uint64_t kLeastSlow = 2;
  constexpr std::uint64_t kLeastRest = 10;
  const Series& series = state_->run.series.at(name);
  const std::uint64_t count = series.durations.count();
  slowest = std::min(slowest, count);

  // The one at the border may stand for spans on both sides.
  Cohort all;
  add_to_cohort(series.specimens, all);
  std::ranges::sort(all, std::greater(), [](const Member& one) {
    return std::pair(one.specimen->duration, one.specimen->lot);
  });
  Both<Cohort> sides;
  auto wanted = static_cast<double>(slowest);
  for (const Member& member : all) {
    const double taken = std::min(wanted, member.weight);
    wanted -= taken;
    if (taken > 1e-6) sides[kAfter].push_back({member.specimen, taken});
    if (member.weight - taken > 1e-6)
      sides[kBefore].push_back({member.specimen, member.weight - taken});
  }
  for (Cohort& side : sides)
    std::ranges::sort(side, {}, [](const Member& one) { return one.specimen->ordinal; });

  Comparison made{name};
  const double slow_ns = std::round(mean_of(sides[kAfter]) * static_cast<double>(slowest));
  made.sides[kBefore] = {
      durations_of(series.durations, 0, count - slowest, series.durations.total() - slow_ns), 1};
  made.sides[kAfter] = {durations_of(series.durations, count - slowest, slowest, slow_ns), 1};
  count_unmatched(series, made.sides[kAfter]);
  made.verdict = made.sides[kAfter].durations.max > made.sides[kBefore].durations.p50
                     ? Verdict::slower
                     : Verdict::same;
  if (series.is_biased) doubt(made, Doubt::losses);
  if (slowest < kLeastSlow || count - slowest < kLeastRest) doubt(made, Doubt::too_few);
  if (sides[kBefore].empty() || sides[kAfter].empty()) return made;
  made.shape = shape_of(sides);
  if (made.difference_ns() <= 0) return made;

  made.traits = find_traits(sides, Contrast::tail, 1);
  made.growths = find_growths(sides);
  const auto [first, last] = std::ranges::minmax_element(series.specimens, {}, &Specimen::begin);
  made.rhythm = find_rhythm(sides[kAfter], count, wrapping_difference(last->begin, first->begin));
  Both<std::optional<std::vector<Specimen>>> probes;
  Both<Cohort> probed;
  for (const Side side : kSides)
    probes[side] = probe(sides[side], name, state_->diagnoser, state_->pieces);
  for (const Side side : kSides) {
    if (probes[kBefore] && probes[kAfter]) add_to_cohort(*probes[side], probed[side]);
  }
  find_pieces(sides, probed, 1, made);
  made.example = example_of(made, sides[kAfter]);
  return made;
}

struct RunStudy::State {
  struct Studied {
    Side side;
    std::size_t place;  // among its side's
    Run run;
    std::map<std::string, std::optional<std::vector<Specimen>>> probes;
  };

  Comparison compare(const std::string& name) const;
  void judge_hangs(Comparison& made) const;

  std::size_t memory;
  PieceTable pieces;
  std::deque<Studied> runs;
};

RunStudy::RunStudy(std::size_t run_count)
    : state_(new State{std::max<std::size_t>(2 * kSpecimenMemory / run_count, kMiB)}) {}

RunStudy::~RunStudy() = default;

bool RunStudy::add(Side side, const Timeline& timeline, const Selection& selection,
                   const SpanReader::Options& choice, Progress& progress) {
  Diagnoser diagnoser(timeline, progress);
  const std::size_t place = std::ranges::count(state_->runs, side, &State::Studied::side);
  State::Studied& studied = state_->runs.emplace_back(State::Studied{
      side, place, collect(timeline, selection, choice, state_->memory, state_->pieces, progress)});
  // The reading for probes may run out, so the names with the most time come first.
  std::multimap<double, std::pair<const std::string, Series>*, std::greater<>> by_time;
  for (auto& named : studied.run.series) by_time.emplace(named.second.durations.total(), &named);
  for (const auto& [ns, named] : by_time) {
    auto& [name, series] = *named;
    for (Specimen& specimen : series.specimens) specimen.run = place;
    Cohort members;
    add_to_cohort(series.specimens, members);
    studied.probes[name] = probe(members, name, diagnoser, state_->pieces);
  }
  return studied.run.saw_loss;
}

// A request that is merely under way when a run ends is young. A span that is open in every run,
// such as a main loop's, is no news.
void RunStudy::State::judge_hangs(Comparison& made) const {
  const double least_age =
      std::max(2.0 * static_cast<double>(made.sides[kBefore].durations.max), 100.0 * kMillisecond);
  Both<std::uint64_t> most{};
  for (const Studied& studied : runs) {
    const auto found = studied.run.series.find(made.name);
    if (found == studied.run.series.end()) continue;
    const Histogram& ages = found->second.ages;
    // One that was young before may have been so only because its run was short.
    const double least =
        studied.side == kBefore && found->second.durations.count() == 0 ? -1 : least_age;
    std::uint64_t hung = 0;
    for (std::uint64_t step = std::bit_floor(ages.count()); step != 0; step /= 2) {
      if (hung + step <= ages.count() &&
          static_cast<double>(ages.at_rank(ages.count() + 1 - hung - step)) > least)
        hung += step;
    }
    if (hung <= most[studied.side]) continue;
    most[studied.side] = hung;
    if (studied.side == kAfter) made.example = {found->second.oldest, studied.place};
  }
  const Count& before = made.sides[kBefore];
  made.newly_hangs = most[kAfter] > most[kBefore] && before.durations.count + before.open != 0;
  if (!made.newly_hangs) return made.example.reset();
  made.verdict = Verdict::slower;
  made.doubt = Doubt::none;
}

Comparison RunStudy::State::compare(const std::string& name) const {
  Comparison made{name};
  Both<Cohort> sides;
  Both<Cohort> probed;
  Both<Histogram> durations;
  Both<bool> is_biased{};
  bool has_probes = true;
  for (const Studied& studied : runs) {
    const auto found = studied.run.series.find(name);
    if (found == studied.run.series.end()) continue;
    const Side side = studied.side;
    const Series& series = found->second;
    durations[side].add(series.durations);
    made.sides[side].runs += !series.specimens.empty();
    count_unmatched(series, made.sides[side]);
    is_biased[side] |= series.is_biased;
    add_to_cohort(series.specimens, sides[side]);
    const auto& probes = studied.probes.at(name);
    if (probes) add_to_cohort(*probes, probed[side]);
    has_probes &= probes.has_value();
  }
  for (const Side side : kSides) made.sides[side].durations = durations_of(durations[side]);

  if (sides[kBefore].empty() || sides[kAfter].empty()) {
    const bool is_on_both = std::ranges::all_of(
        made.sides, [](const Count& side) { return side.durations.count + side.unmatched != 0; });
    doubt(made, is_biased[kBefore] || is_biased[kAfter] ? Doubt::losses
                : is_on_both                            ? Doubt::too_few
                                                        : Doubt::one_sided);
    judge_hangs(made);
    return made;
  }
  made.shape = shape_of(sides);
  made.changes = find_changes(sides);
  made.verdict = verdict_of(made.changes);
  if (!made.changes.empty()) made.mix = find_mix(sides);
  // Lighter requests must not hide slower code.
  if (made.mix && made.mix->verdict == Verdict::slower) made.verdict = Verdict::slower;
  if (made.verdict == Verdict::cannot_tell)
    doubt(made, made.changes.empty() ? Doubt::too_few : Doubt::noise);
  // Losses make a side seem faster, so one that is slower in spite of them is so.
  if ((is_biased[kBefore] && made.verdict != Verdict::faster) ||
      (is_biased[kAfter] && made.verdict != Verdict::slower))
    doubt(made, Doubt::losses);
  const bool differs = made.verdict == Verdict::slower || made.verdict == Verdict::faster;
  if (differs) {
    const double direction = made.verdict == Verdict::slower ? 1 : -1;
    made.traits = find_traits(sides, Contrast::runs, direction);
    drop_traits_of_outliers(made);
    find_pieces(sides, has_probes ? probed : Both<Cohort>(), direction, made);
    if (is_from_contention(made)) doubt(made, Doubt::contention);
  }
  judge_hangs(made);
  if (differs && !made.example) made.example = example_of(made, sides[kAfter]);
  return made;
}

std::vector<Comparison> RunStudy::compare() const {
  std::set<std::string> names;
  for (const State::Studied& studied : state_->runs) {
    for (const auto& [name, series] : studied.run.series) names.insert(name);
  }
  std::vector<Comparison> comparisons;
  comparisons.reserve(names.size());
  for (const std::string& name : names) comparisons.push_back(state_->compare(name));
  sort_comparisons(comparisons);
  return comparisons;
}

}  // namespace weft::compare
