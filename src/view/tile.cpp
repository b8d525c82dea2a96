#include "view/tile.h"

#include <array>
#include <utility>

namespace weft::view {
namespace {

// Tiles with very many lanes are coarser, so that no tile is large.
std::size_t steps_for(std::size_t lanes) {
  constexpr std::size_t kStepsOfAllLanes = 1 << 20;
  return std::clamp<std::size_t>(kStepsOfAllLanes / (lanes + 1), 8, 256);
}

}  // namespace

const Tile::Entry* Tile::find(LaneId lane) const {
  const auto found = std::ranges::lower_bound(entries_, lane, {}, &Entry::lane);
  return found != entries_.end() && found->lane == lane ? &*found : nullptr;
}

Bytes Tile::bytes_of(const Entry& entry) const {
  const std::uint32_t begin = &entry == entries_.data() ? 0 : (&entry)[-1].end;
  return Bytes(packed_).subspan(begin, entry.end - begin);
}

void Tile::unpack(LaneId lane, LaneKind kind, std::vector<Item>& items) const {
  if (const Entry* entry = find(lane)) unpack_items(kind, bytes_of(*entry), items);
}

bool Tile::is_sharp(std::span<const LaneId> lanes, Time width) const {
  return std::ranges::all_of(lanes, [&](LaneId lane) {
    const Entry* entry = find(lane);
    return entry == nullptr || entry->widest <= width;
  });
}

std::uint8_t* Tiler::room_for(std::size_t bytes) {
  if (packed_size_ + bytes > packed_.size()) packed_.resize(2 * (packed_size_ + bytes));
  return packed_.data() + packed_size_;
}

[[gnu::noinline]] void Tiler::add_lane(LaneId lane, LaneKind kind, std::span<const Item> items) {
  Time widest = -1;
  for (const Item& item : items) widest = std::max(widest, item.count != 1 ? item.duration() : -1);
  const std::uint8_t* end = pack_items(kind, items, room_for(items.size() * kMostPackedBytes));
  packed_size_ = end - packed_.data();
  entries_.push_back({lane, static_cast<std::uint32_t>(packed_size_), widest});
}

std::shared_ptr<const Tile> Tiler::take_tile(Time begin) {
  auto tile = std::make_shared<Tile>();
  tile->entries_ = entries_;
  tile->packed_.assign(packed_.data(), packed_.data() + std::exchange(packed_size_, 0));
  tile->begin_ = begin;
  entries_.clear();
  return tile;
}

[[gnu::flatten]] void Tiler::join(const Row& tiles, std::span<const LaneKind> kinds, Time end) {
  constexpr std::size_t kUsualItemBytes = 6;
  std::vector<bool> has_items(kinds.size());
  for (const auto& tile : tiles) {
    for (const Tile::Entry& entry : tile->entries_) has_items[entry.lane] = true;
  }
  const std::size_t steps = steps_for(std::count(has_items.begin(), has_items.end(), true));
  const Time grain = (end - tiles[0]->begin_) / static_cast<Time>(steps) + 1;
  Coalescer merged({}, grain);
  std::array<std::size_t, kFanOut> next{};
  std::vector<Item> items;
  for (LaneId lane = 1; lane < kinds.size(); ++lane) {
    if (!has_items[lane]) continue;
    std::array<Bytes, kFanOut> parts{};
    std::size_t size = 0;
    Time widest = -1;
    for (std::size_t i = 0; i < kFanOut; ++i) {
      const std::vector<Tile::Entry>& entries = tiles[i]->entries_;
      if (next[i] == entries.size() || entries[next[i]].lane != lane) continue;
      widest = std::max(widest, entries[next[i]].widest);
      parts[i] = tiles[i]->bytes_of(entries[next[i]++]);
      size += parts[i].size();
    }
    // Merging so few would gain little, and with thousands of threads most lanes are like that.
    if (size <= steps * kUsualItemBytes) {
      std::uint8_t* at = room_for(size);
      for (const Bytes part : parts) at = std::ranges::copy(part, at).out;
      entries_.push_back({lane, static_cast<std::uint32_t>(packed_size_ += size), widest});
      continue;
    }
    items.clear();
    for (const Bytes part : parts) unpack_items(kinds[lane], part, items);
    merged.restart(kinds[lane], grain);
    for (const Item& item : items) merged.add(item);
    add_lane(lane, kinds[lane], merged.items);
  }
}

[[gnu::flatten]] void Tiler::add_segment(const Harvest& harvest, Time duration) {
  constexpr std::size_t kFewLanes = 1024;
  const std::size_t lanes = harvest.kinds.size();
  const std::size_t steps = steps_for(std::min(lanes, harvest.count));
  const Time grain = duration / static_cast<Time>(steps) + 1;
  if (lanes > kFewLanes) {
    Coalescer merged({}, grain);
    return harvest.for_each_lane([&](LaneId lane, std::span<const Item> items) {
      const LaneKind kind = harvest.kinds[lane];
      if (items.size() <= steps / 2) return add_lane(lane, kind, items);
      merged.restart(kind, grain);
      for (const Item& item : items) merged.add(item);
      add_lane(lane, kind, merged.items);
    });
  }
  // The ends of a few lanes all fit in the cache, so their items need no sorting.
  by_lane_.resize(lanes, {{}, grain});
  for (LaneId lane = 0; lane < lanes; ++lane) by_lane_[lane].restart(harvest.kinds[lane], grain);
  for (const Harvest::Entry& entry : harvest.entries()) {
    Coalescer& merged = by_lane_[entry.lane];
    harvest.with_item(entry, merged.kind(), [&](const Item& item) { merged.add(item); });
  }
  for (LaneId lane = 1; lane < lanes; ++lane) {
    if (!by_lane_[lane].items.empty()) add_lane(lane, harvest.kinds[lane], by_lane_[lane].items);
  }
}

std::vector<std::shared_ptr<const Tile>> Tiler::add(const Harvest& harvest, Time begin, Time end) {
  add_segment(harvest, end - begin);
  Row made = {take_tile(begin)};
  for (std::size_t level = 0; level < made.size(); ++level) {
    if (level == unjoined_.size()) unjoined_.emplace_back();
    Row& row = unjoined_[level];
    row.push_back(made[level]);
    if (row.size() < kFanOut) break;
    join(row, harvest.kinds, end);
    made.push_back(take_tile(row[0]->begin_));
    row.clear();
  }
  return made;
}

}  // namespace weft::view
