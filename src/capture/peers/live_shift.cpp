#include "capture/peers/live_shift.h"

#include <algorithm>

namespace weft {
namespace {

// Events older than these many estimates have been printed long ago.
constexpr std::size_t kMostEpochs = 8;

std::uint64_t error_at(const ClockSync& sync, std::uint32_t cpu, PeerTicks time) {
  const ErrorBound* bound = sync.error_for(cpu);
  return bound != nullptr ? bound->at(time).value_or(0) : 0;
}

}  // namespace

std::optional<Ticks> LiveShift::update(std::shared_ptr<const ClockSync> sync) {
  Epoch epoch{.from = PeerTicks{static_cast<std::uint64_t>(latest_) + 1}};
  std::optional<Ticks> applies_from;
  if (is_known()) applies_from = earliest(epoch.from);
  for (std::uint32_t list = 0; list < sync->table.cpus.size(); ++list) {
    CpuShift& shift = epoch.lists.emplace_back(sync->table.for_cpu(list));
    Ticks& floor = epoch.floors.emplace_back();
    if (!applies_from) continue;
    const Ticks before = convert(static_cast<std::int32_t>(list), epoch.from);
    const std::int64_t back_ns = scale_.since(shift.to_recorder(epoch.from), before);
    // More than both bounds allow means that a clock has stepped, and the old times were wrong.
    const std::uint64_t explained =
        error_at(*epochs_.back().sync, list, epoch.from) + error_at(*sync, list, epoch.from);
    if (back_ns > 0 && static_cast<std::uint64_t>(back_ns) <= explained) floor = before;
  }
  epoch.sync = std::move(sync);
  epochs_.push_back(std::move(epoch));
  if (epochs_.size() > kMostEpochs) epochs_.pop_front();
  return applies_from;
}

Ticks LiveShift::convert(std::int32_t cpu, PeerTicks time) {
  latest_ = std::max(latest_, time);
  auto epoch = std::prev(epochs_.end());
  while (time < epoch->from && epoch != epochs_.begin()) --epoch;
  const std::size_t list = static_cast<std::size_t>(cpu) < epoch->lists.size() ? cpu : 0;
  const Ticks shifted = epoch->lists.at(list).to_recorder(time);
  return time < epoch->from ? shifted : std::max(shifted, epoch->floors[list]);
}

Ticks LiveShift::earliest(PeerTicks time) {
  Ticks least = convert(0, time);
  for (std::size_t list = 1; list < epochs_.back().lists.size(); ++list)
    least = std::min(least, convert(static_cast<std::int32_t>(list), time));
  return least;
}

}  // namespace weft
