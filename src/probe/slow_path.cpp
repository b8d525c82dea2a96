#include "probe/slow_path.h"

#include <cstring>

#include "probe/describe.h"
#include "probe/event_class.h"
#include "probe/judge.h"
#include "probe/kept.h"
#include "probe/pool.h"
#include "probe/sampler.h"
#include "probe/thread.h"
#include "ring/writer.h"

namespace weft::probe {
namespace {

using ring::Step;
using ring::WhenFull;
constexpr std::size_t kMostFields = ring::Descriptions::kMostFields;

// In place of a time: the process has moved to other rings meanwhile, or left these.
constexpr std::uint64_t kOvertaken = UINT64_MAX;

constinit std::atomic<bool> has_spans{false};

bool is_span(char kind) {
  return kind == 'b' || kind == 'e' || kind == 'B' || kind == 'E';
}

// Sees one event into a ring, or into a count of losses.
class Delivery {
 public:
  Delivery(const SessionUse& session, Thread& thread, const ring::Record& record, char kind)
      : session_(*session),
        epoch_(session.epoch()),
        thread_(thread),
        record_(record),
        is_of_span_(is_span(kind)) {
    if (record.id == ring::kUndescribedId) replace_by_marker(ring::kUndescribedId);
    if (record.payload_size > ring::kLargestPayload) replace_by_marker(ring::kTooBigId);
  }

  // The event's time, or kOvertaken.
  std::uint64_t run() {
    // A recording that has ended takes no more events, and counts none.
    while (session_.is_open() || is_overtaken()) {
      if (is_overtaken()) return kOvertaken;
      const Lane* lane = choose_lane();
      if (lane == nullptr) {
        if (wait_for_any_ring()) continue;
        count_no_ring();
        break;
      }
      const Step step = take_step(*lane);
      if (lane->cpu < 0 && is_shared(session_, *lane)) give_back(*lane, thread_);
      if (step.outcome == Step::written) {
        thread_.losses_in_a_row = 0;
        return step.time;
      }
      if (!carry_on(*lane, step)) return step.time;
    }
    return session_.now();
  }

 private:
  bool is_overtaken() const { return current_epoch->load() != epoch_; }

  // A debugger's single steps abort every sequence.
  bool uses_rseq() const { return interruptions_ < 32 && rseq_cpu() >= 0; }

  void replace_by_marker(std::uint32_t id) {
    record_ = {id, is_of_span_ ? record_.thread : ring::kNoSpanThread, nullptr, 0, 0};
  }

  const Lane* cpu_lane() const {
    const auto cpu = static_cast<std::uint32_t>(rseq_cpu());
    if (!uses_rseq() || cpu >= ring::kMostCpus) return nullptr;
    const std::uint32_t index = session_.header().ring_of_cpu[cpu] - 1U;
    if (!session_.layout.tiers[ring::kCpuTier].has(index)) return nullptr;
    const Lane& lane = session_.lane(index, static_cast<std::int32_t>(cpu));
    return lane.cpu == static_cast<std::int32_t>(cpu) ? &lane : nullptr;
  }

  const Lane* pool_lane() {
    const Lane* lane = thread_.pool_lane;
    // The ring is also not ours while the code that a signal interrupted has it marked busy.
    if (lane == nullptr || lane->view.ring->owner.load() != thread_.word) {
      if (!pool_can_hold(session_, record_.payload_size)) replace_by_marker(ring::kTooBigId);
      lane = claim_ring(session_, thread_, record_.payload_size);
      if (lane != nullptr && !is_shared(session_, *lane)) thread_.pool_lane = lane;
    } else if (!ring::can_hold(lane->view, record_.payload_size) && move_up(*lane)) {
      lane = thread_.pool_lane;
    }
    return lane;
  }

  const Lane* choose_lane() {
    const Lane* lane = cpu_lane();
    if (lane == nullptr) lane = pool_lane();
    if (lane != nullptr && !ring::can_hold(lane->view, record_.payload_size))
      replace_by_marker(ring::kTooBigId);
    return lane;
  }

  bool move_up(const Lane& lane) {
    if (lane.cpu >= 0 || is_shared(session_, lane)) return false;
    const Lane* better = claim_better_ring(session_, thread_, lane, record_.payload_size);
    if (better == nullptr) return false;
    thread_.pool_lane = better;
    give_back(lane, thread_);
    return true;
  }

