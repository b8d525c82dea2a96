#include "view/summary.h"

namespace weft::view {
namespace {

// Tiles with very many lanes are coarser, so that no tile is large.
Time grain_for(Time duration, std::size_t lanes) {
  constexpr std::size_t kStepsOfAllLanes = 1 << 20;
  const std::size_t steps = std::clamp<std::size_t>(kStepsOfAllLanes / (lanes + 1), 8, 256);
  return duration / static_cast<Time>(steps) + 1;
}

std::size_t segments_in_tile(std::size_t level) {
  return std::size_t{1} << 2 * level;
}

}  // namespace

void Tile::add(LaneId lane, LaneKind kind, std::span<const Item> items) {
  Time widest = -1;
  for (const Item& item : items) {
    if (item.count != 1) widest = std::max(widest, item.duration());
  }
  pack_items(kind, items, packed_);
  entries_.push_back({lane, static_cast<std::uint32_t>(packed_.size()), widest});
}

void Tile::shrink() {
  entries_.shrink_to_fit();
  packed_.shrink_to_fit();
}

const Tile::Entry* Tile::find(LaneId lane) const {
  const auto found = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Entry& entry) { return entry.lane < lane; });
  return found != entries_.end() && found->lane == lane ? &*found : nullptr;
}

void Tile::unpack(LaneId lane, LaneKind kind, std::vector<Item>& items) const {
  const Entry* entry = find(lane);
  if (entry == nullptr) return;
  const std::uint32_t begin = entry == entries_.data() ? 0 : entry[-1].end;
  unpack_items(kind, Bytes(packed_).subspan(begin, entry->end - begin), items);
}

bool Tile::is_sharp(std::span<const LaneId> lanes, Time width) const {
  return std::all_of(lanes.begin(), lanes.end(), [&](LaneId lane) {
    const Entry* entry = find(lane);
    return entry == nullptr || entry->widest <= width;
  });
}

std::vector<LaneId> Tile::lanes() const {
  std::vector<LaneId> lanes;
  lanes.reserve(entries_.size());
  for (const Entry& entry : entries_) lanes.push_back(entry.lane);
  return lanes;
}

void Summary::add_bridge(LaneId lane, const Bridge& bridge) {
  bridges_.resize(layout_.lanes.size());
  std::vector<Bridge>& bridges = bridges_[lane];
  if (!bridges.empty() && bridges.back().end == Bridge::kNotYet) {
    bridges.back() = bridge;
  } else {
    bridges.push_back(bridge);
    ++bridge_count_;
  }
}

void Summary::add(Segment segment, Lanes& lanes) {
  const Time grain = grain_for(segment.end - segment.begin, lanes.lanes_with_items());
  Tile tile;
  lanes.end_segment(
      segment.end,
      [&](LaneId lane, std::span<const Item> items) {
        Coalescer merged(layout_.lanes[lane].kind, grain);
        for (const Item& item : items) merged.add(item);
        tile.add(lane, layout_.lanes[lane].kind, merged.items);
      },
      [&](LaneId lane, const Bridge& bridge) { add_bridge(lane, bridge); });
  segments_.push_back(std::move(segment));
  add_tile(0, std::move(tile));
}

void Summary::add_tile(std::size_t level, Tile tile) {
  if (level == levels_.size()) levels_.emplace_back();
  tile.shrink();
  tile_bytes_ += tile.bytes();
  levels_[level].tiles.push_back(std::move(tile));
  keep_to_budget();
  if (levels_[level].tiles.size() % kFanOut == 0) add_tile(level + 1, join_last_tiles(level));
}

Tile Summary::join_last_tiles(std::size_t level) const {
  const std::span<const Tile> tiles = std::span(levels_[level].tiles).last(kFanOut);
  std::vector<LaneId> lanes;
  for (const Tile& tile : tiles) {
    const std::vector<LaneId> more = tile.lanes();
    lanes.insert(lanes.end(), more.begin(), more.end());
  }
  std::sort(lanes.begin(), lanes.end());
  lanes.erase(std::unique(lanes.begin(), lanes.end()), lanes.end());

  const Time begin = segments_[segments_.size() - segments_in_tile(level + 1)].begin;
  const Time grain = grain_for(end() - begin, lanes.size());
  Tile joined;
  std::vector<Item> items;
  for (const LaneId lane : lanes) {
    const LaneKind kind = layout_.lanes[lane].kind;
    items.clear();
    for (const Tile& tile : tiles) tile.unpack(lane, kind, items);
    Coalescer merged(kind, grain);
    for (const Item& item : items) merged.add(item);
    joined.add(lane, kind, merged.items);
  }
  return joined;
}

void Summary::keep_to_budget() {
  for (std::size_t index = 0; index + 1 < levels_.size(); ++index) {
    Level& level = levels_[index];
    const std::size_t covered = levels_[index + 1].tiles.size() * kFanOut;
    while (level.dropped < covered && (tile_bytes_ > most_bytes_ || level.dropped % kFanOut != 0)) {
      tile_bytes_ -= level.tiles[level.dropped].bytes();
      level.tiles[level.dropped++] = Tile();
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
      const Tile& tile = level.tiles[place];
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
