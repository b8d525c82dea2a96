#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "timeline/sieve.h"

namespace weft {

// How far reading has come, for another thread to show.
struct Progress {
  std::atomic<std::uint64_t> done = 0;
  std::atomic<std::uint64_t> total = 0;
  std::atomic<bool> cancelled = false;  // makes every stream end early
};

// A source for each of the timeline's streams, in the order that breaks ties.
std::vector<std::unique_ptr<Source>> open_streams(const Timeline& timeline, Progress& progress);

// The part of a stream that is within a selection's times and CPUs, and passes a sieve. A loss is
// kept if it may hide an event that would have been selected.
class SelectedSource final : public Source {
 public:
  // `sieve` may be null.
  SelectedSource(std::unique_ptr<Source> source, const Selection& selection, Sieve* sieve,
                 Progress& progress);

  bool read(Batch& batch, std::size_t limit) override;
  void seek(std::int64_t ts) override { source_->seek(ts); }
  std::uint64_t bytes_total() const override { return source_->bytes_total(); }
  std::uint64_t bytes_done() const override { return bytes_done_; }

 private:
  void keep_selected(std::vector<Event>& events);
  void keep_gap_over_end(std::vector<Event>& events);
  void advance_to(std::uint64_t bytes);

  std::unique_ptr<Source> source_;
  const Selection& selection_;
  Sieve* sieve_;
  Progress& progress_;
  std::uint64_t bytes_done_ = 0;
  bool ended_ = false;
  bool has_passed_end_ = false;  // an event after the selection has been read
};

}  // namespace weft