  Step take_step(const Lane& lane) {
    const auto clock = [this] { return session_.now(); };
    const WhenFull when_full = session_.layout.when_full;
    if (lane.cpu >= 0 || uses_rseq()) {
      // Until the recorder has the thread's name, each event comes this way to try again.
      if (thread_.announced) thread_.use(&lane);

      return ring::try_append(
          lane.view, when_full, record_, clock,
          [&](const ring::View& view, ring::Cursor seen, void* to, const ring::Content& content,
              ring::Cursor next) {
            weft_piece_ pieces[1 + kMostFields];
            pieces[0] = {0, content.head, static_cast<std::uint32_t>(content.head_size), 0, 0};
            for (std::size_t i = 0; i < content.piece_count; ++i) pieces[1 + i] = content.pieces[i];
            return commit_pieces(claim_on(lane, thread_.word, epoch_, content.time), *view.ring,
                                 seen, next, to, {pieces, pieces + 1 + content.piece_count});
          });
    }
    std::atomic<std::uint32_t>& owner = lane.view.ring->owner;
    std::uint32_t word = thread_.word;
    if (!owner.compare_exchange_strong(word, word | ring::kBusy)) return {Step::interrupted};
    // A process that leaves these rings changes the epoch, and then waits for the busy ones.
    const Step step =
        is_overtaken() ? Step{Step::interrupted}
                       : ring::try_append(lane.view, when_full, record_, clock, ring::commit_alone);
    owner.store(word, std::memory_order_release);
    return step;
  }

  // Returns false once the event has been counted as lost.
  bool carry_on(const Lane& lane, const Step& step) {
    ring::Ring& ring = *lane.view.ring;
    switch (step.outcome) {
      case Step::interrupted:
        ++interruptions_;
        return true;
      case Step::opened:
        after_opening(lane, step.sequence);
        return true;
      case Step::full:
        if (try_to_leave_full(lane) || wait_for_room(lane.view, step.sequence)) return true;
        ring.lost_at.store(step.time, std::memory_order_relaxed);
        ring.lost.fetch_add(1, std::memory_order_release);
        return false;
      case Step::broken:
        count_no_ring();
        return false;
      default:
        return true;
    }
  }

  void count_no_ring() const {
    session_.header().lost_no_ring_at.store(session_.now());
    session_.header().lost_no_ring.fetch_add(1);
  }

  // Looking for a better ring on every lost event would make losing slower than writing.
  bool try_to_leave_full(const Lane& lane) {
    constexpr std::uint32_t kLossesBetweenSearches = 64;
    if (thread_.losses_in_a_row % kLossesBetweenSearches == 0 && move_up(lane)) return true;
    ++thread_.losses_in_a_row;
    return false;
  }

  void after_opening(const Lane& lane, std::uint64_t sequence) {
    const ring::View& view = lane.view;
    if (sequence < view.subbuffers) {
      // A read fault maps 64 KiB at once, where writes would fault on every page.
      const volatile std::uint8_t* start = view.data + sequence * (view.mask + 1);
      for (std::size_t at = 0; at <= view.mask; at += 64 << 10) (void)start[at];
      (void)start[view.mask];
    }
    if (session_.layout.when_full == WhenFull::overwrite) {
      // Before the ring's history is overwritten, a larger one is worth more.
      if (sequence + 1 >= view.subbuffers) move_up(lane);
      if (sequence == 1) session_.header().ring_doorbell();
      return;
    }
    const std::uint64_t unread = sequence - view.ring->consumed.load(std::memory_order_relaxed);
    if (sequence == 1 || unread >= view.subbuffers / 4 || unread >= 8)
      session_.header().ring_doorbell();
  }

  bool wait_for_room(const ring::View& view, std::uint64_t sequence) const {
    if (!may_block(session_)) return false;
    // The recorder stores `consumed` and then reads `awaited`; this does the opposite.
    const std::uint32_t round = view.ring->awaited.fetch_or(1) | 1;
    if (sequence - view.ring->consumed.load() >= view.subbuffers) {
      session_.header().ring_doorbell();
      ring::futex_wait(view.ring->awaited, round, 50);
    }
    return true;
  }

  // A shared ring is usually free again at once. Waiting is bounded even when blocking, because the
  // only ring may be held by the code that this signal handler interrupted.
  bool wait_for_any_ring() {
    constexpr int kQuickTries = 8;
    if (++ring_waits_ <= kQuickTries) return true;
    if (!may_block(session_) || ring_waits_ > 5000) return false;
    ring::futex_wait(std::atomic<std::uint32_t>{0}, 0, 1);
    return true;
  }

