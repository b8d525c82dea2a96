#include "view/harvest.h"

#include <bit>
#include <numeric>

namespace weft::view {
namespace {

// In place, since a copy would have to wait for each of these small stores.
[[gnu::always_inline]] inline void fill(Item& item, LaneKind kind, const Harvest::Entry& entry) {
  const NameId name = entry.name_and_flags >> Harvest::kFlagBits;
  item.begin = entry.begin;
  item.end = entry.end;
  item.count = 1;
  item.name = name;
  item.unfinished =
      (entry.name_and_flags & Harvest::kIsUnfinished) != 0 && kind != LaneKind::counter;
  item.most = kind == LaneKind::counter ? std::bit_cast<double>(entry.detail) : 0;
  if (kind == LaneKind::counter) {
    item.amount = item.most;
  } else if (kind == LaneKind::losses) {
    item.amount = static_cast<double>(entry.detail);
  } else {
    const bool is_busy = kind != LaneKind::state || name == kRunning;
    item.amount = static_cast<double>(is_busy ? entry.end - entry.begin : 0);
  }
}

}  // namespace

Item item_of(LaneKind kind, const Bridge& bridge, Time known_until) {
  const Open& open = bridge.open;
  Item item;
  fill(item, kind,
       {open.begin, bridge.end == Bridge::kNotYet ? known_until : bridge.end, open.detail, kNowhere,
        open.name << Harvest::kFlagBits | (bridge.unfinished ? Harvest::kIsUnfinished : 0)});
  return item;
}

void Harvest::for_each_lane(const TakeItems& take) const {
  constexpr std::size_t kLookAhead = 16;
  const std::span<const Entry> entries = this->entries();
  // A counting sort, after which a lane's places end at `edges[lane]`.
  std::vector<std::uint32_t> edges(kinds.size() + 1);
  for (const Entry& entry : entries) ++edges[entry.lane + 1];
  std::vector<Item> items(std::ranges::max(edges));
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  std::vector<std::uint32_t> places(entries.size() + kLookAhead);
  for (std::uint32_t place = 0; const Entry& entry : entries) places[edges[entry.lane]++] = place++;

  for (LaneId lane = 1; lane < kinds.size(); ++lane) {
    const LaneKind kind = kinds[lane];
    Item* item = items.data();
    for (std::size_t at = edges[lane - 1]; at != edges[lane]; ++at, ++item) {
      __builtin_prefetch(&entries[places[at + kLookAhead]]);
      const Entry& entry = entries[places[at]];
      if ((entry.name_and_flags & kIsPile) != 0) [[unlikely]] {
        *item = piles[entry.detail];
      } else {
        fill(*item, kind, entry);
      }
    }
    if (item != items.data()) take(lane, {items.data(), item});
  }
}

void Harvest::clear() {
  count = 0;
  piles.clear();
  bridges.clear();
}

}  // namespace weft::view
