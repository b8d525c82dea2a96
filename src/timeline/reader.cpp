#include "timeline/reader.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/workers.h"

namespace weft {
namespace {

// Large enough to make handing over cheap, and small enough to fit in a core's cache with its text.
constexpr std::size_t kChunkSize = 2048;

// Lets the holders of tickets 0, 1, 2... through one at a time.
class Turnstile {
 public:
  // Returns false if the turnstile was closed.
  bool wait_for(std::uint64_t ticket) {
    // Most waits are shorter than falling asleep and being woken.
    const auto patience = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
    while (turn_ < ticket && std::chrono::steady_clock::now() < patience) {
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return turn_ >= ticket; });
    return turn_ != kClosed;
  }

  void let_through(std::uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    turn_ = std::max<std::uint64_t>(turn_, ticket);
    changed_.notify_all();
  }

  void close() { let_through(kClosed); }

 private:
  static constexpr std::uint64_t kClosed = UINT64_MAX;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::uint64_t> turn_ = 0;
};

}  // namespace

Reader::Reader(const Timeline& timeline, const Selection& selection, Authors authors,
               Progress& progress)
    : selection_(selection),
      progress_(progress),
      sifts_after_merge_(selection.needs_authors(timeline) ||
                         (authors != Authors::none && has_threads_only_in_switches(timeline))),
      authors_(authors == Authors::none && sifts_after_merge_ ? Authors::learned : authors),
      sieve_(timeline, selection),
      directory_(timeline) {
  resume(open_streams(timeline, progress));
}

void Reader::resume(std::vector<std::unique_ptr<Source>> sources) {
  Sieve* sieve = sifts_after_merge_ ? nullptr : &sieve_;
  for (std::unique_ptr<Source>& source : sources) {
    source = std::make_unique<SelectedSource>(std::move(source), selection_, sieve, progress_);
  }
  merge_ = Merge(std::move(sources));
}

[[gnu::flatten]] void Reader::name_authors(Chunk& chunk) {
  chunk.authors.resize(chunk.events.size());
  const bool learns = authors_ == Authors::learned;
  std::size_t kept = 0;
  for (const Event& event : chunk.events) {
    const Thread* author = &directory_.follow(event);
    if (sifts_after_merge_) {
      if (!sieve_.passes(event, author)) continue;
      chunk.events[kept] = event;
    }
    chunk.authors[kept++] = author;
    if (learns) directory_.learn_from(event);
  }
  chunk.events.resize(kept);
  chunk.authors.resize(kept);
}

void Reader::remember_end_of(const Chunk& chunk) {
  const auto is_loss = [loss = &loss_type()](const Event& event) { return event.type == loss; };
  const std::vector<Event>& events = chunk.events;
  saw_loss_ = saw_loss_ || std::any_of(events.begin(), events.end(), is_loss);
  // A stop of tracing is no part of a stream's own data, so no event belongs with it.
  const Event& end = events.back();
  previous_loss_ =
      is_loss(end) && end.loss().reason != LossReason::tracing_off ? &end.stream() : nullptr;
  const auto last = std::find_if_not(events.rbegin(), events.rend(), is_loss);
  if (last != events.rend()) previous_time_ = last->ts;
}

bool Reader::read(Chunk& chunk) {
  do {
    if (!merge_.read(chunk, kChunkSize)) return false;
    if (authors_ != Authors::none) name_authors(chunk);
  } while (chunk.events.empty());
  chunk.previous_time = previous_time_;
  chunk.previous_loss = previous_loss_;
  remember_end_of(chunk);
  return true;
}

void read_in_parallel(Reader& reader, std::size_t workers,
                      const std::function<void(std::size_t, const Chunk&)>& prepare,
                      const std::function<bool(std::size_t, const Chunk&)>& deliver) {
  std::atomic<std::uint64_t> next_ticket = 0;
  Turnstile reading;
  Turnstile delivering;
  // They outlive the workers, so that only the reading thread ever lets go of a source's storage.
  std::vector<Chunk> chunks(workers);
  // Returns false if the others must drop what they have read.
  const auto work = [&](std::size_t worker) {
    Chunk& chunk = chunks[worker];
    for (;;) {
      const std::uint64_t ticket = next_ticket++;
      if (!reading.wait_for(ticket) || !reader.read(chunk)) return true;
      reading.let_through(ticket + 1);
      prepare(worker, chunk);
      if (!delivering.wait_for(ticket) || !deliver(worker, chunk)) return false;
      delivering.let_through(ticket + 1);
    }
  };
  run_workers(workers, [&](std::size_t worker) {
    try {
      if (!work(worker)) delivering.close();
      reading.close();
    } catch (...) {
      delivering.close();
      reading.close();
      throw;
    }
  });
}

}  // namespace weft
