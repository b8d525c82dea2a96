#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/model.h"
#include "view/lanes.h"

namespace weft::view {

// A stretch of the trace that takes a few milliseconds to read. Segments leave no time between.
struct Segment {
  Time begin = 0;
  Time end = 0;  // exclusive
  std::uint64_t events = 0;
  Model::Checkpoint checkpoint;  // at its begin
};

// The items within some consecutive segments, merged to a few hundred a lane.
class Tile {
 public:
  // Lanes must come in ascending order.
  void add(LaneId lane, LaneKind kind, std::span<const Item> items);
  void shrink();

  void unpack(LaneId lane, LaneKind kind, std::vector<Item>& items) const;
  // Whether none of these lanes has a merged item that is wider than `width`.
  bool is_sharp(std::span<const LaneId> lanes, Time width) const;
  std::vector<LaneId> lanes() const;
  std::size_t bytes() const { return packed_.size() + entries_.size() * sizeof(Entry); }

 private:
  struct Entry {
    LaneId lane;
    std::uint32_t end;  // in packed_
    Time widest;        // -1 if nothing is merged
  };
  const Entry* find(LaneId lane) const;

  std::vector<Entry> entries_;
  std::vector<std::uint8_t> packed_;
};

// The trace at several resolutions, in bounded memory.
//
// Each segment has a tile, and every four tiles of a level have one on the next. Segments are cut
// by the number of events, so the tiles are finest where the trace is densest, and a screen has
// room for only a few that are too coarse: those are read from the trace. When the tiles outgrow
// their budget the finest go, and more must be read.
class Summary {
 public:
  // A tile, and the segments of it that a window meets.
  struct Piece {
    const Tile* tile;
    std::size_t first;
    std::size_t end;
    bool is_sharp;
  };

  Summary(const Layout& layout, std::size_t most_bytes)
      : layout_(layout), most_bytes_(most_bytes) {}

  // Takes what `lanes` made of the next segment.
  void add(Segment segment, Lanes& lanes);

  const std::vector<Segment>& segments() const { return segments_; }
  Time end() const { return segments_.empty() ? 0 : segments_.back().end; }
  // segments().size() if `time` is past them.
  std::size_t segment_at(Time time) const;

  // In order, the coarsest tiles that are sharp at `width`, or else the finest that there are.
  std::vector<Piece> cover(Time from, Time to, std::span<const LaneId> lanes, Time width) const;

  // Those that meet the inclusive range.
  std::span<const Bridge> bridges(LaneId lane, Time from, Time to) const;
  std::size_t bridge_count() const { return bridge_count_; }
  std::size_t tile_bytes() const { return tile_bytes_; }

 private:
  static constexpr std::size_t kFanOut = 4;
  struct Level {
    std::vector<Tile> tiles;
    std::size_t dropped = 0;  // the first ones are empty
  };

  void add_bridge(LaneId lane, const Bridge& bridge);
  void add_tile(std::size_t level, Tile tile);
  Tile join_last_tiles(std::size_t level) const;
  void keep_to_budget();

  const Layout& layout_;
  const std::size_t most_bytes_;
  std::vector<Segment> segments_;
  std::vector<Level> levels_;
  std::vector<std::vector<Bridge>> bridges_;  // by lane
  std::size_t bridge_count_ = 0;
  std::size_t tile_bytes_ = 0;
};

}  // namespace weft::view
