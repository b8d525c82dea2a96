#include "view/harvest.h"

#include <numeric>

namespace weft::view {

Item item_of(LaneKind kind, const Bridge& bridge, Time known_until) {
  const Open& open = bridge.open;
  const Harvest::Entry entry{
      open.begin, bridge.end == Bridge::kNotYet ? known_until : bridge.end, open.detail, kNowhere,
      open.name << Harvest::kFlagBits | (bridge.unfinished ? Harvest::kIsUnfinished : 0)};
  return entry.item(kind);
}

[[gnu::flatten]] void Harvest::for_each_lane(const TakeItems& take) const {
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
      with_item(entries[places[at]], kind, [item](const Item& made) { item->copy(made); });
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
