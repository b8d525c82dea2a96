#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/model.h"
#include "view/tile.h"

namespace weft::view {

// A stretch of the trace that takes a few milliseconds to read. Segments leave no time between.
struct Segment {
  Time begin = 0;
  Time end = 0;  // exclusive
  std::uint64_t events = 0;
  Model::Checkpoint checkpoint;  // at its begin
};

// What is kept of one.
struct TiledSegment {
  Segment segment;
  std::vector<std::pair<LaneId, Bridge>> bridges;
  std::vector<std::shared_ptr<const Tile>> tiles;  // as Tiler::add() gives them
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

  explicit Summary(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  void add(TiledSegment next);

  const std::vector<Segment>& segments() const { return segments_; }
  Time end() const { return segments_.empty() ? 0 : segments_.back().end; }
  // segments().size() if `time` is past them.
  std::size_t segment_at(Time time) const;

  // In order, the coarsest tiles that are sharp at `width`, or else the finest that there are.
  std::vector<Piece> cover(Time from, Time to, std::span<const LaneId> lanes, Time width) const;

  // Those that meet the inclusive range.
  std::span<const Bridge> bridges(LaneId lane, Time from, Time to) const;
  std::size_t tile_bytes() const { return tile_bytes_; }

 private:
  struct Level {
    std::vector<std::shared_ptr<const Tile>> tiles;
    std::size_t dropped = 0;  // the first ones are null
  };

  void add_bridge(LaneId lane, const Bridge& bridge);
  void keep_to_budget();

  const std::size_t most_bytes_;
  std::vector<Segment> segments_;
  std::vector<Level> levels_;
  std::vector<std::vector<Bridge>> bridges_;  // by lane
  std::size_t tile_bytes_ = 0;
};

}  // namespace weft::view
