#include "probe/kept.h"

namespace weft::probe {
namespace {

using ring::Step;

// Ends `interrupted` if someone else has the ring.
Step append_if_free(const SessionUse& session, const ring::View& view, const ring::Record& record,
                    const Thread& thread) {
  std::uint32_t nobody = 0;
  if (!view.ring->owner.compare_exchange_strong(nobody, thread.word | ring::kBusy))
    return {Step::interrupted};
  Step step{Step::interrupted};
  // A process that leaves these rings changes the epoch, and then waits for the busy ones. At most,
  // one step seals, one opens and one writes.
  for (int steps = 0; steps < 3 && session.is_current(); ++steps) {
    step = ring::try_append(
        view, ring::WhenFull::discard, record, [&] { return session->now(); }, ring::commit_alone);
    if (step.outcome != Step::sealed && step.outcome != Step::opened) break;
  }
  view.ring->owner.store(0, std::memory_order_release);
  return step;
}

}  // namespace

std::uint64_t try_to_keep(const SessionUse& session, const ring::Record& record,
                          const Thread& thread) {
  // A ring is usually free again at once, but its holder may have been preempted.
  constexpr int kRounds = 64;
  const ring::Layout& layout = session->layout;
  const ring::Tier tier = layout.kept_tier();
  const bool can_fit =
      record.id != ring::kUndescribedId && record.payload_size <= ring::kLargestPayload &&
      ring::can_hold(layout.view(session->base, tier.first_ring), record.payload_size);
  bool is_full = false;
  for (int round = 0; can_fit && !is_full && round < kRounds; ++round) {
    is_full = true;
    for (std::uint32_t i = 0; i < tier.rings; ++i) {
      if (!session.is_current() || !session->is_open()) return 0;
      const Step step =
          append_if_free(session, layout.view(session->base, tier.first_ring + i), record, thread);
      if (step.outcome == Step::written) return step.time;
      is_full &= step.outcome != Step::interrupted;
    }
  }
  session->header().unkept.fetch_or(is_full ? ring::Header::kRoomIsFull : ring::Header::kSome);
  return 0;
}

}  // namespace weft::probe
