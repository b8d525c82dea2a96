#include "capture/programs/live_programs.h"

#include <algorithm>

#include "capture/programs/live_packets.h"
#include "capture/programs/remarks.h"
#include "capture/programs/tsdl.h"
#include "capture/session/subjects.h"
#include "timeline/timeline.h"

namespace weft {
namespace {

constexpr std::int64_t kGrace = 3 * kMillisecond;
constexpr std::int64_t kPromptGrace = kMillisecond;
// Between two watermarks, this much makes a flood.
constexpr std::uint32_t kFloodBytes = 1024;
// After an event, a prompt reader goes on looking for this long. So a writer pays for a wake-up at
// most this often.
constexpr std::int64_t kAlertAfterEvent = 8 * kMillisecond;
// Then it sleeps, and looks only after the command and the threads' names.
constexpr std::int64_t kSleepIfWoken = 40 * kMillisecond;
constexpr std::int64_t kLookInterval = 100 * kMillisecond;
constexpr std::uint64_t kMostQueuedBytes = 8 << 20;

}  // namespace

class LivePrograms::Ring final : public LivePackets {
 public:
  Ring(LivePrograms& feed, RingId id)
      : LivePackets(*feed.trace_, id, feed.clock_, feed.queued_bytes_), feed_(feed), id_(id) {}

  // Returns false once it has all that was written before `ticks`.
  bool read_ahead(std::uint64_t ticks) { return !reaches(ticks) && refill(); }

  // The time from which a writer may still commit, if one may have been stopped inside a step.
  std::optional<std::int64_t> held_from(std::int64_t now) {
    if (id_.ring == kNoRing.ring) return std::nullopt;
    const ring::Ring& ring = *feed_.segment_.view(id_.ring).ring;
    const std::uint64_t last_time = ring.last_time.load();
    const bool busy = id_.cpu == kNoCpu && (ring.owner.load() & ring::kBusy) != 0;
    if (!busy || std::exchange(last_time_, last_time) != last_time) heard_at_ = now;
    if (busy && now - heard_at_ < kLongestSilence) return feed_.clock_.at(last_time);

    const std::uint32_t position = ring::Cursor{ring.commit.load()}.position();
    if (position - std::exchange(position_, position) >= kFloodBytes) flood_ends_ = now + kGrace;
    if (now >= flood_ends_ || last_time == 0 || feed_.grace_ == kGrace) return std::nullopt;
    return feed_.clock_.at(last_time) + 1;
  }

 private:
  bool refill() override {
    if (id_.ring != kNoRing.ring) return feed_.drain_.step(id_.ring);
    feed_.drain_.write_no_ring_losses();
    return false;
  }

  LivePrograms& feed_;
  const RingId id_;
  std::uint64_t last_time_ = UINT64_MAX;
  std::int64_t heard_at_ = 0;
  std::uint32_t position_ = 0;
  std::int64_t flood_ends_ = 0;
};

LivePrograms::LivePrograms(const Stage& stage, ToReader& reader)
    : stage_(stage),
      reader_(reader),
      segment_(*stage.subjects.segment()),
      clock_(reader.clock),
      catalog_(segment_),
      threads_(segment_, 2 * kThreadHistory),
      drain_(segment_, catalog_, *this, static_cast<std::uint64_t>(clock_.clock.anchor),
             [this] { return clock_.ticks(); }),
      grace_(kGrace) {
  auto created = std::make_unique<ctf::MemoryTrace>(
      tsdl_preamble({}, stage.subjects.manifest(), stage.options.attaches()));
  trace_ = created.get();
  reader.timeline.parts.emplace_back().trace = std::move(created);
  reader.feeds.push_back(this);
  reader.gains_types = true;
  source_of(kNoRing);
}

LivePrograms::~LivePrograms() = default;

LivePrograms::Ring& LivePrograms::source_of(RingId id) {
  std::unique_ptr<Ring>& ring = rings_[id.ring];
  if (!ring) {
    ring = std::make_unique<Ring>(*this, id);
    new_sources_.push_back(ring.get());
  }
  return *ring;
}

void LivePrograms::describe(const Catalog& catalog) {
  if (described_ == catalog.order().size()) return;
  std::string text;
  for (const std::uint32_t id : std::span(catalog.order()).subspan(described_))
    text += tsdl_event(id, catalog.descriptions().at(id));
  described_ = catalog.order().size();
  trace_->add_events(text);
}

void LivePrograms::append(RingId ring, const PacketContent& packet) {
  source_of(ring).add({packet, ring.cpu});
  totals_ += packet.totals();
  byte_count_ += packet.size;
  has_news_ = true;
}

std::vector<LiveSource*> LivePrograms::take_sources() {
  for (const std::uint32_t ring : segment_.rings_in_use()) source_of({ring, segment_.cpu_of(ring)});
  return std::exchange(new_sources_, {});
}

std::vector<ThreadRecord> LivePrograms::take_threads() {
  const std::int64_t now = clock_.now();
  const bool look = now >= next_look_;
  if (look) next_look_ = now + kLookInterval;
  return threads_.update(look);
}

std::int64_t LivePrograms::watermark() {
  const std::uint64_t ticks = clock_.ticks();
  const std::int64_t now = clock_.at(ticks);
  if (now < published_at_ + grace_) return watermark_;
  std::int64_t reached = std::exchange(floor_, now);
  for (const std::uint32_t ring : segment_.rings_in_use()) {
    Ring& source = source_of({ring, segment_.cpu_of(ring)});
    reached = std::min(reached, source.held_from(now).value_or(reached));
  }
  drain_.publish_floor(ticks);
  // Weft itself may have been preempted since it read the clock.
  published_at_ = clock_.now();
  return watermark_ = std::max(watermark_, reached);
}

std::int64_t LivePrograms::hurry() {
  return published_at_ + grace_;
}

std::int64_t LivePrograms::await_events() {
  grace_ = kPromptGrace;
  const std::int64_t now = clock_.now();
  if (std::exchange(has_news_, false)) {
    alert_until_ = now + kAlertAfterEvent;
    if (std::exchange(is_asleep_, false)) was_woken_ = !is_alarm_set();
  }
  // An event can slip past the alarm as it is set, so that takes one more look.
  if (now < alert_until_ || set_alarm()) return hurry();
  is_asleep_ = true;
  // Programs of the first release do not ring.
  return was_woken_ ? now + kSleepIfWoken : INT64_MAX;
}

bool LivePrograms::is_alarm_set() const {
  return std::ranges::all_of(segment_.parts(), [](const SegmentFile* part) {
    return part->header().awaits_event.load() != 0;
  });
}

// Sends each ring's next writer down the slow path, which rings the doorbell. Returns false if all
// that was in place.
bool LivePrograms::set_alarm() const {
  bool is_new = false;
  for (const SegmentFile* part : segment_.parts())
    is_new |= part->header().awaits_event.exchange(1) == 0;
  for (const std::uint32_t ring : segment_.rings_in_use())
    is_new |= segment_.view(ring).ring->last_time.exchange(0) != 0;
  return is_new;
}

void LivePrograms::service(bool flush) {
  if (flush) return;
  const std::uint64_t ticks = clock_.ticks();
  for (bool more = true; more;) {
    more = false;
    for (const auto& [number, ring] : rings_) {
      if (queued_bytes_ >= kMostQueuedBytes) return;
      more |= ring->read_ahead(ticks);
    }
  }
}

void LivePrograms::finish(Outcome& outcome) {
  if (!reader_.has_gone)
    account_for_programs(stage_, totals_, catalog_, nullptr, byte_count_, outcome);
}

}  // namespace weft
