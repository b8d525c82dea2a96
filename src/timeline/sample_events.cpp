// The watcher's samples as a trace, for a filter that names them.

#include <algorithm>
#include <deque>
#include <map>

#include "base/units.h"
#include "timeline/made_part.h"
#include "timeline/samples.h"
#include "timeline/timeline.h"

namespace weft {
namespace {

// What an event's `data` points to.
struct SampleRow {
  std::int64_t ts;
  std::int64_t ns;
  Activity activity;
  std::string stack;
};

class SampleType final : public EventType {
 public:
  SampleType() {
    name = label = kSampleEvent;
    for (const char* field :
         {"state", "duration_ns", "reason", "syscall", "target", "other_tid", "stack"}) {
      const auto place = static_cast<std::uint32_t>(fields.size());
      fields.push_back({.name = field,
                        .type = place == kDuration || place == kOtherTid
                                    ? Value::Type::signed_integer
                                    : Value::Type::text,
                        .index = place});
    }
  }

 private:
  enum : std::uint8_t { kState, kDuration, kReason, kSyscall, kTarget, kOtherTid, kStack };

  Value decode_field(const Event& event, const Field& field, std::string&) const override {
    const auto& row = *reinterpret_cast<const SampleRow*>(event.data);
    const Activity& activity = row.activity;
    const std::string_view texts[] = {name_of(activity.state),
                                      {},
                                      name_of(activity.reason),
                                      activity.syscall,
                                      activity.target,
                                      {},
                                      row.stack};
    const std::int64_t number = field.index == kDuration ? row.ns : activity.other_tid;
    return {field.type, static_cast<std::uint64_t>(number), texts[field.index]};
  }
};

// A state's event is at its begin, and a stack's at the time that it was taken.
std::int64_t event_time_of(const Sample& sample) {
  return sample.activity.state == Activity::State::on_cpu ? sample.end : sample.begin;
}

// Chunks overlap, so it reads and sorts one window of time after another.
class SampleSource final : public Source {
 public:
  SampleSource(const Timeline& timeline, std::size_t part, const Packet& packet,
               const EventType& type, const std::vector<std::int64_t>& windows)
      : timeline_(timeline), part_(part), packet_(packet), type_(type), windows_(windows) {}

  bool read(Batch& batch, std::size_t limit) override {
    while (!rows_ || next_row_ == rows_->size()) {
      if (next_window_ == windows_.size()) return false;
      read_window();
    }
    batch = {.storage = rows_};
    for (; next_row_ != rows_->size() && batch.events.size() < std::max<std::size_t>(limit, 1);
         ++next_row_) {
      const SampleRow& row = (*rows_)[next_row_];
      batch.events.push_back({row.ts, &type_, &packet_, reinterpret_cast<const std::uint8_t*>(&row),
                              0, row.activity.tid, 0});
    }
    return true;
  }

  void seek(std::int64_t ts) override {
    next_window_ = std::ranges::upper_bound(windows_, ts) - windows_.begin();
    next_window_ -= next_window_ != 0 ? 1 : 0;
  }
  std::uint64_t bytes_total() const override { return windows_.size(); }
  std::uint64_t bytes_done() const override { return next_window_; }

 private:
  void read_window() {
    const std::int64_t from = windows_[next_window_++];
    const std::int64_t to = next_window_ < windows_.size() ? windows_[next_window_] - 1 : INT64_MAX;
    rows_ = std::make_shared<std::vector<SampleRow>>();
    next_row_ = 0;
    read_samples(timeline_, timeline_.parts[part_], from, to, [&](const Sample& sample) {
      const std::int64_t ts = event_time_of(sample);
      if (ts < from || ts > to) return;
      SampleRow& row =
          rows_->emplace_back(SampleRow{ts, sample.end - sample.begin, sample.activity});
      for (const Frame& frame : sample.stack())
        row.stack += (row.stack.empty() ? "" : " < ") + summary_of(frame);
    });
    std::ranges::stable_sort(*rows_, {}, &SampleRow::ts);
  }

  const Timeline& timeline_;
  const std::size_t part_;
  const Packet& packet_;
  const EventType& type_;
  const std::vector<std::int64_t>& windows_;
  std::size_t next_window_ = 0;
  std::shared_ptr<std::vector<SampleRow>> rows_;
  std::size_t next_row_ = 0;
};

class SampleTrace final : public Trace {
 public:
  SampleTrace(const Timeline& timeline, std::size_t part, std::vector<std::int64_t> windows)
      : timeline_(timeline), part_(part), windows_(std::move(windows)) {
    const Trace& programs = *timeline.parts[part].trace;
    traits = kCtfTraits;
    path = programs.path;
    host = programs.host;
    clock = programs.clock;
  }

  const std::vector<const EventType*>& types() const override { return types_; }
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    std::vector<std::unique_ptr<Source>> sources;
    sources.push_back(std::make_unique<SampleSource>(timeline_, part_, packet_, type_, windows_));
    return sources;
  }
  std::string describe() const override { return ""; }

 private:
  const Timeline& timeline_;
  const std::size_t part_;
  const std::vector<std::int64_t> windows_;  // their starts
  const Stream stream_{this};
  const Packet packet_{&stream_};
  const SampleType type_;
  const std::vector<const EventType*> types_{&type_};
};

}  // namespace

void add_sample_events(Timeline& timeline) {
  for (std::size_t index = 0, count = timeline.parts.size(); index < count; ++index) {
    const Part& programs = timeline.parts[index];
    if (!timeline.input_of(programs).manifest || programs.trace->traits.has_kernel_tasks())
      continue;
    std::map<std::int64_t, std::int64_t> starts;  // the earliest of each second
    std::map<std::int32_t, ThreadRecord> threads;
    read_samples(timeline, programs, INT64_MIN, INT64_MAX, [&](const Sample& sample) {
      const std::int64_t ts = event_time_of(sample);
      std::int64_t& start = starts.try_emplace(ts / kSecond, ts).first->second;
      start = std::min(start, ts);
      const Activity& it = sample.activity;
      threads[it.tid] = {{}, static_cast<std::uint32_t>(it.tid), it.pid, it.pid, it.tid, it.comm};
    });
    std::vector<std::int64_t> windows;
    windows.reserve(starts.size());
    for (const auto& [second, start] : starts) windows.push_back(start);
    Part part = part_beside(programs);
    for (const auto& [tid, record] : threads) part.threads.push_back(record);
    add_made_part(timeline, std::move(part),
                  std::make_unique<SampleTrace>(timeline, index, std::move(windows)));
  }
}

}  // namespace weft
