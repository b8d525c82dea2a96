#include "capture/programs/drain.h"

#include <algorithm>

#include "capture/segment/absences.h"
#include "ring/event_header.h"

namespace weft {
namespace {

// CPUs' counters may differ by a hair.
constexpr std::uint64_t kClockSlack = 1'000'000;

}  // namespace

Drain::Drain(const SegmentFile& segment, Catalog& catalog, PacketSink& sink, std::uint64_t earliest,
             std::function<std::uint64_t()> now)
    : segment_(segment),
      catalog_(catalog),
      sink_(sink),
      overwrites_(segment.layout().when_full == ring::WhenFull::overwrite),
      earliest_(earliest - std::min(earliest, kClockSlack)),
      now_(std::move(now)),
      no_ring_since_(earliest),
      buffer_(ring::kLargestSubbuffer + kRunSlack) {
  if (const std::optional<PacketNote> last = sink.last_note(kNoRing)) {
    no_ring_count_ = last->ring_lost;
    no_ring_since_ = last->end_time;
    absences_ = static_cast<std::uint32_t>(last->ring_events);
  }
}

Drain::Lane& Drain::lane_of(std::uint32_t ring) {
  if (const auto found = lanes_.find(ring); found != lanes_.end()) return found->second;
  const RingId id{ring, segment_.cpu_of(ring)};
  const ring::View view = segment_.view(ring);
  const std::optional<PacketNote> last = sink_.last_note(id);
  ring::Position position = last ? last->ring_position() : ring::Position{};
  std::uint64_t unwritten = 0;
  // Writers may have reused what a killed recorder released, even if its disk had failed.
  const std::uint64_t consumed = view.ring->consumed.load();
  if (!overwrites_ && consumed > position.sequence && consumed >> 62 == 0) {
    const ring::Boundary& before = view.boundary(view.start_of(consumed - 1));
    const ring::Position released{consumed, 0,
                                  before.events_before + ring::Cursor{before.end}.events(),
                                  std::max(position.lost, before.lost_before.load())};
    if (last || !sink_.has_removed_packets())
      unwritten = released.events - position.events + released.lost - position.lost;
    position = released;
  }
  const Lane lane{.id = id,
                  .reader = {view, segment_.layout().when_full, position},
                  .time = last ? last->end_time : 0,
                  .unwritten = unwritten};
  return lanes_.emplace(ring, lane).first->second;
}

void Drain::run(Reach reach) {
  std::vector<Lane*> lanes;
  for (const std::uint32_t ring : segment_.rings_in_use()) {
    Lane& lane = lane_of(ring);
    lane.head = lane.reader.find_head();
    if (reach == Reach::full_subbuffers && !lane.reader.stop_at_full_subbuffers(lane.head))
      continue;
    lanes.push_back(&lane);
  }
  latest_ = now_() + kClockSlack;
  if (overwrites_) oldest_time_ = find_oldest_time(lanes);

  // One run from each ring in turn, so that no ring waits for another's backlog.
  for (std::vector<Lane*> busy = lanes; !busy.empty();) {
    std::erase_if(busy, [this](Lane* lane) { return !read_one_run(*lane); });
  }
  if (reach == Reach::final) {
    for (Lane* lane : lanes) write_last_losses(*lane);
  }
  if (reach != Reach::full_subbuffers) write_no_ring_losses();
}

bool Drain::is_behind() const {
  constexpr std::uint32_t kFewestSubbuffers = 64;
  return std::ranges::any_of(lanes_, [this](const auto& entry) {
    const ring::View view = segment_.view(entry.first);
    if (view.subbuffers < kFewestSubbuffers) return false;
    const std::optional<ring::Head> head = ring::read_head(view);
    return head && head->sequence > entry.second.reader.position().sequence + view.subbuffers / 6;
  });
}

bool Drain::step(std::uint32_t ring) {
  Lane& lane = lane_of(ring);
  lane.head = lane.reader.find_head();
  latest_ = now_() + kClockSlack;
  if (read_one_run(lane)) return true;
  write_last_losses(lane);
  return false;
}

void Drain::publish_floor(std::uint64_t time) const {
  for (const std::uint32_t ring : segment_.rings_in_use())
    segment_.view(ring).ring->floor.store(time);
}

std::uint64_t Drain::find_oldest_time(const std::vector<Lane*>& lanes) {
  std::uint64_t oldest = latest_;
  for (const Lane* lane : lanes) {
    const std::optional<ring::Run> run =
        ring::Reader(lane->reader).read(lane->head, buffer_.data());
    if (!run || run->size == 0) continue;
    const std::uint64_t time =
        ring::decode_header(buffer_.data(), run->base_time.value_or(lane->time)).time;
    if (is_possible(time)) oldest = std::min(oldest, time);
  }
  return oldest;
}

bool Drain::read_one_run(Lane& lane) {
  std::optional<ring::Run> run = lane.reader.read(lane.head, buffer_.data());
  // If the writer has lapped all that was wanted, what is there now is the next best thing.
  for (int tries = 0; !run && lane.reader.is_overtaken() && tries < 100; ++tries) {
    lane.head = lane.reader.find_head();
    latest_ = now_() + kClockSlack;
    run = lane.reader.read(lane.head, buffer_.data());
  }
  if (run) write_run(lane, *run);
  // Nobody writes to a closed segment, and a `recover` that fails must find it all there again.
  // The rings of --keep are filled only once.
  if (!overwrites_ && segment_.is_open() && !SegmentFile::is_kept(lane.id.ring))
    lane.reader.release();
  return run.has_value();
}

Verdict Drain::check(Lane& lane, const ring::Run& run, std::uint64_t& time) {
  if (const SegmentFile& part = segment_.part_of(lane.id.ring); &part != &segment_) {
    AnnexTranslator& translator = translators_.try_emplace(&part, part, segment_).first->second;
    const Verdict verdict = translator.translate(buffer_.data(), run.size);
    if (verdict != Verdict::sound) return verdict;
  }
  const Verdict verdict = check_run(run, buffer_.data(), catalog_, time, latest_, packets_);
  if (verdict != Verdict::unknown_id) return verdict;
  catalog_.update();
  return check_run(run, buffer_.data(), catalog_, time, latest_, packets_);
}

void Drain::write_run(Lane& lane, const ring::Run& run) {
  std::uint64_t time = std::max(lane.time, run.base_time.value_or(0));
  if (run.base_time) lane.adrift = time > latest_;
  std::uint64_t last_time = time;
  const Verdict verdict = lane.adrift ? Verdict::damaged : check(lane, run, last_time);
  const bool sound =
      verdict == Verdict::sound && (packets_.empty() || is_possible(packets_[0].begin));
  sink_.describe(catalog_);

  if (sound && !packets_.empty()) time = packets_[0].begin;
  write_loss(lane, LossReason::overwritten, run.overwritten, time, run.start);
  write_loss(lane, overwrites_ ? LossReason::damaged : LossReason::full,
             run.lost + std::exchange(lane.unwritten, 0), time, run.start);
  write_loss(lane, LossReason::damaged, run.follows_damage, time, run.start);
  if (!sound) {
    lane.adrift = true;
    const std::uint64_t most = run.size / ring::kCompactHeaderSize;
    write_loss(lane, verdict == Verdict::no_id_left ? LossReason::unknown : LossReason::damaged,
               std::max<std::uint64_t>(run.size != 0, std::min<std::uint64_t>(run.events, most)),
               time, lane.reader.position());
    return;
  }
  for (const PacketContent& packet : packets_) sink_.append(lane.id, packet);
  if (!packets_.empty()) lane.time = last_time;
  // The first event of a sub-buffer is timed from its opening, also if it comes in a later run.
  if (packets_.empty() && is_possible(time)) lane.time = time;
}

bool Drain::is_possible_count(std::uint64_t count) const {
  return count / 64 <= latest_ - earliest_;
}

void Drain::write_loss(Lane& lane, LossReason reason, std::uint64_t count, std::uint64_t until,
                       const ring::Position& position) {
  if (count == 0) return;
  if (!is_possible_count(count)) {
    reason = LossReason::damaged;
    count = 1;
  }
  const std::uint64_t end =
      std::max(lane.time, is_possible(until) ? until : earliest_ + kClockSlack);
  // What was overwritten before the oldest event that any ring kept is outside the recording.
  const std::uint64_t begin = lane.time != 0 ? lane.time
                              : overwrites_  ? std::min(oldest_time_, end)
                                             : end;
  sink_.append(
      lane.id,
      {.begin = begin, .end = end, .lost = count, .reason = reason, .read_up_to = position});
  lane.time = end;
}

void Drain::write_last_losses(Lane& lane) {
  const std::uint64_t count =
      lane.reader.take_last_losses(lane.head) + std::exchange(lane.unwritten, 0);
  const std::uint64_t until = segment_.view(lane.id.ring).ring->lost_at.load();
  write_loss(lane, overwrites_ ? LossReason::damaged : LossReason::full, count, until,
             lane.reader.position());
  write_loss(lane, LossReason::damaged, lane.reader.take_damage() || lane.reader.is_overtaken(),
             lane.time, lane.reader.position());
}

void Drain::write_no_ring_losses() {
  const std::uint64_t checked_at = now_();
  segment_.gather_from_annexes();
  const std::uint64_t total = segment_.header().lost_no_ring.load();
  const std::uint64_t count = total - std::exchange(no_ring_count_, total);
  latest_ = now_() + kClockSlack;
  if (count != 0) {
    const bool possible = is_possible_count(count);
    write_stray_loss(possible ? LossReason::no_ring : LossReason::damaged, possible ? count : 1,
                     segment_.header().lost_no_ring_at.load());
  }
  for (const AbsentProcess& process : absences_after(segment_, absences_)) {
    absences_ = process.count;
    const auto noticed = static_cast<std::uint64_t>(process.who.from);
    if (is_possible(noticed)) no_ring_since_ = std::max(no_ring_since_, noticed);
    write_stray_loss(LossReason::no_ring, 0, noticed, process.who.key);
  }
  if (segment_.is_spoiled() && !std::exchange(noted_spoiled_, true))
    write_stray_loss(LossReason::damaged, 1, 0);
  no_ring_since_ = std::max(no_ring_since_, checked_at);
}

void Drain::write_stray_loss(LossReason reason, std::uint64_t count, std::uint64_t until,
                             std::uint32_t process) {
  const std::uint64_t end = is_possible(until) ? std::max(no_ring_since_, until) : no_ring_since_;
  const std::uint64_t begin =
      overwrites_ ? std::clamp(oldest_time_, no_ring_since_, end) : no_ring_since_;
  sink_.append(kNoRing, {.begin = begin,
                         .end = end,
                         .lost = count,
                         .reason = reason,
                         .suspect = process,
                         .read_up_to = {.events = absences_, .lost = no_ring_count_}});
  no_ring_since_ = end;
}

}  // namespace weft
