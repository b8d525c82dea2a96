#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/diagnoser.h"
#include "base/escape.h"
#include "base/shell.h"
#include "base/text.h"
#include "base/units.h"
#include "output/span_fields.h"
#include "output/table.h"
#include "render/compare.h"
#include "render/why_report.h"

namespace weft::compare {
namespace {

using why::paragraph;

constexpr std::size_t kMostNameRows = 8;
constexpr std::size_t kLongestLabel = 52;

std::string time_of(double ns) {
  return format_duration(whole_ns(ns));
}

std::string signed_time(double ns) {
  return (ns >= 0 ? "+" : "") + time_of(ns);
}

std::string percent_of(double share) {
  return fmt::format("{:.{}f}%", 100 * share, share > 0 && share < 0.095 ? 1 : 0);
}

std::string growth_of(double part) {
  return part >= 9 ? fmt::format("x{:.0f}", 1 + part) : fmt::format("{:+.0f}%", 100 * part);
}

std::string change_as_text(const Change& change) {
  return fmt::format("{} {} ({} to {})", name_of(change.measure), growth_of(change.estimate),
                     growth_of(change.low), growth_of(change.high));
}

std::string clipped(std::string text) {
  if (text.size() <= kLongestLabel) return text;
  std::size_t size = kLongestLabel - 3;
  while ((text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size) + "...";
}

// The sides' names.
Both<std::string> headings(bool is_of_tail) {
  return is_of_tail ? Both<std::string>{"rest", "slowest"} : Both<std::string>{"before", "after"};
}

std::string histograms(const Shape& shape, bool is_of_tail) {
  constexpr std::array kBars = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (shape.most_ns <= shape.least_ns) return "";
  std::string text = "\n";
  for (const Side side : kSides) {
    const double tallest = std::ranges::max(shape.shares[side]);
    text += fmt::format("{:<8}|", headings(is_of_tail)[side]);
    for (const double share : shape.shares[side])
      text += kBars.at(static_cast<std::size_t>(std::ceil(share / tallest * 8)));
    text += "|\n";
  }
  return text + fmt::format("{:9}{:<10}{:^{}}{:>10}\n", "", format_duration(shape.least_ns),
                            "(logarithmic)", Shape::kBins - 20, format_duration(shape.most_ns));
}

std::string trait_table(const Comparison& comparison, bool is_of_tail) {
  constexpr std::size_t kMostRows = 4;
  std::vector<std::pair<double, Row>> found;
  for (const Trait& trait : comparison.traits) {
    Row row = {clipped(shown(trait.values, Notation::text))};
    for (const Side side : kSides) {
      row.push_back(percent_of(trait.share[side]));
      if (!is_of_tail && trait.share[side] != 0)
        row.back() += fmt::format(" at {:>7}", time_of(trait.mean_ns[side]));
    }
    row.push_back(signed_time(trait.explained_ns));
    found.emplace_back(trait.explained_ns, std::move(row));
  }
  for (const Growth& growth : comparison.growths) {
    const auto place = std::ranges::find_if(
        found, [&](const auto& row) { return row.first < growth.explained_ns; });
    found.insert(
        place, {growth.explained_ns,
                {clipped(escaped(growth.field)) + " grows with the time (medians)",
                 fmt::format("{:.10g}", growth.median[kBefore]),
                 fmt::format("{:.10g}", growth.median[kAfter]), signed_time(growth.explained_ns)}});
  }
  const auto [before, after] = headings(is_of_tail);
  std::vector<Row> rows = {{"spans with", before, after, "explains"}};
  for (auto& [ns, row] : found) {
    if (rows.size() <= kMostRows) rows.push_back(std::move(row));
  }
  return table(rows);
}

std::string label_of(const Piece& piece) {
  const std::string name = escaped(piece.name);
  const std::string inlined =
      piece.inlined.empty() ? "" : ", in its inlined " + escaped(piece.inlined);
  switch (piece.kind) {
    case Piece::Kind::function:
      return "function " + name + inlined;
    case Piece::Kind::wait:
      return "waiting in " + name + inlined;
    case Piece::Kind::span:
      return "span " + name;
    case Piece::Kind::own_time:
      return "in no inner span";
    case Piece::Kind::state:
      return "state " + std::string(why::name_of(piece.share));
    default:
      Cause cause = piece.cause;
      const Stack stack = std::exchange(cause.stack, {});
      const Explanation place{.who = cause.who};
      return "cause: " + why::Wording(place).cause(cause) +
             (stack.empty() ? "" : ", at " + escaped(function_of(stack).first));
  }
}

std::string piece_table(const Comparison& comparison, bool is_of_tail) {
  const auto [before, after] = headings(is_of_tail);
  std::vector<Row> rows = {{"mean time of a span", before, after, "difference"}};
  const auto add = [&](std::string label, const Both<double>& ns) {
    rows.push_back({std::move(label), time_of(ns[kBefore]), time_of(ns[kAfter]),
                    signed_time(ns[kAfter] - ns[kBefore])});
  };
  add("all",
      {comparison.sides[kBefore].durations.mean(), comparison.sides[kAfter].durations.mean()});
  for (const auto& [pieces, most] : {std::pair(&comparison.parts, 5U), {&comparison.causes, 2U}}) {
    for (const Piece& piece : std::span(*pieces).first(std::min<std::size_t>(pieces->size(), most)))
      add("  " + (pieces == &comparison.parts ? clipped(label_of(piece)) : label_of(piece)),
          piece.ns);
  }
  return rows.size() > 2 ? table(rows) : "";
}

std::string doubt_as_text(const Comparison& comparison, bool is_of_tail) {
  switch (comparison.doubt) {
    case Doubt::one_sided:
      return fmt::format(
          "only the runs {} have it.",
          comparison.sides[kBefore].durations.count + comparison.sides[kBefore].unmatched != 0
              ? "before"
              : "after");
    case Doubt::too_few:
      return is_of_tail
                 ? "there are too few spans. It takes 2 slow ones and 10 others."
                 : "there are too few spans. It takes 10 in each run, or 2 runs on each side.";
    case Doubt::losses:
      return "events were lost, and losses hide long spans most. Record with larger buffers.";
    case Doubt::contention:
      return "the difference is in waiting for a CPU, so the machine may only have been busier.";
    default:
      return "the noise could hide a large change. Record for longer, or give several runs on each "
             "side.";
  }
}

std::string rhythm_sentence(const Rhythm& rhythm) {
  const std::string period = format_duration(rhythm.period_ns);
  if (rhythm.bursts == 0) return rhythm.period_ns == 0 ? "" : " One comes every " + period + ".";
  return fmt::format(" They come in {}{}.", counted(rhythm.bursts, "burst"),
                     rhythm.period_ns == 0 ? "" : ", one every " + period);
}

std::string tail_sentences(const Comparison& comparison) {
  const Durations& rest = comparison.sides[kBefore].durations;
  const Count& slow = comparison.sides[kAfter];
  std::string text;
  if (rest.count != 0) {
    text = fmt::format("the slowest {} of {} take {} on average, and the rest {}.",
                       format_count(slow.durations.count),
                       format_count(slow.durations.count + rest.count),
                       time_of(slow.durations.mean()), time_of(rest.mean()));
  }
  text += rhythm_sentence(comparison.rhythm);
  if (comparison.doubt != Doubt::none) {
    text += " Cannot tell what sets them apart: " + doubt_as_text(comparison, true);
  } else if (comparison.traits.empty() && comparison.growths.empty()) {
    text += " No field sets them apart.";
  }
  if (slow.open != 0) {
    text += fmt::format(" Not counted: {} that never ended, the oldest after {}.",
                        format_count(slow.open), format_duration(slow.oldest_open_ns));
  }
  return text;
}

std::string mix_sentence(const Comparison& comparison) {
  const Mix& mix = *comparison.mix;
  const std::string text =
      fmt::format(" The mix of {} changed, which makes {} of the mean. At the same mix, ",
                  escaped(mix.field), signed_time(mix.explained_ns));
  if (mix.changes.empty()) return text + "there are too few spans to tell.";
  constexpr std::array kEndings = {"the code is slower", "the code is faster", "weft cannot tell",
                                   "the code is as fast as before"};
  return fmt::format("{}{}: {}.", text, kEndings.at(static_cast<std::size_t>(mix.verdict)),
                     change_as_text(mix.changes[0]));
}

std::string run_sentences(const Comparison& comparison) {
  const Count& after = comparison.sides[kAfter];
  if (comparison.newly_hangs) {
    return fmt::format("hangs. {} never ended, the oldest after {}.", counted(after.open, "span"),
                       format_duration(after.oldest_open_ns));
  }
  if (comparison.doubt != Doubt::none) return "cannot tell: " + doubt_as_text(comparison, false);
  std::string text = fmt::format("{}. With 99% intervals: {}.", name_of(comparison.verdict),
                                 joined(comparison.changes, ", ", change_as_text));
  return comparison.mix ? text + mix_sentence(comparison) : text;
}

std::string details(const Comparison& comparison, bool is_of_tail) {
  const std::string sentences = is_of_tail ? tail_sentences(comparison) : run_sentences(comparison);
  return paragraph("", escaped(comparison.name) + ": " + std::string(trim(sentences))) +
         histograms(comparison.shape, is_of_tail) + trait_table(comparison, is_of_tail) +
         piece_table(comparison, is_of_tail);
}

Row tail_row(const Comparison& comparison) {
  const Durations& rest = comparison.sides[kBefore].durations;
  const Durations& slow = comparison.sides[kAfter].durations;
  std::string mark = comparison.doubt != Doubt::none ? "(cannot tell)" : "-";
  if (!comparison.traits.empty()) mark = shown(comparison.traits[0].values, Notation::text);
  if (!comparison.growths.empty() &&
      (comparison.traits.empty() ||
       comparison.growths[0].explained_ns > comparison.traits[0].explained_ns)) {
    mark = "large " + escaped(comparison.growths[0].field);
  }
  return {clipped(escaped(comparison.name)),
          clipped(mark),
          format_count(rest.count + slow.count),
          format_count(slow.count),
          rest.count != 0 ? format_duration(rest.p50) : "-",
          slow.count != 0 ? format_duration(slow.p50) : "-"};
}

Row run_row(const Comparison& comparison) {
  Row row = {clipped(escaped(comparison.name)),
             comparison.newly_hangs ? "hangs" : std::string(name_of(comparison.verdict)),
             comparison.changes.empty() ? "-" : change_as_text(comparison.changes[0])};
  const Measure measure = comparison.changes.empty() ? Measure::p50 : comparison.changes[0].measure;
  for (const Count& side : comparison.sides) {
    const Durations& of = side.durations;
    row.push_back(of.count == 0 ? "-"
                  : measure == Measure::mean
                      ? time_of(of.mean())
                      : format_duration(measure == Measure::p50 ? of.p50 : of.p90));
  }
  row.push_back(format_count(comparison.sides[kAfter].durations.count));
  return row;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames = {"slower", "faster", "cannot tell", "same"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

std::string_view name_of(Measure measure) {
  constexpr std::array kNames = {"p50", "p90", "mean"};
  return kNames.at(static_cast<std::size_t>(measure));
}

std::string command_for(const Example& example, const ComparisonSetting& setting) {
  const Subject& span = example.span;
  return fmt::format("weft why --span {} --from {}ns{} {}", shell_word(span.name), span.begin,
                     span.is_open ? "" : fmt::format(" --to {}ns", span.end),
                     setting.runs.at(example.run));
}

}  // namespace weft::compare

namespace weft {

std::string comparisons_as_text(std::span<const compare::Comparison> comparisons,
                                const ComparisonSetting& setting) {
  using namespace compare;
  std::vector<Row> rows = {
      setting.is_of_tail
          ? Row{"span", "the slowest have", "count", "slowest", "rest's p50", "their p50"}
          : Row{"span", "verdict", "change", "before", "after", "count"}};
  for (const Comparison& one : comparisons.first(std::min(comparisons.size(), kMostNameRows)))
    rows.push_back(setting.is_of_tail ? tail_row(one) : run_row(one));
  std::string text = table(rows, setting.is_of_tail ? 2 : 3).substr(1);
  if (comparisons.size() > kMostNameRows) {
    text += fmt::format("({} more; --span chooses among them, and --format json has all)\n",
                        comparisons.size() - kMostNameRows);
  }
  const Comparison& first = comparisons[0];
  text += details(first, setting.is_of_tail);
  if (first.example)
    text += "\nFor an example: " + escaped(command_for(*first.example, setting)) + "\n";
  return text;
}

std::string tail_as_text(const compare::Comparison& comparison) {
  if (comparison.sides[compare::kBefore].durations.count == 0) return "";
  return compare::details(comparison, true).substr(1) + why::rule();
}

std::string regression_as_text(const compare::Comparison& comparison) {
  const std::string name = escaped(comparison.name);
  if (comparison.newly_hangs) return name + " newly hangs";
  const auto& mix = comparison.mix;
  const bool is_hidden =
      mix && !mix->changes.empty() && mix->changes[0].low > comparison.changes.at(0).low;
  return fmt::format("{}: {}{}", name,
                     compare::change_as_text((is_hidden ? mix->changes : comparison.changes).at(0)),
                     is_hidden ? ", at the same mix of " + escaped(mix->field) : "");
}

}  // namespace weft
