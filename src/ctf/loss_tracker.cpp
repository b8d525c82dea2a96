#include "ctf/loss_tracker.h"

namespace weft::ctf {
namespace {

// A counter wraps at its own width, but a wide one that seems to leap has gone back.
std::uint64_t rise(std::uint64_t from, std::uint64_t to, std::uint64_t mask) {
  const std::uint64_t difference = (to - from) & mask;
  return (to < (from & mask)) && mask >= UINT32_MAX && difference > mask / 2 ? 0 : difference;
}

}  // namespace

std::vector<LossTracker::Found> LossTracker::enter(const PacketHead& head) {
  std::optional<Found> missing = missing_packets(head);
  std::optional<Found> discarded = discarded_events(head);
  if (head.note) {
    // The recorder gives a reason without a count when it has none.
    if (from_recorder_ && !discarded && head.note->reason != LossReason::unknown) {
      missing = Found{.from = head.clock,
                      .until = head.end_time().value_or(head.clock),
                      .packets = missing ? missing->packets : 0};
    }
    if (discarded) discarded->from = head.clock;
    if (std::optional<Found>& noted = discarded ? discarded : missing) {
      noted->reason = head.note->reason;
      noted->suspect = head.note->suspect;
      if (head.note->until != 0) noted->until = head.note->until;
    }
  }
  std::vector<Found> losses;
  for (const std::optional<Found>& loss : {missing, discarded}) {
    if (!loss) continue;
    losses.push_back(*loss);
    losses.back().has_times = head.begin_time() && head.roles.get(Role::end_time);
  }
  start_after(head);
  return losses;
}

void LossTracker::start_after(const PacketHead& head) {
  started_ = true;
  after_damage_ = false;
  end_time_ = head.end_time();
  sequence_ = head.roles.get(Role::sequence);
  // LTTng leaves the counter at 0 in some packets, and the next goes on from where it was.
  if (const std::optional<std::uint64_t> discarded = head.roles.get(Role::discarded)) {
    discarded_ += rise(discarded_, *discarded, head.roles.mask(Role::discarded));
  }
}

std::optional<LossTracker::Found> LossTracker::missing_packets(const PacketHead& head) const {
  const std::optional<std::uint64_t> sequence = head.roles.get(Role::sequence);
  if (!sequence || !sequence_ || after_damage_) return std::nullopt;
  const std::uint64_t step = rise(*sequence_, *sequence, head.roles.mask(Role::sequence));
  if (step <= 1) return std::nullopt;
  return Found{.from = std::min(end_time_.value_or(head.clock), head.clock),
               .until = head.clock,
               .reason = LossReason::overwritten,
               .packets = step - 1};
}

std::optional<LossTracker::Found> LossTracker::discarded_events(const PacketHead& head) const {
  const std::optional<std::uint64_t> discarded = head.roles.get(Role::discarded);
  if (!discarded) return std::nullopt;
  const std::uint64_t count = rise(discarded_, *discarded, head.roles.mask(Role::discarded));
  if (count == 0) return std::nullopt;
  // Unless a stream starts with the tracer's first packet, its count may be from before the trace.
  const bool known = started_ || head.roles.get(Role::sequence) == 0;
  return Found{
      .from = std::min(end_time_.value_or(head.clock), head.begin_time().value_or(UINT64_MAX)),
      .until = head.end_time().value_or(head.clock),
      .count = known ? std::optional(count) : std::nullopt,
      .reason = LossReason::full};
}

}  // namespace weft::ctf
