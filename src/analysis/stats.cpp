#include "analysis/stats.h"

#include <algorithm>
#include <span>

#include "base/workers.h"
#include "model/open_spans.h"
#include "model/spans.h"
#include "timeline/derived_spans.h"
#include "timeline/helper_events.h"
#include "timeline/picking.h"
#include "timeline/reader.h"

namespace weft {
namespace {

constexpr std::size_t kMostWorkers = 16;
constexpr std::size_t kBatchSize = 256;

std::uint64_t saturating_sum(std::uint64_t a, std::uint64_t b) {
  return a + std::min(b, UINT64_MAX - a);
}

void add_losses(LossStats& to, const LossStats& more) {
  to = {saturating_sum(to.events, more.events), to.gaps + more.gaps, to.uncounted + more.uncounted,
        std::min(to.from, more.from), std::max(to.to, more.to)};
}

// One thread's share of the counting.
class alignas(64) Tally {
 public:
  void add(std::span<const Event> events) {
    if (events.empty()) return;
    first_ = std::min(first_, events.front().ts);
    last_ = std::max(last_, events.back().ts);
    const EventType* const loss = &loss_type();
    for (const Event& event : events) {
      if (event.type == loss) [[unlikely]] {
        add_loss(event);
      } else {
        ++counts_.get(event.type, [&] { return Count{event.type}; }).events;
      }
    }
  }

  void add_to(Stats& stats, const Selection& selection) {
    for (const Count& count : counts_.values()) {
      if (!is_listed(*count.type, selection)) continue;
      stats.by_name[count.type->name] += count.events;
      stats.events += count.events;
    }
    for (const auto& [place, losses] : losses_) {
      add_losses(stats.losses[place], losses);
      stats.lost = saturating_sum(stats.lost, losses.events);
    }
    stats.first = std::min(stats.first, first_);
    stats.last = std::max(stats.last, last_);
  }

 private:
  struct Count {
    const EventType* type;
    std::uint64_t events = 0;
  };

  [[gnu::noinline]] void add_loss(const Event& event) {
    const Stream& stream = event.stream();
    const Loss& loss = event.loss();
    add_losses(
        losses_[{stream.trace->index, stream.domain, stream.instance, stream.cpu, loss.reason}],
        {loss.count.value_or(0), 1, loss.count ? 0U : 1U, event.ts,
         std::max(event.ts, loss.until)});
  }

  FlatMap<Count> counts_;
  std::map<LossPlace, LossStats> losses_;
  std::int64_t first_ = INT64_MAX;
  std::int64_t last_ = INT64_MIN;
};

class SpanTally final : SpanListener {
 public:
  SpanTally(const Timeline& timeline, ThreadDirectory& directory)
      : timeline_(timeline), tracker_(timeline, directory, *this) {}

  void add(std::span<const Event> events, bool wanted) { tracker_.add(events, wanted); }

  void add_to(Stats& stats, std::int64_t to, const Progress& progress) {
    tracker_.for_each_open([&](const Span& span) { row_of(span).add(span, 0); });
    for (const OpenSpan& open : find_open_spans(timeline_, tracker_, to, progress)) {
      row_of(*open.span).add_age(open);
    }
    for (std::size_t name = 0; name < count_; ++name) {
      if (!rows_[name].empty()) stats.spans[tracker_.names()[name]] = rows_[name];
    }
  }

 private:
  SpanStats& row_of(const Span& span) {
    if (span.name >= count_) [[unlikely]] {
      rows_.resize(count_ = span.name + 1);
    }
    return rows_[span.name];
  }
  void end(const Span& span, const Event& event) override { row_of(span).add(span, event.ts); }

