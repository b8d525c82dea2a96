#include "timeline/selected_source.h"

#include <algorithm>

#include "timeline/early_end.h"
#include "timeline/gaps.h"
#include "timeline/picking.h"

namespace weft {

std::vector<std::unique_ptr<Source>> open_streams(const Timeline& timeline, Progress& progress) {
  std::vector<std::unique_ptr<Source>> sources;
  for (const Part& part : timeline.parts) {
    for (std::unique_ptr<Source>& source : open_part_sources(part)) {
      progress.total += source->bytes_total();
      sources.push_back(std::move(source));
    }
  }
  return sources;
}

SelectedSource::SelectedSource(std::unique_ptr<Source> source, const Selection& selection,
                               Sieve* sieve, Progress& progress)
    : source_(std::move(source)), selection_(selection), sieve_(sieve), progress_(progress) {
  if (selection.from != INT64_MIN) source_->seek(selection.from);
}

// A loss that is dated at its gap's end is moved into the selection, if the gap began there.
void SelectedSource::keep_gap_over_end(std::vector<Event>& events) {
  const auto later = std::find_if(events.begin(), events.end(),
                                  [this](const Event& event) { return event.ts > selection_.to; });
  has_passed_end_ = later != events.end();
  if (has_passed_end_ && later->type->kind == Kind::lost && later->loss().has_times &&
      !gap_begins_at_its_time(*later)) {
    later->ts = selection_.to;
  }
}

void SelectedSource::keep_selected(std::vector<Event>& events) {
  const std::int32_t cpu = events.front().stream().cpu;
  const bool mixes_cpus =
      !selection_.cpus.ranges.empty() && events.front().stream().trace->traits.mixes_cpus;
  const bool wanted = mixes_cpus || selection_.cpus.contains(cpu);
  if (!wanted && cpu != kNoCpu) {
    ended_ = true;
    return events.clear();
  }
  if (!wanted || selection_.from != INT64_MIN || selection_.to != INT64_MAX) {
    ended_ = events.front().ts > selection_.to && events.back().ts > selection_.to;
    if (!has_passed_end_) keep_gap_over_end(events);
    std::erase_if(events, [&](const Event& event) {
      if (event.ts > selection_.to) return true;
      if (event.type->kind != Kind::lost) return !wanted || event.ts < selection_.from;
      return end_of_gap(event) < selection_.from;
    });
  }
  if (mixes_cpus)
    std::erase_if(events, [&](const Event& it) { return !is_on(selection_.cpus, it); });
  if (sieve_ != nullptr) sieve_->sift(events);
}

void SelectedSource::advance_to(std::uint64_t bytes) {
  // In steps, since the counter's cache line is shared between threads.
  constexpr std::uint64_t kStep = 256 << 10;
  if (bytes <= bytes_done_ || (!ended_ && bytes - bytes_done_ < kStep)) return;
  progress_.done.fetch_add(bytes - std::exchange(bytes_done_, bytes), std::memory_order_relaxed);
}

bool SelectedSource::read(Batch& batch, std::size_t limit) {
  while (!ended_ && !progress_.cancelled && source_->read(batch, limit)) {
    keep_selected(batch.events);
    advance_to(source_->bytes_done());
    if (!batch.events.empty()) return true;
  }
  ended_ = true;
  advance_to(source_->bytes_total());
  return false;
}

}  // namespace weft
