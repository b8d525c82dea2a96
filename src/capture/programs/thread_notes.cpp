#include "capture/programs/thread_notes.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <span>

#include "recording/thread_history.h"

namespace weft {
namespace {

std::span<ring::ThreadNote> notes_of(const SegmentFile& segment) {
  return {reinterpret_cast<ring::ThreadNote*>(segment.at(segment.layout().notes_offset)),
          segment.layout().note_count};
}

std::span<ring::NameDoubt> doubts_of(const SegmentFile& segment) {
  ring::Extras* extras = ring::Extras::in(segment.at(0), segment.layout());
  if (extras == nullptr) return {};
  return {extras->doubts(), segment.layout().doubt_count};
}

ThreadRecord record_of(const SegmentFile& segment, const ring::ThreadNote& note) {
  char comm[sizeof note.comm];
  std::memcpy(comm, note.comm, sizeof comm);
  ThreadRecord record{.from = Ticks{note.time},
                      .key = segment.key_of(note.thread),
                      .vpid = static_cast<std::int32_t>(note.vpid & 0xffffff),
                      .comm = {comm, strnlen(comm, sizeof comm - 1)}};
  if (!record.in_other_namespace()) {
    record.pid = record.vpid;
    record.tid = record.vtid();
  }
  return record;
}

// Takes away the names that the segment's doubts may have outdated. `records` are in order.
void apply_doubts(const SegmentFile& segment, std::vector<ThreadRecord>& records) {
  const std::span<ring::NameDoubt> doubts = doubts_of(segment);
  if (doubts.empty()) return;
  // What a flight recorder had made of earlier doubts went with it.
  const bool wrote_none = segment.layout().when_full == ring::WhenFull::overwrite;
  std::set<std::uint32_t> keys;
  std::vector<ThreadRecord> added;
  for (ThreadRecord& record : records) {
    const ring::NameDoubt& doubt = doubts[record.vtid() % doubts.size()];
    const Ticks from{(wrote_none ? doubt.first : doubt.from).load()};
    if (from == Ticks{}) continue;
    if (record.from >= from && record.from <= Ticks{doubt.until.load()}) record.comm.clear();
    if (keys.insert(record.key).second) added.push_back(nameless_from(record, from));
  }
  records.insert(records.end(), added.begin(), added.end());
}

}  // namespace

ThreadNotes::ThreadNotes(const SegmentFile& segment)
    : segment_(segment), doubted_until_(doubts_of(segment).size()) {}

// Doubts are read after the notes, so none that a thread raised before one of these is missed.
ThreadNotes::News ThreadNotes::take() {
  News news;
  take_records(news.records);
  const std::span<ring::NameDoubt> doubts = doubts_of(segment_);
  const std::uint64_t lost = lost_thread_names(segment_);
  if (lost == 0) return news;
  const bool has_new_doubts = std::exchange(lost_seen_, lost) != lost;
  // If the recorder stalled just now, a table of good notes would otherwise follow its doubt.
  if (has_new_doubts) take_records(news.records);

  const auto step = static_cast<std::uint32_t>(doubts.size());
  const auto take_names = [&](const auto& is_in_doubt) {
    for (ThreadRecord& record : news.records) {
      const std::uint32_t index = record.vtid() % step;
      if (record.from <= doubted_until_[index] && is_in_doubt(record, index)) record.comm.clear();
    }
  };
  // Notes that come after their doubt has been dealt with.
  take_names([](const ThreadRecord&, std::uint32_t) { return true; });
  if (!has_new_doubts) return news;
  std::vector<Ticks> from(step, Ticks{UINT64_MAX});
  for (std::uint32_t index = 0; index < step; ++index) {
    const Ticks start{doubts[index].from.exchange(0)};
    if (start == Ticks{}) continue;
    from[index] = start;
    doubted_until_[index] = Ticks{doubts[index].until.load()};
    news.doubts.push_back({index, step, start, doubted_until_[index]});
  }
  take_names([&](const ThreadRecord& it, std::uint32_t index) { return it.from >= from[index]; });
  return news;
}

void ThreadNotes::take_records(std::vector<ThreadRecord>& records) {
  const ring::Header& header = segment_.header();
  const std::uint32_t ready = header.ready_notes.load();
  if (std::exchange(ready_seen_, ready) == ready) return;
  const std::span<ring::ThreadNote> notes = notes_of(segment_);
  const auto try_to_take = [&](std::uint32_t place) {
    ring::ThreadNote& note = notes[place];
    if (note.state.load(std::memory_order_acquire) != ring::ThreadNote::ready) return false;
    records.push_back(record_of(segment_, note));
    note.state.store(ring::ThreadNote::free, std::memory_order_release);
    return true;
  };
  const std::uint32_t end = header.next_note.load();
  const std::uint32_t numbers = end - std::exchange(next_number_, end);
  const std::uint32_t count = std::min(numbers, segment_.layout().note_count);
  records.reserve(count);
  std::erase_if(awaited_, try_to_take);
  for (std::uint32_t number = end - count; number != end; ++number) {
    const auto place = static_cast<std::uint32_t>(number % notes.size());
    // If the place had two numbers, the second writer may claim it now that it is free.
    const bool is_shared = end - number <= numbers - count;
    if (!try_to_take(place) || is_shared) awaited_.push_back(place);
  }
  // A place that was taken as awaited, and as new too, would otherwise be added on each lap.
  std::sort(awaited_.begin(), awaited_.end());
  awaited_.erase(std::unique(awaited_.begin(), awaited_.end()), awaited_.end());
  sort_by_time(records);
}

bool ThreadNotes::may_have_missed(const ThreadRecord& record) const {
  return lost_seen_ != 0 && doubted_until_[record.vtid() % doubted_until_.size()] != Ticks{};
}

std::uint64_t lost_thread_names(const SegmentFile& segment) {
  const ring::Extras* extras = ring::Extras::in(segment.at(0), segment.layout());
  return extras != nullptr ? extras->lost_names.load() : 0;
}

void add_names_left_in(const SegmentFile& segment, std::vector<ThreadRecord>& records) {
  std::set<std::pair<Ticks, std::uint32_t>> written;
  std::set<std::uint32_t> keys;
  for (const ThreadRecord& record : records) {
    written.emplace(record.from, record.key);
    keys.insert(record.key);
  }
  const std::span<ring::ThreadNote> notes = notes_of(segment);
  std::vector<ThreadRecord> left;
  for (const ring::ThreadNote& note : notes) {
    if (note.thread == 0 || note.state.load() == ring::ThreadNote::claimed) continue;
    ThreadRecord record = record_of(segment, note);
    if (!written.contains({record.from, record.key})) left.push_back(std::move(record));
  }
  sort_by_time(left);
  const bool lacks_older = segment.header().next_note.load() > notes.size();
  for (const ThreadRecord& record : left) {
    if (lacks_older && keys.insert(record.key).second) records.push_back(nameless_before(record));
    records.push_back(record);
  }
  sort_by_time(records);
  apply_doubts(segment, records);
}

}  // namespace weft