  const Timeline& timeline_;
  SpanTracker tracker_;
  std::vector<SpanStats> rows_;
  std::uint32_t count_ = 0;  // of those, which is quicker than their size
};

// Counts need no order, so each thread takes whole streams, the largest first.
Stats count_streams(const Timeline& timeline, const Selection& selection, Progress& progress) {
  std::vector<std::unique_ptr<Source>> sources = open_streams(timeline, progress);
  std::stable_sort(sources.begin(), sources.end(), [](const auto& a, const auto& b) {
    return a->bytes_total() > b->bytes_total();
  });
  std::vector<Tally> tallies(usable_cpus(std::min(kMostWorkers, sources.size())));
  std::atomic<std::size_t> next = 0;
  run_workers(tallies.size(), [&](std::size_t worker) {
    for (std::size_t i = next++; i < sources.size(); i = next++) {
      Sieve sieve(timeline, selection);
      SelectedSource source(std::move(sources[i]), selection, &sieve, progress);
      Batch batch;
      while (source.read(batch, kBatchSize)) tallies[worker].add(batch.events);
    }
  });
  Stats stats;
  for (Tally& tally : tallies) tally.add_to(stats, selection);
  return stats;
}

// One thread merges and counts a chunk while the other pairs the one before.
Stats count_and_pair(const Timeline& timeline, const Selection& selection, Progress& progress) {
  Reader reader(timeline, selection, Authors::none, progress);
  ThreadDirectory directory(timeline);
  SpanTally spans(timeline, directory);
  std::vector<Tally> tallies(usable_cpus(2));
  read_in_parallel(
      reader, tallies.size(),
      [&](std::size_t worker, const Chunk& chunk) { tallies[worker].add(chunk.events); },
      [&](std::size_t, const Chunk& chunk) {
        spans.add(chunk.events, true);
        return true;
      });
  Stats stats;
  for (Tally& tally : tallies) tally.add_to(stats, selection);
  spans.add_to(stats, selection.to, progress);
  return stats;
}

// Where all spans are derived, the stored streams need no merging.
Stats count_then_pair_derived(const Timeline& timeline, const Selection& selection,
                              Progress& progress) {
  Stats stats = count_streams(timeline, selection, progress);
  ThreadDirectory directory(timeline);
  SpanTally spans(timeline, directory);
  Progress unshown;
  for (const Part& part : timeline.parts) {
    if (!is_derived(*part.trace)) continue;
    SelectedSource source(std::move(part.trace->open_sources(part.time)[0]), selection, nullptr,
                          unshown);
    for (Batch batch; source.read(batch, kBatchSize);) spans.add(batch.events, true);
  }
  spans.add_to(stats, selection.to, progress);
  return stats;
}

// Pairs all the events within the times, and counts the selected ones.
Stats pair_then_select(const Timeline& timeline, const Selection& selection, Progress& progress) {
  const Selection times{.from = selection.from, .to = selection.to};
  Reader reader(timeline, times, Authors::none, progress);
  ThreadDirectory directory(timeline);
  Sieve sieve(timeline, selection);
  SpanTally spans(timeline, directory);
  Tally tally;
  const bool needs_authors = selection.needs_authors(timeline);
  for (Chunk chunk; reader.read(chunk);) {
    for (const Event& event : chunk.events) {
      const bool wanted = is_on(selection.cpus, event) &&
                          sieve.passes(event, needs_authors ? &directory.follow(event) : nullptr);
      if (wanted) tally.add({&event, 1});
      if (wanted && needs_authors) directory.learn_from(event);
      spans.add({&event, 1}, wanted);
    }
  }
  Stats stats;
  tally.add_to(stats, selection);
  spans.add_to(stats, selection.to, progress);
  return stats;
}

}  // namespace

Stats gather_stats(const Timeline& timeline, const Selection& selection, Progress& progress) {
  if (!has_spans(timeline) && !selection.needs_authors(timeline)) {
    return count_streams(timeline, selection, progress);
  }
  if (picks_events(selection)) return pair_then_select(timeline, selection, progress);
  const bool has_stored_spans = std::ranges::any_of(
      timeline.parts, [](const Part& part) { return has_spans(part) && !is_derived(*part.trace); });
  return has_stored_spans ? count_and_pair(timeline, selection, progress)
                          : count_then_pair_derived(timeline, selection, progress);
}

}  // namespace weft
