// The watcher's samples as a source.

#include "capture/source.h"

#include <algorithm>
#include <deque>

#include "capture/programs/catalog.h"
#include "capture/programs/user_trace.h"
#include "capture/session/finishing.h"
#include "capture/session/output_place.h"
#include "capture/session/subjects.h"
#include "capture/watcher/watcher.h"

namespace weft {
namespace {

constexpr std::int64_t kWaitForNamesInSave = 3 * kSecond;
constexpr std::int64_t kWaitForLastNames = 15 * kSecond;
constexpr std::uint64_t kHistoryBytes = 8 * kMiB;

// The whole ones among `chunks` that reach `oldest`.
std::string chunks_since(std::string_view chunks, std::optional<Ticks> oldest) {
  std::string kept;
  for (Bytes rest = bytes_of(chunks); const auto chunk = take_chunk(rest);) {
    if (Ticks{chunk->last} >= oldest) kept += as_text(chunk->bytes);
  }
  return kept;
}

// A flight recorder keeps its latest chunks in memory, and any other passes them on at once.
class Watching : public ActiveSource {
 public:
  bool outlasts_triggers() const final { return true; }
  void last_look() final { watcher_.stop(); }

  void service(bool flush) final {
    if (flush) take_chunks();
  }

  void snapshot(Snapshot& snapshot) final {
    const std::string unnamed = watcher_.flush(kWaitForNamesInSave);
    take_chunks();
    write(snapshot.directory, history_since(snapshot.totals.lowest) + unnamed);
  }

  void stop() final {
    watcher_.flush(kWaitForLastNames);
    take_chunks();
  }

  void finish(Outcome& outcome) final {
    write_last(history_since(outcome.totals.lowest));
    outcome.add(watcher_.remarks());
    if (!has_all_) outcome.remarks.emplace_back(kSamplesDropped);
    if (failure_)
      outcome.remarks.push_back(*failure_ + "\nSome samples of slow spans are missing.");
  }

 protected:
  Watching(const Stage& stage, std::string directory)
      : directory_(std::move(directory)),
        keeps_history_(stage.options.is_flight_recorder()),
        watcher_(*stage.subjects.segment(), stage.options, stage.subjects.manifest().clock) {
    // The kernel's source hides the system calls of the threads that exist when it starts.
    watcher_.start();
  }

  virtual void write(const std::string& directory, std::string_view chunks) = 0;
  // Sees each chunk of the history as it comes.
  virtual void keep_for_recovery(Bytes /*chunks*/) {}

  bool has_all_ = true;  // of what was written

 private:
  // A full disk is the other sources' to report, and ends no recording here.
  void write_last(std::string_view chunks) try {
    write(directory_, chunks);
  } catch (const SystemError& error) {
    failure_ = error.what();
  }

  void take_chunks() {
    std::string chunks = watcher_.take_chunks();
    if (chunks.empty()) return;
    if (!keeps_history_) return write_last(chunks);
    keep_for_recovery(bytes_of(chunks));
    history_bytes_ += history_.emplace_back(std::move(chunks)).size();
    for (; history_bytes_ > kHistoryBytes; history_.pop_front())
      history_bytes_ -= history_.front().size();
  }

  std::string history_since(std::optional<Ticks> oldest) const {
    std::string kept;
    for (const std::string& chunks : history_) kept += chunks_since(chunks, oldest);
    return kept;
  }

  const std::string directory_;
  const bool keeps_history_;
  Watcher watcher_;
  std::deque<std::string> history_;
  std::uint64_t history_bytes_ = 0;
  std::optional<std::string> failure_;
};

class RecordedSamples final : public Watching {
 public:
  RecordedSamples(const Stage& stage, const ToDisk& disk)
      : Watching(stage, disk.directory),
        segment_(*stage.subjects.segment()),
        limit_(samples_share(disk_share(stage.subjects.manifest()))) {}

 private:
  void write(const std::string& directory, std::string_view chunks) override {
    has_all_ &= append_samples(directory, bytes_of(chunks), limit_);
  }

  // When the segment's tail is full, its older half goes.
  void keep_for_recovery(Bytes chunks) override try {
    const std::uint64_t start = segment_.layout().size;
    std::string all;
    if (tail_size_ + chunks.size() > segment_.tail_room()) {
      all = segment_.read_tail().substr(0, tail_size_).append(as_text(chunks));
      for (chunks = bytes_of(all); chunks.size() > segment_.tail_room() / 2;) {
        if (!take_chunk(chunks)) chunks = {};
      }
      tail_size_ = 0;
      segment_.file().resize(start);
    }
    segment_.file().write_at(start + tail_size_, chunks);
    tail_size_ += chunks.size();
  } catch (const SystemError&) {
    // /dev/shm is full. The history itself still has them.
  }

  const SegmentFile& segment_;
  const std::uint64_t limit_;
  std::uint64_t tail_size_ = 0;
};

class SentSamples final : public Watching {
 public:
  SentSamples(const Stage& stage, const ToRecorder& recorder)
      : Watching(stage, ""), sink_(recorder.sink) {}

 private:
  void write(const std::string& /*directory*/, std::string_view chunks) override {
    for (Bytes rest = bytes_of(chunks); const auto chunk = take_chunk(rest);)
      sink_.samples(chunk->bytes);
  }

  PeerSink& sink_;
};

class ShownSamples final : public Watching {
 public:
  ShownSamples(const Stage& stage, ToReader& reader) : Watching(stage, ""), reader_(reader) {}

 private:
  void write(const std::string& /*directory*/, std::string_view chunks) override {
    reader_.sample_chunks += chunks;
  }

  ToReader& reader_;
};

// Whether the watcher had anything to look at.
bool had_spans_to_sample(const SegmentFile& segment) {
  if (segment.layout().extras_offset == 0 || segment.extras().wants_samples == 0) return false;
  Catalog catalog(segment);
  catalog.update();
  return std::ranges::any_of(catalog.descriptions(), [](const auto& entry) {
    return entry.second.kind == 'b' || entry.second.kind == 'B';
  });
}

class RecoveredSamples final : public ActiveSource {
 public:
  explicit RecoveredSamples(const ToRecovery& recovery) : recovery_(recovery) {}

  void finish(Outcome& outcome) override {
    const SegmentFile* segment = recovery_.segment;
    const std::string path = recovery_.directory + kSamplesFile;
    const std::string history =
        segment != nullptr ? chunks_since(segment->read_tail(), outcome.totals.lowest) : "";
    mend_samples(recovery_.directory);
    // The recorder, or an earlier recovery, may have written them already.
    if (history.size() > tree_size(path)) {
      remove_tree(path);
      append_samples(recovery_.directory, bytes_of(history),
                     samples_share(disk_share(recovery_.manifest)));
    }
    if (path_exists(path) || (segment != nullptr && had_spans_to_sample(*segment))) {
      outcome.remarks.emplace_back(
          "samples of slow spans are missing from about a second before the recorder ended");
    }
  }

 private:
  const ToRecovery& recovery_;
};

}  // namespace

extern const SourceKind kWatcherSource{
    .is_wanted =
        [](const RecordOptions& options) {
          return options.records_programs() &&
                 (options.program.watches || !options.program.save_on.empty());
        },
    .record = make_source<RecordedSamples>,
    .send = make_source<SentSamples>,
    .show = make_source<ShownSamples>,
    .recover = make_source<RecoveredSamples>};

}  // namespace weft
