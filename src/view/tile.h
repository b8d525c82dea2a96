#pragma once

#include <memory>
#include <span>
#include <vector>

#include "view/harvest.h"

namespace weft::view {

// The items within some consecutive segments, merged to a few hundred a lane.
class Tile {
 public:
  void unpack(LaneId lane, LaneKind kind, std::vector<Item>& items) const;
  // Whether none of these lanes has a merged item that is wider than `width`.
  bool is_sharp(std::span<const LaneId> lanes, Time width) const;
  std::size_t bytes() const { return packed_.size() + entries_.size() * sizeof(Entry); }

 private:
  friend class Tiler;
  struct Entry {
    LaneId lane;
    std::uint32_t end;  // in packed_
    Time widest;        // -1 if nothing is merged
  };
  const Entry* find(LaneId lane) const;
  Bytes bytes_of(const Entry& entry) const;

  std::vector<Entry> entries_;  // by ascending lane
  std::vector<std::uint8_t> packed_;
  Time begin_ = 0;
};

// Makes a tile of each segment, and of every four tiles one on the next level.
class Tiler {
 public:
  static constexpr std::size_t kFanOut = 4;

  // The tiles that end with this segment, by level. Segments must come in order.
  std::vector<std::shared_ptr<const Tile>> add(const Harvest& harvest, Time begin, Time end);

 private:
  using Row = std::vector<std::shared_ptr<const Tile>>;

  std::uint8_t* room_for(std::size_t bytes);
  void add_lane(LaneId lane, LaneKind kind, std::span<const Item> items);
  void add_segment(const Harvest& harvest, Time duration);
  void join(const Row& tiles, std::span<const LaneKind> kinds, Time end);
  std::shared_ptr<const Tile> take_tile(Time begin);

  std::vector<Row> unjoined_;  // by level
  // The tile that is being made.
  std::vector<Coalescer> by_lane_;
  std::vector<Tile::Entry> entries_;
  std::vector<std::uint8_t> packed_;
  std::size_t packed_size_ = 0;
};

}  // namespace weft::view
