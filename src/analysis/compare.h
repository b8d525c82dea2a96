#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/durations.h"
#include "analysis/why.h"
#include "model/span_reader.h"

// How two sets of spans of one name differ: those of two sets of runs, or the slowest and the rest.
// Text from a trace is not escaped.
namespace weft::compare {

// The rest are "before", and the slowest "after".
enum Side : std::uint8_t { kBefore, kAfter };
inline constexpr std::array kSides = {kBefore, kAfter};
template <class One>
using Both = std::array<One, 2>;

enum class Verdict : std::uint8_t { slower, faster, cannot_tell, same };
enum class Doubt : std::uint8_t { none, one_sided, too_few, losses, noise, contention };
enum class Measure : std::uint8_t { p50, p90, mean };

// By what part of itself a measure has grown, with its 99% interval. 0.25 is a quarter.
struct Change {
  Measure measure;
  double estimate;
  double low;
  double high;
};

// One way in which the spans spent time, with its mean for each span. Pieces of different kinds
// overlap.
struct Piece {
  enum class Kind : std::uint8_t { function, wait, span, own_time, state, cause };

  Kind kind;
  std::string name;     // of the span or the function
  std::string inlined;  // the function inside it that has most of the difference
  Share share = Share::unknown;
  Cause cause;  // an example
  Both<double> ns{};
};

// The spans that have one value, or two.
struct Trait {
  SpanFields values;
  Both<double> share{};  // of all spans
  Both<double> mean_ns{};
  double explained_ns = 0;  // of the difference between the means of the two sides
};

// A number that is larger in the slowest spans.
struct Growth {
  std::string field;
  Both<double> median{};
  double correlation = 0;  // Spearman's, with the duration
  double explained_ns = 0;
};

// The sides differ in how common the values of a field are, and those differ in their times.
struct Mix {
  std::string field;
  double explained_ns = 0;
  // Had the values been equally common. The most telling change is first.
  Verdict verdict = Verdict::cannot_tell;
  std::vector<Change> changes;
};

// When the slowest came.
struct Rhythm {
  std::uint64_t bursts = 0;  // 0 unless they came close together
  std::int64_t period_ns = 0;
};

// Shares of the spans in bins of equal ratio.
struct Shape {
  static constexpr std::size_t kBins = 40;
  std::int64_t least_ns = 0;
  std::int64_t most_ns = 0;
  Both<std::array<double, kBins>> shares{};
};

struct Count {
  Durations durations;
  std::size_t runs = 0;  // that have whole spans
  std::uint64_t unmatched = 0;
  std::uint64_t open = 0;
  std::int64_t oldest_open_ns = 0;
};

struct Example {
  Subject span;
  std::size_t run = 0;  // among those of its side, which is "after"
};

struct Comparison {
  std::string name;
  Both<Count> sides;
  Verdict verdict = Verdict::cannot_tell;
  Doubt doubt = Doubt::none;  // why it cannot tell
  bool newly_hangs = false;
  // All these have the most telling first.
  std::vector<Change> changes;  // only between runs
  std::vector<Piece> parts;
  std::vector<Piece> causes;
  std::vector<Trait> traits;
  std::vector<Growth> growths;
  std::optional<Mix> mix;
  Rhythm rhythm;
  Shape shape;
  std::optional<Example> example;

  double difference_ns() const {
    return sides[kAfter].durations.mean() - sides[kBefore].durations.mean();
  }
  // Whether it hangs, or all of an interval lies above this growth.
  bool is_slower_by(double part) const;
};

// The most telling first.
void sort_comparisons(std::vector<Comparison>& comparisons);

// Reads a timeline once, and then sets the slowest spans of any name against the rest.
class TailStudy {
 public:
  TailStudy(const Timeline& timeline, const Selection& selection, const SpanReader::Options& choice,
            Progress& progress);
  ~TailStudy();

  // Of the whole spans, by name.
  std::vector<std::pair<std::string, std::uint64_t>> counts() const;
  bool saw_loss() const;
  Comparison compare(const std::string& name, std::uint64_t slowest);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Reads runs one by one, and keeps nothing that points into their timelines.
class RunStudy {
 public:
  explicit RunStudy(std::size_t run_count);
  ~RunStudy();

  // Returns whether it met a loss.
  bool add(Side side, const Timeline& timeline, const Selection& selection,
           const SpanReader::Options& choice, Progress& progress);
  std::vector<Comparison> compare() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::compare