  const Session& session_;
  const std::uint64_t epoch_;
  Thread& thread_;
  ring::Record record_;
  const bool is_of_span_;
  int interruptions_ = 0;
  int ring_waits_ = 0;
};

std::uint64_t deliver(const SessionUse& session, EventClass event_class, char kind, Pieces fields,
                      std::size_t size) {
  Thread& thread = meet_thread(session);
  if (is_span(kind)) has_spans.store(true, std::memory_order_relaxed);
  // A lone thread without spans can neither be slow nor hold up another.
  if (has_spans.load(std::memory_order_relaxed) || !is_single_threaded())
    sample_this_thread(session);
  const ring::Record record{static_cast<std::uint32_t>(event_class.id - session->first_id),
                            thread.word, fields.begin,
                            static_cast<std::size_t>(fields.end - fields.begin), size};
  std::uint64_t time = event_class.is_kept ? try_to_keep(session, record, thread) : 0;
  if (time == 0) time = Delivery(session, thread, record, kind).run();
  // Rings that the process has left may be unmapped.
  if (!session.is_current() || !session->is_open()) return time;
  session->header().wake_live_reader();
  if (ring::Extras* extras = ring::Extras::in(session->base, session->layout))
    extras->wake_watcher(is_span(kind));
  return time;
}

// Apart, so that other events do not need its stack.
[[gnu::noinline]] std::uint64_t deliver_tagged(const SessionUse& session, EventClass event_class,
                                               char kind, Pieces fields, std::size_t size,
                                               std::uint32_t empties) {
  const TaggedFields tagged(fields, size, empties);
  return deliver(session, event_class, kind, tagged.pieces(), tagged.size());
}

// For a site that must not remember its class, because its next event would take the fast path.
[[gnu::noinline]] EventClass describe_once(const Session& session, weft_site_& site, char kind,
                                           const char* more_text, Pieces fields,
                                           std::uint32_t empties) {
  weft_span_site_ stand_in{.end = {.text = __atomic_load_n(&site.text, __ATOMIC_RELAXED)}};
  const EventClass found = describe_class(session, stand_in.end, kind, more_text, fields, empties);
  if (kind == 'e')
    __atomic_store_n(&span_site_of(site).longest, stand_in.longest, __ATOMIC_RELAXED);
  return found;
}

std::uint64_t try_to_write(weft_site_& site, char kind, const char* more_text, Pieces fields,
                           std::size_t size, std::uint32_t empties) {
  const SessionUse session;
  if (!session) return 0;
  EventClass event_class = known_class(site, empties, session->first_id);
  if (!event_class.is_of(session->first_id)) {
    // The recording may have changed since the site was found on.
    const char* text = __atomic_load_n(&site.text, __ATOMIC_RELAXED);
    if (!is_selected(*session, text)) return 0;
    const bool needs_judging =
        session->layout.filter_bytes != 0 && kind != 'e' && !is_of_judge(site);
    const Ruling ruling = !needs_judging        ? Ruling::always_accepted
                          : size == kUnreadSize ? Ruling::accepted_this_time
                                                : judge_slowly(session, site, kind, fields);
    if (ruling == Ruling::rejected) return 0;
    const bool keeps = is_kept(*session, text);
    event_class = ruling == Ruling::always_accepted && !keeps
                      ? describe_class(*session, site, kind, more_text, fields, empties)
                      : describe_once(*session, site, kind, more_text, fields, empties);
    event_class.is_kept = keeps;
  }
  return event_class.is_tagged ? deliver_tagged(session, event_class, kind, fields, size, empties)
                               : deliver(session, event_class, kind, fields, size);
}

}  // namespace

std::uint64_t write_slowly(weft_site_& site, char kind, const char* more_text, Pieces fields,
                           std::size_t size, std::uint32_t empties) {
  const ErrnoKeeper keeper;
  // Only at a thread's first event, whose system calls a seccomp filter has to allow anyway.
  if (this_thread.epoch != current_epoch->load() && may_miss_user_changes()) follow_user();
  for (;;) {
    const std::uint64_t time = try_to_write(site, kind, more_text, fields, size, empties);
    if (time != kOvertaken) return time;
  }
}

void request_save(std::atomic<std::uint32_t> ring::Header::*requests, std::uint64_t span_ticks) {
  const ErrnoKeeper keeper;
  follow_recorders();
  if (const SessionUse session{}) session->header().request_save(requests, span_ticks);
}

}  // namespace weft::probe
