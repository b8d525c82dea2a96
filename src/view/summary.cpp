#include "view/summary.h"

namespace weft::view {
namespace {

std::size_t segments_in_tile(std::size_t level) {
  return std::size_t{1} << 2 * level;
}

}  // namespace

void Summary::add_bridge(LaneId lane, const Bridge& bridge) {
  if (lane >= bridges_.size()) bridges_.resize(lane + 1);
  std::vector<Bridge>& bridges = bridges_[lane];
  if (!bridges.empty() && bridges.back().end == Bridge::kNotYet) {
    bridges.back() = bridge;
  } else {
    bridges.push_back(bridge);
  }
}

void Summary::add(TiledSegment next) {
  for (const auto& [lane, bridge] : next.bridges) add_bridge(lane, bridge);
  segments_.push_back(std::move(next.segment));
  levels_.resize(std::max(levels_.size(), next.tiles.size()));
  for (std::size_t level = 0; level < next.tiles.size(); ++level) {
    tile_bytes_ += next.tiles[level]->bytes();
    levels_[level].tiles.push_back(std::move(next.tiles[level]));
  }
  keep_to_budget();
}

void Summary::keep_to_budget() {
  constexpr std::size_t kFanOut = Tiler::kFanOut;
  for (std::size_t index = 0; index + 1 < levels_.size(); ++index) {
    Level& level = levels_[index];
    const std::size_t covered = levels_[index + 1].tiles.size() * kFanOut;
    while (level.dropped < covered && (tile_bytes_ > most_bytes_ || level.dropped % kFanOut != 0)) {
      tile_bytes_ -= level.tiles[level.dropped]->bytes();
      level.tiles[level.dropped++].reset();
    }
  }
}

std::size_t Summary::segment_at(Time time) const {
  return std::partition_point(segments_.begin(), segments_.end(),
                              [&](const Segment& segment) { return segment.end <= time; }) -
         segments_.begin();
}

std::vector<Summary::Piece> Summary::cover(Time from, Time to, std::span<const LaneId> lanes,
                                           Time width) const {
  std::vector<Piece> pieces;
  const std::size_t end = std::min(segment_at(to) + 1, segments_.size());
  for (std::size_t first = segment_at(from); first < end; first = pieces.back().end) {
    Piece piece{};
    for (std::size_t index = levels_.size(); index-- != 0 && !piece.is_sharp;) {
      const Level& level = levels_[index];
      const std::size_t place = first / segments_in_tile(index);
      if (place < level.dropped) break;
      if (place >= level.tiles.size()) continue;
      const Tile& tile = *level.tiles[place];
      piece = {&tile, first, std::min(end, (place + 1) * segments_in_tile(index)),
               tile.is_sharp(lanes, width)};
    }
    pieces.push_back(piece);
  }
  return pieces;
}

std::span<const Bridge> Summary::bridges(LaneId lane, Time from, Time to) const {
  if (lane >= bridges_.size()) return {};
  const std::vector<Bridge>& all = bridges_[lane];
  auto first = std::partition_point(all.begin(), all.end(),
                                    [&](const Bridge& bridge) { return bridge.open.begin < from; });
  while (first != all.begin() && first[-1].end >= from) --first;
  return {first, std::partition_point(first, all.end(), [&](const Bridge& bridge) {
            return bridge.open.begin <= to;
          })};
}

}  // namespace weft::view
