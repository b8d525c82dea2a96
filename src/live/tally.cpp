#include "live/tally.h"

#include <fmt/core.h>

#include "base/units.h"
#include "output/table.h"

namespace weft {

void LiveTally::count(const Chunk& chunk) {
  std::size_t events = chunk.events.size();
  const EventType* const lost = &loss_type();
  for (const Event& event : chunk.events) {
    if (event.type != lost) [[likely]]
      continue;
    --events;
    count_loss(event);
  }
  counts_.totals.events += events;
  if (chunk.late) counts_.late += events;
}

void LiveTally::count_loss(const Event& event) {
  const Loss& loss = event.loss();
  if (!loss.count) {
    ++counts_.uncounted_gaps;
    return;
  }
  counts_.totals.lost_to(loss.reason) += *loss.count;
  if (const Machine& machine = timeline_.machine_of(event.stream()); machine.is_peer) {
    peer_losses_[machine.name] += *loss.count;
  } else if (event.stream().domain == Domain::kernel) {
    kernel_losses_ += *loss.count;
  }
}

std::vector<std::string> LiveTally::remarks() const {
  std::vector<std::string> all;
  if (kernel_losses_ != 0) {
    all.push_back(fmt::format(
        "{} kernel events lost: a buffer was full\nA larger -b would have held them; -f leaves "
        "some out in the kernel.",
        format_count(kernel_losses_)));
  }
  for (const auto& [name, count] : peer_losses_) {
    all.push_back(
        fmt::format("{} lost on {}\n--memory and -b, after its -A or --via, enlarge its buffers.",
                    counted(count, "event"), name));
  }
  if (counts_.uncounted_gaps != 0)
    all.push_back(counted(counts_.uncounted_gaps, "further gap") + " of unknown size");
  if (counts_.late != 0)
    all.push_back(counted(counts_.late, "event") + " came late, after later ones");
  return all;
}

}  // namespace weft
