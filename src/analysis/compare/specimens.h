#pragma once

#include <map>
#include <set>
#include <span>

#include "analysis/compare.h"
#include "analysis/diagnoser.h"

// One pass counts all spans, and keeps a bounded sample of them in full. Each narrow band of
// durations is sampled by itself, so the rare slow ones are all kept, and the common ones stand for
// many.
namespace weft::compare {

struct PieceKey {
  Piece::Kind kind;
  std::string name;
  std::string inlined;
  Share share = Share::unknown;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const PieceKey&) const = default;
};
// With an example of each cause.
using PieceTable = std::map<PieceKey, std::shared_ptr<const Cause>>;

struct Slice {
  const PieceTable::value_type* piece;
  std::int64_t ns;
};

struct Specimen {
  std::int64_t begin = 0;
  std::int64_t duration = 0;
  std::uint64_t ordinal = 0;  // among the spans of its name, by their ends
  std::uint64_t lot = 0;      // random; the lowest are kept
  double weight = 1;          // how many spans it stands for
  std::uint32_t part = 0;
  std::int32_t tid = kNoThread;  // of its begin's event
  SpanWorker worker{};
  std::uint32_t run = 0;
  std::uint32_t given =
      0;  // how many of the fields were known at its begin, and say what was asked
  SpanFields fields;
  std::vector<Slice> slices;

  Subject subject(const std::string& name) const {
    return {part, tid, begin, wrapping_sum(begin, duration), name};
  }
};

// The spans of one name in one run.
struct Series {
  Histogram durations;
  std::vector<Specimen> specimens;  // by ordinal
  std::uint64_t unmatched = 0;
  std::uint64_t cut = 0;  // of those, by losses
  double cut_ns = 0;      // until they were
  Histogram ages;         // of the open ones
  Subject oldest;
  bool is_biased = false;  // by losses, which hit long spans most
};

struct Run {
  std::map<std::string, Series> series;
  bool saw_loss = false;
};

Run collect(const Timeline& timeline, const Selection& selection, SpanReader::Options choice,
            std::size_t memory, PieceTable& pieces, Progress& progress);

struct Member {
  const Specimen* specimen;
  double weight;

  double ns() const { return static_cast<double>(specimen->duration); }
};
// Each run's members are together, and in order.
using Cohort = std::vector<Member>;

double weight_of(std::span<const Member> members);
double mean_of(std::span<const Member> members);
// By nearest rank. There must be some.
double quantile_of(std::span<const Member> members, double part);

// Explains a few of the members, as `why` would. The results have states and causes as their
// slices, and stand for all members. Gives nothing if it cannot finish.
std::optional<std::vector<Specimen>> probe(const Cohort& members, const std::string& name,
                                           Diagnoser& diagnoser, PieceTable& pieces);

}  // namespace weft::compare
