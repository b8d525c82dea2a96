#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "capture/kernel/setup.h"
#include "dat/cpu_stats.h"
#include "ftrace/switches.h"

namespace weft {

using BufferGaps = std::vector<std::vector<dat::OffGap>>;  // by buffer

// Finds the stretches in which a trigger or another program had tracing turned off.
//
// The kernel neither marks nor counts them. A check looks at the switches, and at two signs of a
// stop that is already over: a write to tracing_on, and a trigger's count. A gap reaches from the
// last check that found nothing to the first that finds tracing on again, so it may hold events.
// Any thread may call the methods.
class GapWatch {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  // The session must be armed, and outlive it.
  explicit GapWatch(ftrace::Session& session);

  // These start and stop the session's tracing. Checks do nothing at other times.
  void start();
  void stop();

  // Readable when a check is due early.
  int fd() const { return writes_.get(); }
  // Returns whether gaps() has changed.
  bool check();
  // While tracing is off, the last gap reaches a little into the future. It is then enough to pass
  // them on whenever they change, and a live reader is never ahead of them.
  BufferGaps gaps() const;

 private:
  struct Buffer {
    ftrace::Switches switches;
    int watch = -1;
    std::uint64_t started_at = 0;  // on its own clock, like the next two
    std::uint64_t checked_at = 0;
    std::uint64_t settings_checked_at = 0;
    bool has_its_settings = true;
    bool is_off = false;
    std::vector<dat::OffGap> gaps;

    // `age` is the time since the start in intervals, which tells the rate of its clock.
    bool check(bool was_written, bool settings_too, double age);
  };

  bool check(bool is_last);
  std::vector<int> take_written();

  ftrace::Session& session_;
  const Fd writes_;
  mutable std::mutex mutex_;
  std::vector<Buffer> buffers_;
  std::chrono::steady_clock::time_point started_at_;
  std::chrono::steady_clock::time_point settings_due_;
  bool is_started_ = false;
};

// Adds a gap that ends after the others. It joins those that it meets, or the two closest if there
// are too many.
void add_gap(std::vector<dat::OffGap>& gaps, dat::OffGap gap);

// Writes each buffer's gaps into the statistics of its CPUs.
void note_gaps(KernelEnding& ending, const KernelSetup& setup, const BufferGaps& gaps);

// For a recovery.
void save_gaps(const std::string& spool, const BufferGaps& gaps);
BufferGaps load_gaps(const std::string& spool, const KernelSetup& setup);

}  // namespace weft
