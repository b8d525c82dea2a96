#pragma once

#include <optional>

#include "timeline/reader.h"
#include "view/density.h"
#include "view/gap_list.h"
#include "view/lanes.h"
#include "view/span_table.h"
#include "view/stack_chart.h"
#include "view/summary.h"

namespace weft::view {

// What trades memory against time. Reading counts in events.
struct Limits {
  std::uint64_t segment_events = 1 << 16;
  std::size_t tile_bytes = std::size_t{176} << 20;
  std::uint64_t quick_reading = 350'000;  // a screen has room for five segments that are too coarse
  std::uint64_t patient_reading = 1 << 25;
};

// All that is known of a timeline so far.
struct Survey {
  // The arguments must outlive the survey.
  Survey(const Timeline& of, const Selection& selected, const Limits& within);

  Time time_of(std::int64_t ts) const {
    if (ts <= origin) return 0;
    const std::uint64_t since = static_cast<std::uint64_t>(ts) - static_cast<std::uint64_t>(origin);
    return static_cast<Time>(std::min<std::uint64_t>(since, kLatest));
  }
  std::int64_t ts_of(Time time) const;
  Time loss_end(const Event& loss) const {
    return time_of(std::min(loss.loss().until, selection.to));
  }
  // The user's selection, narrowed to the segments from `first` before `last`.
  Selection selection_of(std::size_t first, std::size_t last) const;
  // Where the items end that are still open.
  Time known_until() const { return std::max<Time>(summary.end() - 1, 0); }

  const Timeline& timeline;
  const Selection& selection;
  const Limits limits;
  const std::int64_t origin;

  ThreadDirectory directory;  // that the segments' checkpoints point into
  Layout layout;
  Summary summary;
  SpanTable spans;
  Density density;
  GapList gap_list;
  StackChart stacks;  // empty until all is read
  Time end = 0;       // of the last event, loss or sample
  Ends ends;          // empty until all is read
  std::uint64_t events = 0;
  std::uint64_t lost = 0;
  std::uint64_t gaps = 0;
  std::uint64_t uncounted_gaps = 0;  // of those, the ones whose size is not known
  bool done = false;
  std::string error;  // why reading stopped early
};

// A chunk of a Feed.
struct Fed : Chunk {
  std::vector<bool> wanted;  // empty if all are

  bool is_wanted(std::size_t index) const { return wanted.empty() || wanted[index]; }
};

// Reads the events within a selection's times, with their authors. Its filters only mark events as
// unwanted, since a hidden event would do to the model what a lost one does.
class Feed {
 public:
  // Where a kernel's event does not say its thread, an Arranger has that from the scheduler. Only
  // printing needs it as an author too, and following that takes a quarter of the time.
  enum class Use : std::uint8_t { arranging, printing };

  // With `writers`, it may leave out the program events that concern only other threads.
  Feed(const Timeline& timeline, const Selection& selection, Use use, Progress& progress,
       std::optional<std::vector<std::uint64_t>> writers = std::nullopt);

  bool read(Fed& chunk);
  ThreadDirectory& directory() { return reader_.directory(); }

 private:
  void name_authors(Fed& chunk);

  const Selection selection_;
  const Authors authors_;
  const bool names_all_;
  const Thread nobody_;
  Selection times_;
  Reader reader_;
  std::optional<Sieve> sieve_;
};

}  // namespace weft::view
