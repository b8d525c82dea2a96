// The inner spans, functions, states and causes that a difference lies in.

#include <algorithm>
#include <cmath>

#include "analysis/compare/findings.h"

namespace weft::compare {
namespace {

constexpr std::size_t kMostOfAKind = 5;

struct PieceSums {
  Piece piece;
  Both<double> squares{};                     // of each member's part in the mean
  std::map<std::string_view, double> inside;  // the difference, by inlined function
  double rank = 0;
};
using SumsByPiece = std::map<PieceKey, PieceSums>;

void add_members(const Cohort& members, Side side, double weight, SumsByPiece& all) {
  std::map<const PieceTable::value_type*, std::pair<double, double>> own;
  for (const Member& member : members) {
    for (const Slice& slice : member.specimen->slices) {
      const double part = member.weight * static_cast<double>(slice.ns) / weight;
      auto& [sum, squares] = own[slice.piece];
      sum += part;
      squares += part * part;
    }
  }
  for (const auto& [piece, sums] : own) {
    const auto& [key, cause] = *piece;
    PieceSums& found = all[{key.kind, key.name, "", key.share}];
    found.piece = {key.kind,  cause ? "" : key.name,    "",
                   key.share, cause ? *cause : Cause(), found.piece.ns};
    found.piece.ns[side] += sums.first;
    found.squares[side] +=
        std::max(sums.second - sums.first * sums.first / static_cast<double>(members.size()), 0.0);
    found.inside[key.inlined] += side == kAfter ? sums.first : -sums.first;
  }
}

// The kinds overlap. Where they explain about as much, the more exact one tells more.
double exactness_of(Piece::Kind kind) {
  using enum Piece::Kind;
  return kind == function || kind == wait ? 1.25 : kind == state ? 0.75 : 1;
}

}  // namespace

void find_pieces(const Both<Cohort>& sides, const Both<Cohort>& probes, double direction,
                 Comparison& comparison) {
  using Kind = Piece::Kind;
  SumsByPiece all;
  for (const Side side : kSides) {
    add_members(sides[side], side, weight_of(sides[side]), all);
    add_members(probes[side], side, weight_of(sides[side]), all);
  }
  const bool has_inner =
      std::ranges::any_of(all, [](const auto& one) { return one.first.kind == Kind::span; });
  // Short spans are seldom sampled, and a run may not have been watched at all. Any piece may have
  // had the time that was seen less of on the faster side.
  const auto unseen_by = [&](Kind first, Kind last) {
    Both<double> seen{};
    for (const auto& [key, sums] : all) {
      if (key.kind < first || key.kind > last) continue;
      for (const Side side : kSides) seen[side] += sums.piece.ns[side];
    }
    const Side fast = direction > 0 ? kBefore : kAfter;
    const double coverage = std::min(seen[1 - fast] / (mean_of(sides[1 - fast]) + 1), 1.0);
    return std::max(coverage * mean_of(sides[fast]) - seen[fast], 0.0);
  };
  const double unsampled = unseen_by(Kind::function, Kind::wait);
  const double stateless = unseen_by(Kind::state, Kind::state);
  std::vector<PieceSums*> ranked;
  const double whole = std::abs(comparison.difference_ns());
  for (auto& [key, sums] : all) {
    if (key.kind == Kind::own_time && !has_inner) continue;
    const double difference = (sums.piece.ns[kAfter] - sums.piece.ns[kBefore]) * direction;
    const double unseen = key.kind <= Kind::wait    ? unsampled
                          : key.kind >= Kind::state ? stateless
                                                    : 0;
    if (difference - unseen <= whole / 20) continue;
    // What a few freaks have added counts for less.
    const double error = std::sqrt(sums.squares[kBefore] + sums.squares[kAfter]);
    sums.rank = exactness_of(key.kind) * std::max(difference - error, difference / 4);
    for (const auto& [inlined, ns] : sums.inside) {
      if (ns * direction > difference / 2) sums.piece.inlined = inlined;
    }
    ranked.push_back(&sums);
  }
  std::ranges::stable_sort(ranked, std::greater(), &PieceSums::rank);
  std::map<Kind, std::size_t> counts;
  for (PieceSums* sums : ranked) {
    const Kind kind = sums->piece.kind;
    if (++counts[kind] > kMostOfAKind) continue;
    (kind == Kind::cause ? comparison.causes : comparison.parts).push_back(std::move(sums->piece));
  }
}

}  // namespace weft::compare
