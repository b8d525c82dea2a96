#include "timeline/live_reader.h"

#include <algorithm>

namespace weft {
namespace {

constexpr std::size_t kLiveBatchSize = 256;

}  // namespace

bool LiveReader::Lane::has_event_before(std::int64_t horizon) {
  if (!holds_events()) {
    next = 0;
    if (!source->read(batch, kLiveBatchSize)) {
      batch.events.clear();
      batch.storage.reset();
      return false;
    }
  }
  return batch.events[next].ts < horizon;
}

// A lane up to a horizon, as a source that ends there.
class LiveReader::Window final : public Source {
 public:
  Window(Lane& lane, std::int64_t horizon) : lane_(lane), horizon_(horizon) {}

  bool read(Batch& batch, std::size_t /*limit*/) override {
    if (!lane_.has_event_before(horizon_)) return false;
    std::vector<Event>& events = lane_.batch.events;
    if (lane_.next == 0 && events.back().ts < horizon_) {
      std::swap(batch, lane_.batch);
      lane_.next = events.size();
      return true;
    }
    const auto begin = events.begin() + static_cast<std::ptrdiff_t>(lane_.next);
    batch.events.assign(begin, std::find_if(begin, events.end(), [this](const Event& event) {
                          return event.ts >= horizon_;
                        }));
    batch.storage = lane_.batch.storage;
    lane_.next += batch.events.size();
    return true;
  }

  void seek(std::int64_t /*ts*/) override {}
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

 private:
  Lane& lane_;
  const std::int64_t horizon_;
};

LiveReader::LiveReader(const Timeline& timeline, const Selection& selection, Authors authors)
    : make_reader_([&, this, authors] {
        return std::make_unique<Reader>(timeline, selection, authors, progress_);
      }),
      reader_(make_reader_()) {}

void LiveReader::add(Source& source, std::uint64_t rank) {
  const auto after = [rank](const Lane& lane) { return lane.rank > rank; };
  lanes_.insert(std::find_if(lanes_.begin(), lanes_.end(), after), {&source, rank});
}

void LiveReader::begin_round(std::int64_t horizon) {
  std::vector<std::unique_ptr<Source>> windows;
  for (Lane& lane : lanes_) {
    if (lane.has_event_before(horizon)) windows.push_back(std::make_unique<Window>(lane, horizon));
  }
  if (!windows.empty()) reader_->resume(std::move(windows));
}

bool LiveReader::holds_events() const {
  return std::any_of(lanes_.begin(), lanes_.end(),
                     [](const Lane& lane) { return lane.holds_events(); });
}

// Where the timely events that start at `begin` end. A loss is never late: it is learned of only
// afterwards, and starts where the output then stands.
std::size_t LiveReader::end_of_run(Chunk& chunk, std::size_t begin) {
  std::int64_t latest = latest_;
  std::size_t end = begin;
  for (; end != chunk.events.size(); ++end) {
    Event& event = chunk.events[end];
    if (event.ts < latest) [[unlikely]] {
      if (event.type->kind != Kind::lost) break;
      event.ts = latest;
    }
    latest = event.ts;
  }
  latest_ = latest;
  return end;
}

void LiveReader::take_run_of_mixed(Chunk& chunk) {
  const auto is_late = [this](const Event& event) {
    return event.ts < latest_ && event.type->kind != Kind::lost;
  };
  const std::vector<Event>& events = mixed_.events;
  const std::size_t begin = mixed_given_;
  chunk.late = is_late(events[begin]);
  if (!chunk.late) mixed_given_ = end_of_run(mixed_, begin);
  while (chunk.late && mixed_given_ != events.size() && is_late(events[mixed_given_])) {
    ++mixed_given_;
  }
  chunk.events.assign(events.data() + begin, events.data() + mixed_given_);
  chunk.authors.clear();
  if (!mixed_.authors.empty()) {
    chunk.authors.assign(mixed_.authors.data() + begin, mixed_.authors.data() + mixed_given_);
  }
  chunk.storage = mixed_.storage;
}

bool LiveReader::read(Chunk& chunk) {
  if (mixed_given_ == mixed_.events.size()) {
    if (!reader_->read(chunk)) return false;
    chunk.late = false;
    const std::int64_t latest_before = latest_;
    if (end_of_run(chunk, 0) == chunk.events.size()) return true;
    latest_ = latest_before;
    mixed_ = chunk;
    mixed_given_ = 0;
  }
  take_run_of_mixed(chunk);
  return true;
}

}  // namespace weft
