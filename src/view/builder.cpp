#include "view/builder.h"

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <future>

#include "timeline/helper_events.h"
#include "view/arranger.h"
#include "view/channel.h"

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

// Reading can use two cores fully, and the browser needs them too for its first picture. This is
// for threads that hold no lock that a request waits for. On Linux, each thread has its own value.
void give_way() {
  constexpr int kNiceness = 6;
  const auto thread = static_cast<id_t>(::gettid());
  ::setpriority(PRIO_PROCESS, thread, ::getpriority(PRIO_PROCESS, thread) + kNiceness);
}

// Reads a feed ahead of its user, on a thread of its own.
class Forerunner {
 public:
  // Handing over may cost a wake-up, so several chunks go at once.
  using Load = std::vector<Fed>;

  Forerunner(const Survey& survey, Progress& progress)
      : feed_(survey.timeline, survey.selection, Feed::Use::arranging, progress),
        reading_(std::async(std::launch::async, [this] { run(); })) {}
  Forerunner(const Forerunner&) = delete;
  Forerunner& operator=(const Forerunner&) = delete;
  ~Forerunner() { empty_.close(); }

  // Replaces `load` with the next one, if there is any.
  bool read(Load& load) {
    empty_.send(std::move(load));
    std::optional<Load> next = full_.receive();
    if (!next) reading_.get();
    load = std::move(next).value_or(Load());
    return !load.empty();
  }

 private:
  static constexpr std::size_t kChunksInLoad = 4;
  static constexpr std::size_t kLoads = 4;

  void run() {
    const Channel<Load>::Closer closer(full_);
    give_way();
    while (std::optional<Load> load = empty_.receive()) {
      load->resize(kChunksInLoad);
      std::size_t count = 0;
      while (count < kChunksInLoad && feed_.read((*load)[count])) ++count;
      load->resize(count);
      if (count != 0) full_.send(std::move(*load));
      if (count < kChunksInLoad) return;
    }
  }

  Feed feed_;
  Channel<Load> empty_{kLoads};
  Channel<Load> full_;
  std::future<void> reading_;
};

// Makes the tiles of segments, on a thread of its own.
class TileWorks {
 public:
  struct Job {
    Segment segment;
    Harvest harvest;
  };

  TileWorks() : working_(std::async(std::launch::async, [this] { run(); })) {}
  TileWorks(const TileWorks&) = delete;
  TileWorks& operator=(const TileWorks&) = delete;
  ~TileWorks() { jobs_.close(); }

  // Waits while the thread is far behind, so that the next spare_harvest() need not.
  void catch_up() {
    if (!spare_) spare_ = spares_.receive();
  }
  Harvest spare_harvest() {
    catch_up();
    return std::exchange(spare_, std::nullopt).value_or(Harvest());
  }
  void add(Job job) { jobs_.send(std::move(job)); }
  void finish() {
    jobs_.close();
    working_.get();
  }
  void deliver(Summary& summary) {
    for (TiledSegment& segment : made_.take_all()) summary.add(std::move(segment));
  }

 private:
  static constexpr std::size_t kHarvests = 3;

  void run() {
    const Channel<Harvest>::Closer closer(spares_);
    give_way();
    Tiler tiler;
    while (std::optional<Job> job = jobs_.receive()) {
      auto tiles = tiler.add(job->harvest, job->segment.begin, job->segment.end);
      made_.send({std::move(job->segment), job->harvest.bridges, std::move(tiles)});
      spares_.send(std::move(job->harvest));
    }
  }

  Channel<Harvest> spares_{kHarvests};
  std::optional<Harvest> spare_;
  Channel<Job> jobs_;
  Channel<TiledSegment> made_;
  std::future<void> working_;
};

// Cuts the events into segments, and adds those to the survey.
class Segmenter {
 public:
  explicit Segmenter(Survey& survey)
      : survey_(survey),
        lanes_(survey.layout, 0),
        arranger_(survey.timeline, survey.directory, survey.layout, &survey.layout, &survey.spans,
                  lanes_, {}),
        enough_(survey.limits.segment_events) {}

  void add(const Fed& chunk) {
    constexpr std::size_t kLookAhead = 8;
    constexpr std::size_t kFewTracks = 512;
    const bool is_crowded = survey_.layout.tracks.size() > kFewTracks;
    const std::span<const Event> events = chunk.events;
    for (std::size_t index = 0; index < events.size(); ++index) {
      const Event& event = events[index];
      // Another core has read these, and with thousands of threads no track is in this one's cache.
      if (index + 3 * kLookAhead < events.size()) {
        __builtin_prefetch(&events[index + 3 * kLookAhead], 0, 0);
        __builtin_prefetch(events[index + 2 * kLookAhead].data, 0, 0);
        if (is_crowded) {
          __builtin_prefetch(&chunk.authors[index + 3 * kLookAhead]->index);
          arranger_.prefetch_track(*chunk.authors[index + 2 * kLookAhead]);
          arranger_.prefetch_lanes(*chunk.authors[index + kLookAhead]);
        }
      }
      const Time time = survey_.time_of(event.ts);
      if (time > now_ && segment_.events >= enough_) end_segment(time);
      now_ = std::max(now_, time);
      ++segment_.events;
      const bool wanted = chunk.is_wanted(index);
      if (event.type->kind == Kind::lost) [[unlikely]] {
        add_loss(event, wanted);
      } else {
        arranger_.add(event, *chunk.authors[index], now_, wanted);
        if (wanted) {
          survey_.events += is_counted(*event.type) ? 1 : 0;
          survey_.density.add(now_);
        }
      }
    }
    last_ = std::max(last_, now_);
    survey_.end = std::max(survey_.end, last_);
  }

