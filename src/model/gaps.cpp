#include "model/gaps.h"

#include "model/window.h"
#include "timeline/early_end.h"
#include "timeline/helper_events.h"

namespace weft {
namespace {

class GapsFirst final : public Source {
 public:
  GapsFirst(std::unique_ptr<Source> source, std::int64_t from, const Progress* progress)
      : source_(std::move(source)), from_(from), previous_(from), progress_(progress) {
    if (from != INT64_MIN) source_->seek(from);
  }

  bool read(Batch& batch, std::size_t limit) override {
    while ((progress_ == nullptr || !progress_->cancelled) && source_->read(batch, limit)) {
      if (batch.events.front().ts < from_) drop_earlier(batch.events);
      if (batch.events.empty()) continue;
      move_losses(batch.events);
      return true;
    }
    return false;
  }

  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return source_->bytes_done(); }

 private:
  void drop_earlier(std::vector<Event>& events) const {
    std::erase_if(events, [&](const Event& event) {
      return event.ts < from_ && (event.type != loss_ || end_of_gap(event) < from_);
    });
  }

  void move_losses(std::vector<Event>& events) {
    const EventType* const loss = loss_;
    for (Event& event : events) {
      if (event.type != loss) [[likely]] {
        continue;
      }
      const std::int64_t previous = &event == events.data() ? previous_ : (&event)[-1].ts;
      event.ts = std::max(start_of_gap(event, previous), from_);
    }
    previous_ = events.back().ts;
  }

  const EventType* const loss_ = &loss_type();
  const std::unique_ptr<Source> source_;
  const std::int64_t from_;
  std::int64_t previous_;
  const Progress* const progress_;
};

Merge merge_from(std::span<const Part* const> parts, std::int64_t from, const Progress& progress,
                 std::vector<std::unique_ptr<Source>> (*open)(const Part&)) {
  std::vector<std::unique_ptr<Source>> sources;
  for (const Part* part : parts) {
    for (std::unique_ptr<Source>& source : open(*part))
      sources.push_back(std::make_unique<GapsFirst>(std::move(source), from, &progress));
  }
  return Merge(std::move(sources));
}

}  // namespace

std::vector<std::unique_ptr<Source>> open_for_tracking(const Timeline& timeline) {
  std::vector<std::unique_ptr<Source>> sources;
  for (const Part& part : timeline.parts) {
    const bool states_gaps = part.trace->traits.gaps == Traits::Gaps::stated;
    for (std::unique_ptr<Source>& source : open_part_sources(part)) {
      if (!states_gaps) source = std::make_unique<GapsFirst>(std::move(source), INT64_MIN, nullptr);
      sources.push_back(std::move(source));
    }
  }
  return sources;
}

Merge open_window(std::span<const Part* const> parts, std::int64_t from, const Progress& progress) {
  return merge_from(parts, from, progress, open_part_sources);
}

Merge open_whole_window(std::span<const Part* const> parts, std::int64_t from,
                        const Progress& progress) {
  return merge_from(parts, from, progress, [](const Part& part) {
    return with_helper_events(part).open_sources(part.time);
  });
}

}  // namespace weft
