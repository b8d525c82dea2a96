#include "timeline/reader.h"

#include <algorithm>

#include "base/workers.h"
#include "timeline/read_ahead.h"

namespace weft {
namespace {

// Large enough to make handing over cheap, and small enough to fit in a core's cache with its text.
constexpr std::size_t kChunkSize = 2048;

// Of all streams together, and of one.
constexpr std::size_t kBatchesAhead = 64;
constexpr std::size_t kDeepestLane = 16;
constexpr std::size_t kMostSharedStreams = 256;

}  // namespace

Reader::Reader(const Timeline& timeline, const Selection& selection, Authors authors,
               Progress& progress)
    : timeline_(timeline),
      selection_(selection),
      progress_(progress),
      sifts_after_merge_(selection.needs_authors(timeline) ||
                         (authors != Authors::none && has_threads_only_in_switches(timeline))),
      authors_(authors == Authors::none && sifts_after_merge_ ? Authors::learned : authors),
      sieve_(timeline, selection),
      directory_(timeline) {
  resume(open_streams(timeline, progress));
}

void Reader::resume(std::vector<std::unique_ptr<Source>> sources) {
  merge_ = Merge();
  unread_ = std::move(sources);
}

void Reader::share_streams(ReadAhead& ahead) {
  if (unread_.size() <= kMostSharedStreams) start(&ahead);
}

void Reader::start(ReadAhead* ahead) {
  for (std::unique_ptr<Source>& source : unread_) {
    Sieve* sieve = sifts_after_merge_ ? nullptr
                   : ahead != nullptr ? &own_sieves_.emplace_back(timeline_, selection_)
                                      : &sieve_;
    source = std::make_unique<SelectedSource>(std::move(source), selection_, sieve, progress_);
    if (ahead == nullptr) continue;
    source = ahead->add(std::move(source),
                        std::clamp<std::size_t>(kBatchesAhead / unread_.size(), 2, kDeepestLane));
  }
  merge_ = Merge(std::exchange(unread_, {}));
}

void Reader::name_authors(Chunk& chunk) {
  chunk.authors.resize(chunk.events.size());
  if (sifts_after_merge_) return name_and_sift(chunk);
  directory_.follow_all(chunk.events, chunk.authors.data(), authors_ == Authors::learned);
}

[[gnu::flatten]] void Reader::name_and_sift(Chunk& chunk) {
  const bool learns = authors_ == Authors::learned;
  std::size_t kept = 0;
  for (const Event& event : chunk.events) {
    const Thread* author = &directory_.follow(event);
    if (!sieve_.passes(event, author)) continue;
    chunk.events[kept] = event;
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
  if (!unread_.empty()) start(nullptr);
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
  ReadAhead ahead;
  if (workers > 1) reader.share_streams(ahead);
  std::atomic<bool> is_being_read = false;
  std::atomic<bool> is_all_read = false;
  std::uint64_t chunks_read = 0;  // belongs to whoever is reading
  Waiters delivering;
  std::atomic<std::uint64_t> chunks_delivered = 0;
  std::atomic<bool> is_dropped = false;  // nothing more is delivered

  const auto wait_to_read = [&] {
    while (!is_all_read && is_being_read.exchange(true))
      ahead.help_until([&] { return !is_being_read || is_all_read; });
    return !is_all_read;
  };
  // Returns false if the others must drop what they have read.
  const auto work = [&](std::size_t worker) {
    for (Chunk chunk; wait_to_read() && reader.read(chunk);) {
      const std::uint64_t number = chunks_read++;
      is_being_read = false;
      ahead.wake();
      prepare(worker, chunk);
      delivering.wait_until([&] { return chunks_delivered == number || is_dropped; });
      if (is_dropped || !deliver(worker, chunk)) return false;
      ++chunks_delivered;
      delivering.wake();
    }
    return true;
  };
  const auto end = [&](bool drops) {
    if (drops) is_dropped = true;
    is_all_read = true;
    delivering.wake();
    ahead.wake();
  };
  run_workers(workers, [&](std::size_t worker) {
    try {
      end(!work(worker));
    } catch (...) {
      end(true);
      throw;
    }
  });
}

}  // namespace weft
