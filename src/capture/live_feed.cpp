#include "capture/live_feed.h"

#include <algorithm>

#include "capture/session/recording_clock.h"

namespace weft {

std::uint64_t LiveClock::ticks() const {
  return static_cast<std::uint64_t>(now_on(clock));
}

TimeOptions LiveClock::time_options() const {
  return {.rescale = {{static_cast<std::uint64_t>(origin), clock.scale.mult, clock.scale.shift}}};
}

void LiveSource::give_loss(Batch& batch, std::int64_t from, std::int64_t until, LossReason reason,
                           std::optional<std::uint64_t> count) const {
  from = std::max<std::int64_t>(from, 0);
  auto loss = std::make_shared<const Loss>(Loss{{&stream}, count, reason, std::max(from, until)});
  batch.events.assign(1, make_loss_event(from, *loss));
  batch.storage = std::move(loss);
}

}  // namespace weft
