#include "clock/shift_curve.h"

#include <algorithm>
#include <cmath>

namespace weft {

std::int64_t saturated(RealTicks value) {
  return std::llround(std::clamp<RealTicks>(value, -INT64_MAX, INT64_MAX));
}

RealRange TimeBand::at(RealTicks peer_time) const {
  const RealTicks share = peer.width() > 0 ? (peer_time - peer.low) / peer.width() : 0;
  return {first.low + share * (last.low - first.low),
          first.high + share * (last.high - first.high)};
}

RealTicks ShiftCurve::on_line(const Corner& a, const Corner& b, RealTicks peer) {
  return a.recorder + (peer - a.peer) / (b.peer - a.peer) * (b.recorder - a.recorder);
}

void ShiftCurve::extend(RealTicks peer, RealTicks recorder) {
  Corner corner{std::round(peer), std::round(recorder)};
  if (!corners_.empty()) {
    if (corner.peer <= corners_.back().peer) return;
    corner.recorder = std::max(corner.recorder, corners_.back().recorder);
  }
  if (corners_.size() >= max_corners_) thin_out();
  corners_.push_back(corner);
  for (const TimeBand& band : open_bands_) cover_piece(corners_.size() - 2, band, false);
  std::erase_if(open_bands_, [&](const TimeBand& band) { return band.peer.high <= corner.peer; });
}

void ShiftCurve::cover(const TimeBand& band) {
  for (std::size_t piece = corners_.size() - 1; piece-- > 0;) {
    cover_piece(piece, band, false);
    if (corners_[piece].peer <= band.peer.low) break;
  }
  if (band.peer.high >= corners_.back().peer) open_bands_.push_back(band);
}

void ShiftCurve::close(RealTicks length, RealTicks slope) {
  extend(corners_.back().peer + length, corners_.back().recorder + length * slope);
  for (const TimeBand& band : open_bands_) cover_piece(corners_.size() - 2, band, true);
  open_bands_.clear();
}

// Both are straight, so they are furthest apart at an end of their overlap.
void ShiftCurve::cover_piece(std::size_t piece, const TimeBand& band, bool is_endless) {
  Corner& a = corners_[piece];
  const Corner& b = corners_[piece + 1];
  const RealTicks from = piece == 0 ? band.peer.low : std::max(band.peer.low, a.peer);
  const RealTicks to = is_endless ? band.peer.high : std::min(band.peer.high, b.peer);
  if (from > to || (from == to && band.peer.width() > 0)) return;
  for (const RealTicks peer : {from, to}) {
    const RealTicks estimate = on_line(a, b, peer);
    const RealRange truth = band.at(peer);
    a.error = std::max({a.error, estimate - truth.low, truth.high - estimate});
  }
}

RealTicks ShiftCurve::error_without(std::size_t corner) const {
  const Corner& before = corners_[corner - 1];
  const Corner& removed = corners_[corner];
  const RealTicks moved = removed.recorder - on_line(before, corners_[corner + 1], removed.peer);
  return std::max(before.error, removed.error) + std::abs(moved);
}

// Removes the corners whose loss adds least to the error over time, but never two neighbours.
void ShiftCurve::thin_out() {
  std::vector<std::pair<RealTicks, std::size_t>> costs;
  for (std::size_t i = 2; i + 1 < corners_.size(); ++i) {
    const RealTicks error = error_without(i);
    const auto added = [&](std::size_t piece) {
      return (error - corners_[piece].error) * (corners_[piece + 1].peer - corners_[piece].peer);
    };
    costs.emplace_back(added(i - 1) + added(i), i);
  }
  std::ranges::sort(costs);
  costs.resize(costs.size() / 4 + 1);
  std::vector<bool> is_removed(corners_.size());
  for (const auto& [cost, i] : costs) {
    if (is_removed[i - 1] || is_removed[i + 1]) continue;
    corners_[i - 1].error = error_without(i);
    is_removed[i] = true;
  }
  std::size_t kept = 0;
  for (std::size_t i = 0; i < corners_.size(); ++i) {
    if (!is_removed[i]) corners_[kept++] = corners_[i];
  }
  corners_.resize(kept);
}

std::vector<ShiftSample> ShiftCurve::samples() const {
  std::vector<ShiftSample> samples;
  samples.reserve(corners_.size());
  for (const Corner& corner : corners_) {
    samples.push_back(
        {PeerTicks(saturated(corner.peer)), saturated(corner.recorder - corner.peer)});
  }
  return samples;
}

std::vector<ErrorPoint> ShiftCurve::errors(RealTicks ns_per_tick, RealTicks slack) const {
  std::vector<ErrorPoint> points;
  for (std::size_t i = 1; i + 1 < corners_.size(); ++i) {
    const RealTicks error = std::max(corners_[i].error, i == 1 ? corners_[0].error : 0);
    // One more, since a printed time is rounded down.
    const std::uint64_t ns = saturated(std::ceil((error + slack) * ns_per_tick) + 1);
    points.push_back({PeerTicks(saturated(corners_[i].peer)), ns});
  }
  return points;
}

}  // namespace weft
