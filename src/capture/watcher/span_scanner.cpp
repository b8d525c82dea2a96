#include "capture/watcher/span_scanner.h"

#include <algorithm>
#include <cstring>

#include "capture/programs/run_check.h"
#include "ring/event_header.h"
#include "ring/helper_events.h"

namespace weft {
namespace {

constexpr std::int64_t kBytesPerMs = 48 << 10;
constexpr std::int64_t kBurstBytes = 8 << 20;
constexpr std::size_t kDeepestNesting = 256;
constexpr std::size_t kMostWithIds = 1 << 16;
constexpr std::size_t kMostSeenThreads = 1 << 14;
constexpr std::size_t kMostEnders = 32;
constexpr std::uint64_t kDoubtMs = 1000;

// An end's kind follows its begin's by this much.
constexpr char kBeginToEnd = 'e' - 'b';
static_assert('B' + kBeginToEnd == 'E');

}  // namespace

SpanScanner::SpanScanner(const SegmentFile& segment, std::uint64_t shortest,
                         std::uint64_t ticks_per_ms, bool reads_all)
    : segment_(segment),
      shortest_(shortest),
      ticks_per_ms_(ticks_per_ms),
      reads_all_(reads_all),
      allowance_(kBurstBytes) {}

SpanScanner::Part& SpanScanner::part_of(std::uint32_t ring) {
  const SegmentFile& file = segment_.part_of(ring);
  const auto known = parts_.find(&file);
  return known != parts_.end() ? known->second
                               : parts_.emplace(&file, Part{Catalog(file)}).first->second;
}

void SpanScanner::learn_types(Part& part) {
  part.catalog.update();
  part.types.resize(part.catalog.shapes().size());
  for (; part.known < part.catalog.order().size(); ++part.known) {
    const std::uint32_t id = part.catalog.order()[part.known];
    const Description& description = part.catalog.descriptions().at(id);
    Type& type = part.types[id] = {part.catalog.shapes()[id]};
    type.is_wait = description.name == ring::kWaitEvent || description.name == ring::kUnlockEvent;
    if (std::string_view("beBE").find(description.kind) == std::string_view::npos) continue;
    const auto [place, is_new] = name_numbers_.try_emplace(description.name, names_.size());
    if (is_new) names_.push_back({description.name});
    type.kind = description.kind;
    type.name = place->second;
    has_ids_ |= type.kind == 'B';
    type.has_id = type.kind != 'b' && type.shape.fixed >= sizeof(std::uint64_t);
  }
}

bool SpanScanner::learns_of_spans() {
  learn_types(part_of(0));
  return knows_of_spans();
}

void SpanScanner::note_wait(std::uint64_t time, std::uint32_t thread, Bytes fields) {
  constexpr std::size_t kCallAt = sizeof(ring::HelperWait) + sizeof(std::uint16_t);
  constexpr std::size_t kLongestCall = 32;
  ring::HelperWait wait{};
  std::memcpy(&wait, fields.data(), std::min(sizeof wait, fields.size()));
  const std::string_view call = as_text(fields.subspan(std::min(kCallAt, fields.size())));
  waits_.push_back({time, thread, wait.holder,
                    static_cast<std::int64_t>(wait.duration_ns << 2 >> 2),
                    std::string(call.substr(0, std::min(call.find('\0'), kLongestCall)))});
}

// False if it makes no sense.
bool SpanScanner::read_run(std::uint32_t ring, Lane& lane, const ring::Run& run) {
  Part& part = part_of(ring);
  const SegmentFile& file = segment_.part_of(ring);
  const std::uint8_t* data = buffer_.data();
  std::uint64_t time = run.base_time.value_or(lane.time);
  std::uint32_t word = UINT32_MAX;
  std::uint32_t thread = 0;
  std::size_t at = 0;
  while (at < run.size) {
    const ring::EventHeader header = ring::decode_header(data + at, time);
    time = header.time;
    at += header.size;
    if (header.id >= part.types.size() || !part.types[header.id].shape.known) [[unlikely]] {
      if (header.id == ring::kTooBigId || header.id == ring::kUndescribedId) continue;
      learn_types(part);
      if (header.id >= part.types.size() || !part.types[header.id].shape.known) return false;
    }
    const Type& type = part.types[header.id];
    const std::uint8_t* fields = data + at;
    at += type.shape.fixed;
    type.shape.skip_sequences(data, at, run.size);
    if (type.is_wait && at <= run.size) [[unlikely]]
      note_wait(time, file.key_of(load<std::uint32_t>(fields - 4)), {fields, data + at});
    if (type.kind == 0) continue;
    if (const auto author = load<std::uint32_t>(fields - 4); author != word) {
      thread = file.key_of(word = author);
      if (seen_.size() >= kMostSeenThreads) seen_.clear();
      seen_[thread] = time;
    }
    const std::uint64_t id = type.has_id ? load<std::uint64_t>(fields) : 0;
    // Most spans end at once, and need not go any further.
    if (const Mark* last = marks_.empty() ? nullptr : &marks_.back();
        last != nullptr && last->kind + kBeginToEnd == type.kind && last->thread == thread &&
        last->name == type.name && last->id == id && time - last->time < shortest_) {
      marks_.pop_back();
    } else {
      marks_.push_back({time, id, run.start.sequence, thread, type.name, ring, type.kind});
    }
  }
  lane.time = time;
  return at == run.size;
}

void SpanScanner::read_ring(std::uint32_t ring, std::uint64_t now) {
  const ring::View view = segment_.view(ring);
  const auto from = [&](std::uint64_t sequence) {
    const std::uint64_t events = view.boundary(view.start_of(sequence)).events_before.load();
    return ring::Reader(view, ring::WhenFull::overwrite, {.sequence = sequence, .events = events});
  };
  auto known = lanes_.find(ring);
  if (known == lanes_.end()) known = lanes_.emplace(ring, Lane{from(0)}).first;
  Lane& lane = known->second;
  lane.applied = lane.reader.position().sequence;
  if (view.ring->commit.load(std::memory_order_relaxed) == lane.commit) return;
  const std::optional<ring::Head> head = ring::read_head(view);
  if (!head) return;
  last_activity_ = lane.active_at = now;
  if (!knows_of_spans()) learn_types(part_of(ring));

  const std::uint64_t next = lane.reader.position().sequence;
  const std::uint64_t behind = head->sequence > next ? head->sequence - next : 0;
  if (!knows_of_spans()) {
    if (behind != 0) lane.reader = from(head->sequence);
    lane.commit = head->cursor.word;
    return;
  }
  if (allowance_ <= 0 && !reads_all_) return;
  const bool is_too_far =
      behind >= view.subbuffers ||
      (!reads_all_ && behind > 1 + static_cast<std::uint64_t>(allowance_) / (view.mask + 1));
  if (is_too_far) {
    lane.reader = from(head->sequence);
    doubt_all(now);
  }
  buffer_.resize(ring::kLargestSubbuffer + kRunSlack);
  while (const std::optional<ring::Run> run = lane.reader.read(*head, buffer_.data())) {
    allowance_ -= run->size;
    if (run->overwritten != 0 || run->lost != 0 || run->follows_damage) doubt_all(now);
    if (!read_run(ring, lane, *run)) doubt_all(now);
  }
  lane.commit = head->cursor.word;
}

void SpanScanner::doubt_all(std::uint64_t now) {
  may_have_missed_spans_ |= has_ids_ || std::ranges::any_of(busy_, [](const auto& entry) {
                              return !entry.second.open.empty();
                            });
  marks_.clear();
  with_ids_.clear();
  by_id_.clear();
  if (std::exchange(missed_at_, now) == now) return;
  for (auto& [key, thread] : busy_) thread = {{}, thread.last_event, true};
  for (const auto& [key, time] : seen_) busy_[key] = {{}, time, true};
}

// Spans that a program leaks must not cost those of other names anything.
void SpanScanner::thin_commonest_name() {
  std::vector<std::size_t> counts(names_.size());
  for (const Open& span : with_ids_) ++counts[span.name];
  const auto name = static_cast<std::uint32_t>(std::ranges::max_element(counts) - counts.begin());
  names_[name].was_thinned = true;
  std::size_t left = (counts[name] + 1) / 2;
  const Open& newest_to_go = *std::ranges::find_if(
      with_ids_, [&](const Open& span) { return span.name == name && --left == 0; });
  std::erase_if(by_id_, [&, until = newest_to_go.begin](const auto& entry) {
    if (entry.second->name != name || entry.second->begin > until) return false;
    with_ids_.erase(entry.second);
    return true;
  });
}

void SpanScanner::apply_with_id(const Mark& mark) {
  if (mark.kind == 'B') {
    if (with_ids_.size() >= kMostWithIds) thin_commonest_name();
    with_ids_.push_back({mark.time, mark.name, mark.thread, mark.ring, mark.sequence});
    by_id_.emplace(Id{mark.id, mark.name}, std::prev(with_ids_.end()));
    return;
  }
  // Several processes may use one id. A thread's own begin is the likeliest, and then the latest.
  const auto [first, last] = by_id_.equal_range({mark.id, mark.name});
  const auto match = std::max_element(first, last, [&](const auto& a, const auto& b) {
    return std::pair(a.second->thread == mark.thread, a.second->begin) <
           std::pair(b.second->thread == mark.thread, b.second->begin);
  });
  if (match == last) return;
  const Open span = *match->second;
  with_ids_.erase(match->second);
  by_id_.erase(match);
  if (mark.time - span.begin >= shortest_) ended_.push_back({span, mark.time, mark.thread, true});
  std::vector<std::uint32_t>& enders = names_[mark.name].enders;
  if (span.thread == mark.thread || std::ranges::count(enders, mark.thread) != 0) return;
  if (enders.size() == kMostEnders) enders.erase(enders.begin());
  enders.push_back(mark.thread);
}

bool SpanScanner::end_in(std::vector<Open>& open, const Mark& mark) {
  const auto match = std::find_if(open.rbegin(), open.rend(), [&](const Open& span) {
    return span.name == mark.name && (mark.id == 0 || span.begin == mark.id);
  });
  if (match == open.rend()) return false;
  if (mark.time - match->begin >= shortest_) ended_.push_back({*match, mark.time, mark.thread});
  open.erase(std::next(match).base());
  return true;
}

void SpanScanner::apply(const Mark& mark) {
  if (mark.kind < 'a') return apply_with_id(mark);
  Thread& thread = busy_[mark.thread];
  thread.last_event = mark.time;
  std::vector<Open>& open = thread.open;
  if (mark.kind == 'b') {
    if (open.size() == kDeepestNesting) open.erase(open.begin() + 1);
    open.push_back({mark.time, mark.name, mark.thread, mark.ring, mark.sequence});
    return;
  }
  if (end_in(open, mark) || mark.id == 0) return;
  // A fiber may have moved to another thread.
  for (auto& [key, other] : busy_) {
    if (end_in(other.open, mark)) return;
  }
}

const std::vector<SpanScanner::Ended>& SpanScanner::scan(std::uint64_t now) {
  ended_.clear();
  waits_.clear();
  const std::uint64_t elapsed =
      std::min(now - std::exchange(scanned_at_, now), 1000 * ticks_per_ms_);
  allowance_ = std::min<std::int64_t>(
      kBurstBytes, allowance_ + static_cast<std::int64_t>(elapsed * kBytesPerMs / ticks_per_ms_));
  for (const std::uint32_t ring : segment_.rings_in_use()) read_ring(ring, now);

  // A thread that moves to another CPU goes on in another ring. What it wrote after `now` may have
  // been read without what it wrote before that, so it waits for the next scan.
  if (!std::ranges::is_sorted(marks_, {}, &Mark::time))
    std::ranges::stable_sort(marks_, {}, &Mark::time);
  const auto later = std::ranges::lower_bound(marks_, now, {}, &Mark::time);
  std::for_each(marks_.begin(), later, [this](const Mark& mark) { apply(mark); });
  marks_.erase(marks_.begin(), later);
  // Only a program that has spoiled its ring writes in the future.
  std::erase_if(marks_, [&](const Mark& mark) { return mark.time - now > 1000 * ticks_per_ms_; });

  std::erase_if(busy_, [this](auto& entry) {
    if (entry.second.is_in_doubt) {
      const auto seen = seen_.find(entry.first);
      if (seen == seen_.end() || seen->second < missed_at_ + kDoubtMs * ticks_per_ms_) return false;
    }
    return entry.second.open.empty();
  });
  return ended_;
}

std::vector<int> SpanScanner::busy_cpus(std::uint64_t since) const {
  std::vector<int> cpus;
  for (const auto& [ring, lane] : lanes_) {
    if (lane.active_at >= since) cpus.push_back(segment_.cpu_of(ring));
  }
  return cpus;
}

void SpanScanner::forget(std::uint32_t thread) {
  busy_.erase(thread);
  seen_.erase(thread);
  for (Name& name : names_) std::erase(name.enders, thread);
}

bool SpanScanner::mark_rings() {
  bool is_quiet = marks_.empty();
  for (const std::uint32_t ring : segment_.rings_in_use()) {
    ring::Ring& shared = *segment_.view(ring).ring;
    if (shared.last_time.load() != 0) shared.last_time.store(0);
    const auto lane = lanes_.find(ring);
    is_quiet &= lane != lanes_.end() && lane->second.commit == shared.commit.load();
  }
  return is_quiet;
}

}  // namespace weft