  void catch_up() { works_.catch_up(); }
  void deliver() { works_.deliver(survey_.summary); }
  const SpanTracker& spans() const { return arranger_.spans(); }

  // A hung span and the samples of its thread go on after the last event.
  void finish(const std::vector<OpenSpan>& never_ended, StackChart stacks) {
    survey_.spans.add_ages(never_ended);
    survey_.stacks = std::move(stacks);
    last_ = std::max(last_, survey_.stacks.settle_in(survey_.layout));
    for (const OpenSpan& open : never_ended) last_ = std::max(last_, survey_.time_of(open.until));
    survey_.end = last_;
    survey_.ends.of_machines = arranger_.finish(last_);
    for (const OpenSpan& open : never_ended) {
      const LaneId lane = open.span->tag;
      if (lane != kNowhere && survey_.layout.lanes[lane].row != Arranger::kMostRows)
        survey_.ends.of_spans.emplace_back(lane, survey_.time_of(open.until));
    }
    lanes_.cut_all(survey_.ends);
    end_segment(last_ + 1);
    works_.finish();
    deliver();
  }

 private:
  bool is_counted(const EventType& type) {
    return type.kind == Kind::instant ||
           counted_.get(&type, [&] { return is_listed(type, survey_.selection); });
  }

  void add_loss(const Event& event, bool wanted) {
    const Time until = std::max(now_, survey_.loss_end(event));
    const bool has_size = event.loss().count.has_value();
    survey_.gap_list.add({now_, arranger_.add_loss(event, now_, until)}, event.loss().count,
                         wanted);
    last_ = std::max(last_, until);
    if (!wanted) return;
    ++survey_.gaps;
    survey_.uncounted_gaps += has_size ? 0 : 1;
    survey_.lost += std::min(event.loss().count.value_or(0), UINT64_MAX - survey_.lost);
  }

  [[gnu::noinline]] void end_segment(Time end) {
    Harvest harvest = works_.spare_harvest();
    const std::uint64_t new_bridges = lanes_.end_segment(end, harvest);
    bridges_ += new_bridges;
    segment_.end = end;
    works_.add({std::move(segment_), std::move(harvest)});
    segment_ = {.begin = end, .checkpoint = arranger_.checkpoint()};
    saved_spans_ += segment_.checkpoint.spans.spans.changed();
    // Bridges and checkpoints are never dropped. Segments grow so that those stay few.
    constexpr std::uint64_t kUsualBridges = 1 << 10;
    constexpr std::uint64_t kBridgesToDouble = 1 << 19;
    const std::uint64_t share = std::max(new_bridges, kUsualBridges);
    enough_ = survey_.limits.segment_events * share / kUsualBridges
              << std::min<std::uint64_t>(std::max(bridges_, saved_spans_) / kBridgesToDouble, 24);
  }

  Survey& survey_;
  Lanes lanes_;
  Arranger arranger_;
  Segment segment_;
  FlatMap<bool> counted_;  // by type
  std::uint64_t enough_;   // events for a segment
  Time now_ = 0;           // never runs backwards, though a stream's times may
  Time last_ = 0;
  std::uint64_t bridges_ = 0;
  std::uint64_t saved_spans_ = 0;
  TileWorks works_;
};

}  // namespace

Builder::Builder(const Timeline& timeline, const Selection& selection, const Limits& limits)
    : survey_(timeline, selection, limits), thread_([this] { run(); }) {}

Builder::~Builder() {
  progress_.cancelled = true;
  thread_.join();
}

void Builder::read_all() {
  Forerunner ahead(survey_, progress_);
  const Time end = peek_end(survey_);
  std::unique_lock lock(mutex_);
  survey_.end = end;
  Segmenter segmenter(survey_);
  lock.unlock();
  for (Forerunner::Load load; ahead.read(load);) {
    segmenter.catch_up();
    lock.lock();
    for (const Fed& chunk : load) segmenter.add(chunk);
    segmenter.deliver();
    lock.unlock();
    grown_.notify_all();
  }
  // These read some more, so the page goes on being served meanwhile.
  const std::vector<OpenSpan> never_ended =
      find_open_spans(survey_.timeline, segmenter.spans(), survey_.selection.to, progress_);
  StackChart stacks(survey_.timeline, survey_.selection, survey_.origin, progress_);
  lock.lock();
  segmenter.finish(never_ended, std::move(stacks));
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
