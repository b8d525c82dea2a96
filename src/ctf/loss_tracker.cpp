#include "ctf/loss_tracker.h"

namespace weft::ctf {
namespace {

// A counter wraps at its own width. One that went back was restarted, and says nothing.
std::uint64_t rise(std::uint64_t from, std::uint64_t to, std::uint64_t mask) {
  const std::uint64_t difference = (to - from) & mask;
  return to < from && mask >= UINT32_MAX && difference > mask / 2 ? 0 : difference;
}

LossReason stated_reason(const PacketHead& head, LossReason fallback) {
  const std::optional<std::uint64_t> reason = head.roles.get(Role::loss_reason);
  if (!reason) return fallback;
  return *reason < kLossReasons ? static_cast<LossReason>(*reason) : LossReason::unknown;
}

}  // namespace

std::vector<LossTracker::Found> LossTracker::enter(const PacketHead& head) {
  std::vector<Found> losses;
  const auto add = [&](std::optional<Found> loss) {
    if (!loss) return;
    loss->has_times = head.begin_time() && head.roles.get(Role::end_time);
    loss->until = std::max(loss->from, head.roles.get(Role::loss_until).value_or(loss->until));
    losses.push_back(*loss);
  };
  if (started_) {
    add(missing_packets(head));
    add(discarded_events(head));
  } else {
    add(lost_before_start(head));
  }
  start_after(head);
  return losses;
}

void LossTracker::start_after(const PacketHead& head) {
  started_ = true;
  after_damage_ = false;
  end_time_ = head.end_time();
  sequence_ = head.roles.get(Role::sequence);
  discarded_ = head.roles.get(Role::discarded).value_or(0);
}

std::optional<LossTracker::Found> LossTracker::missing_packets(const PacketHead& head) const {
  const std::optional<std::uint64_t> sequence = head.roles.get(Role::sequence);
  if (!sequence || !sequence_ || after_damage_) return std::nullopt;
  const std::uint64_t step = rise(*sequence_, *sequence, head.roles.mask(Role::sequence));
  if (step <= 1) return std::nullopt;
  Found loss{.from = std::min(end_time_.value_or(head.clock), head.clock),
             .until = head.clock,
             .packets = step - 1};
  // Only an export states why; a recorder's reason is about its counter.
  loss.reason = head.roles.get(Role::loss_until) ? stated_reason(head, LossReason::unknown)
                                                 : LossReason::overwritten;
  return loss;
}

std::optional<LossTracker::Found> LossTracker::discarded_events(const PacketHead& head) const {
  const std::optional<std::uint64_t> discarded = head.roles.get(Role::discarded);
  if (!discarded) return std::nullopt;
  const std::uint64_t count = rise(discarded_, *discarded, head.roles.mask(Role::discarded));
  if (count == 0) return std::nullopt;
  // Other tracers only say that it happened since the previous packet's end.
  const bool exact = head.roles.get(Role::loss_reason).has_value();
  return Found{.from = exact ? head.clock
                             : std::min(end_time_.value_or(head.clock),
                                        head.begin_time().value_or(UINT64_MAX)),
               .until = head.end_time().value_or(head.clock),
               .count = count,
               .reason = stated_reason(head, LossReason::full)};
}

std::optional<LossTracker::Found> LossTracker::lost_before_start(const PacketHead& head) const {
  std::optional<Found> loss = discarded_events(head);
  // Unless this is the tracer's first packet, the count may be from before this trace began.
  if (loss && head.roles.get(Role::sequence) != 0) loss->count.reset();
  return loss;
}

}  // namespace weft::ctf
