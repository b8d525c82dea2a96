#include "view/builder.h"

#include <chrono>

#include "timeline/helper_events.h"
#include "view/arranger.h"

namespace weft::view {
namespace {

std::int64_t last_time_of(const Event& event) {
  return event.type->kind == Kind::lost ? std::max(event.ts, event.loss().until) : event.ts;
}

// From the end of each stream, so that the page can show the whole range at once. It gives up on
// streams that cannot seek.
Time peek_end(const Survey& survey) {
  constexpr std::size_t kBatchSize = 1024;
  constexpr std::chrono::milliseconds kPatience(500);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  std::int64_t last = INT64_MIN;
  Progress unused;
  for (std::unique_ptr<Source>& source : open_streams(survey.timeline, unused)) {
    if (std::chrono::steady_clock::now() > deadline) break;
    source->seek(survey.selection.to);
    for (Batch batch;
         std::chrono::steady_clock::now() < deadline && source->read(batch, kBatchSize);) {
      last = std::max(last, last_time_of(batch.events.back()));
      if (batch.events.back().ts > survey.selection.to) break;
    }
    source.reset();
  }
  return survey.time_of(std::min(last, survey.selection.to));
}

// Cuts the events into segments, and adds those to the survey.
class Segmenter {
 public:
  explicit Segmenter(Survey& survey)
      : survey_(survey),
        lanes_(survey.layout, 0),
        arranger_(survey.timeline, survey.directory, survey.layout, &survey.layout, &survey.spans,
                  lanes_, {}),
        enough_(survey.limits.segment_events) {}

  void add(const Feed& feed) {
    const std::vector<Event>& events = feed.chunk.events;
    for (std::size_t index = 0; index < events.size(); ++index) {
      const Event& event = events[index];
      const Time time = survey_.time_of(event.ts);
      if (time > now_ && segment_.events >= enough_) end_segment(time);
      now_ = std::max(now_, time);
      ++segment_.events;
      const bool wanted = feed.is_wanted(index);
      if (event.type->kind == Kind::lost) [[unlikely]] {
        add_loss(event, wanted);
      } else {
        arranger_.add(event, *feed.chunk.authors[index], now_, wanted);
        if (wanted) {
          survey_.events += is_counted(*event.type) ? 1 : 0;
          survey_.density.add(now_);
        }
      }
    }
    last_ = std::max(last_, now_);
    survey_.end = std::max(survey_.end, last_);
  }

  const SpanTracker& spans() const { return arranger_.spans(); }

  void finish() {
    survey_.end = last_;
    survey_.machine_ends = arranger_.finish(last_);
    lanes_.cut_all(survey_.machine_ends);
    end_segment(last_ + 1);
  }

 private:
  bool is_counted(const EventType& type) {
    return type.kind == Kind::instant ||
           counted_.get(&type, [&] { return is_listed(type, survey_.selection); });
  }

  void add_loss(const Event& event, bool wanted) {
    const Time until = std::max(now_, survey_.loss_end(event));
    arranger_.add_loss(event, now_, until);
    last_ = std::max(last_, until);
    if (!wanted) return;
    ++survey_.gaps;
    survey_.lost += std::min(event.loss().count.value_or(0), UINT64_MAX - survey_.lost);
  }

  void end_segment(Time end) {
    const std::size_t bridges_before = survey_.summary.bridge_count();
    segment_.end = end;
    survey_.summary.add(std::move(segment_), lanes_);
    segment_ = {.begin = end, .checkpoint = arranger_.checkpoint()};
    saved_spans_ += segment_.checkpoint.spans.spans.changed();
    // Bridges and checkpoints are never dropped. Segments grow so that those stay few.
    constexpr std::uint64_t kUsualBridges = 1 << 10;
    constexpr std::uint64_t kBridgesToDouble = 1 << 19;
    const std::uint64_t bridges = survey_.summary.bridge_count();
    const std::uint64_t share = std::max(bridges - bridges_before, kUsualBridges);
    enough_ = survey_.limits.segment_events * share / kUsualBridges
              << std::min<std::uint64_t>(std::max(bridges, saved_spans_) / kBridgesToDouble, 24);
  }

  Survey& survey_;
  Lanes lanes_;
  Arranger arranger_;
  Segment segment_;
  FlatMap<bool> counted_;  // by type
  std::uint64_t enough_;   // events for a segment
  Time now_ = 0;           // never runs backwards, though a stream's times may
  Time last_ = 0;
  std::uint64_t saved_spans_ = 0;
};

}  // namespace

Builder::Builder(const Timeline& timeline, const Selection& selection, const Limits& limits)
    : survey_(timeline, selection, limits), thread_([this] { run(); }) {}

Builder::~Builder() {
  progress_.cancelled = true;
  thread_.join();
}

void Builder::read_all() {
  const Time end = peek_end(survey_);
  Feed feed(survey_.timeline, survey_.selection, progress_);
  std::unique_lock lock(mutex_);
  survey_.end = end;
  Segmenter segmenter(survey_);
  lock.unlock();
  while (feed.read()) {
    lock.lock();
    segmenter.add(feed);
    lock.unlock();
    grown_.notify_all();
  }
  // This may read the kernel's events again, so the page goes on being served meanwhile.
  const std::vector<OpenSpan> never_ended =
      find_open_spans(survey_.timeline, segmenter.spans(), survey_.selection.to, progress_);
  lock.lock();
  for (const OpenSpan& open : never_ended) survey_.spans.add_age(open);
  segmenter.finish();
  survey_.done = true;
}

void Builder::run() {
  const PageTrimmer::Reading reading(trimmer_);
  try {
    read_all();
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    survey_.error = error.what();
    survey_.done = true;
  }
  grown_.notify_all();
}

Builder::Lease Builder::lease_past(Time time, const Progress& progress) const {
  constexpr std::chrono::milliseconds kCancelCheck(50);
  Lease lease(*this);
  while (!survey_.done && survey_.summary.end() <= time && !progress.cancelled) {
    grown_.wait_for(lease.lock_, kCancelCheck);
  }
  return lease;
}

double Builder::progress() const {
  const auto total = static_cast<double>(progress_.total);
  return total == 0 ? 0 : std::min(static_cast<double>(progress_.done) / total, 1.0);
}

}  // namespace weft::view
