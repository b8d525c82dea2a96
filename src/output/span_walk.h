#pragma once

#include <cstdint>

#include "output/export.h"
#include "timeline/threads.h"

namespace weft {

// Receives the selected events, and what becomes of each selected begin. A `slot` stands for a span
// while it is open; slots are dense, and used again.
class SpanSink {
 public:
  virtual ~SpanSink() = default;

  // Every selected event, whatever its kind.
  virtual void add(const Event& event, const Thread& author) = 0;
  // If so, skip() gets what a filter leaves out of the selected times and CPUs.
  virtual bool needs_skipped() const { return false; }
  virtual void skip(const Event& /*event*/) {}

  virtual void begin(std::uint32_t slot, const Event& event, const Thread& author) = 0;
  // Follows begin(), if the thread was in a scoped span. That need not be selected.
  virtual void set_parent(std::uint32_t /*slot*/, const std::string& /*name*/,
                          std::int64_t /*ts*/) {}
  // The end need not be selected itself.
  virtual void end(std::uint32_t slot, const Event& event, std::int64_t duration) = 0;
  // From `ts` on, no end can be trusted to be this span's. What is open at the trace's end stays
  // so.
  virtual void abandon(std::uint32_t /*slot*/, std::int64_t /*ts*/) {}
  virtual void end_without_begin(const Event& /*event*/, const Thread& /*author*/) {}
  // After the last event, while the threads that it was given still exist.
  virtual void after_last() {}
};

// Reads to the end.
Exported walk_spans(const Timeline& timeline, const Selection& selection, Progress& progress,
                    SpanSink& sink);

}  // namespace weft
