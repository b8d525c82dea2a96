#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "capture/kernel/spool.h"
#include "kevent/subbuffer.h"

namespace weft {

// Reads one CPU's spooled sub-buffers in fixed memory. The events of segments that were removed
// appear as a loss before the first.
class SpoolReader {
 public:
  SpoolReader(std::vector<KernelSpool::Segment> segments, const kevent::SubbufferLayout& layout);

  // Whole sub-buffers, valid until the next call; nothing at the end.
  Bytes next();

  // Calls `visit` with a cursor on each sub-buffer that is left.
  template <class Visit>
  void for_each(Visit visit) {
    for (Bytes piece = next(); !piece.empty(); piece = next()) {
      for (std::size_t at = 0; at < piece.size(); at += layout_.size) {
        visit(kevent::RecordCursor(piece.subspan(at, layout_.size), layout_));
      }
    }
  }

  // For a loss in a stream that has no event to give it a time.
  void start_at(std::uint64_t time) { last_time_ = time; }
  // Has the stream end with a loss of unknown size.
  void mark_cut_short() { is_cut_short_ = true; }

 private:
  void mark_removed_events();
  void note_last_time();
  void add_final_loss(std::optional<std::uint64_t> count);

  std::vector<KernelSpool::Segment> segments_;
  kevent::SubbufferLayout layout_;
  std::uint64_t removed_;
  std::uint64_t last_time_ = 0;
  bool is_cut_short_ = false;
  std::size_t next_segment_ = 0;
  std::optional<File> file_;
  std::uint64_t offset_ = 0;
  std::vector<std::uint8_t> piece_;
};

// The events, kept or lost, from the start of a stream to the end of this segment.
std::uint64_t events_to_end_of(const KernelSpool::Segment& segment,
                               const kevent::SubbufferLayout& layout);
// The time of a segment's last event; 0 if it has none.
std::uint64_t last_time_in(const KernelSpool::Segment& segment,
                           const kevent::SubbufferLayout& layout);

}  // namespace weft
