#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/options.h"
#include "capture/totals.h"
#include "ftrace/instance.h"
#include "recording/manifest.h"

namespace weft {

class KernelSink;
struct KernelEnding;
struct KernelSetup;

// The kernel's side of a recording. Call its methods from one thread at a time.
//
//   construct, start, { snapshot, write }..., stop, write or write_last
class KernelCapture {
 public:
  struct Plan {
    std::string clock;  // as ftrace names it
    bool flight_recorder = false;
    std::uint64_t disk_budget = 0;  // 0 for no limit
    // Where events wait for write(). It is created if absent; the caller removes it.
    std::string spool_directory;
    // If set, it gets the events as they come, there is no spool, and nothing can be written.
    KernelSink* sink = nullptr;
    bool is_live = false;  // the sink gets all the symbols first, if it may need any
  };

  // Checks and sets up everything, with tracing still off.
  KernelCapture(const KernelOptions& options, const Plan& plan);
  // Puts tracefs back as it was.
  ~KernelCapture();

  // Takes over from a killed recorder, and returns a stopped capture. Null if the directory holds
  // no kernel events.
  static std::unique_ptr<KernelCapture> recover(const std::string& spool_directory,
                                                const RecordingClock& clock);

  // A stopped capture of what a peer has delivered to a spool.
  static std::unique_ptr<KernelCapture> of_peer(KernelSetup setup,
                                                const std::string& spool_directory,
                                                KernelEnding ending);

  // Takes the events that `weft start` left in some buffers, and returns a
  // stopped capture. Their settings stay.
  static std::unique_ptr<KernelCapture> extract(const std::vector<ftrace::Instance>& buffers,
                                                const KernelFileOptions& file,
                                                const std::string& spool_directory);

  // Puts what the kernel knows, such as perf's rate for the TSC, in place of weft's estimates.
  // Call it last before the clock is written anywhere.
  void calibrate(RecordingClock& clock) const;

  // `command` is forked and has not yet called exec, or is 0. Starts threads that block all
  // signals.
  void start(pid_t command);
  // Why draining has stopped, such as a full disk. Cheap. What was drained can still be written.
  std::optional<std::string> failure() const;
  // For a flight recorder: fetches the history so far, and keeps it for later saves too.
  void snapshot();
  // With a sink: gives it all that the buffers hold now.
  void flush();
  void stop();

  // Writes the last snapshot() or stop() as a trace.dat. Its origin is the lowest timestamp of its
  // events and `lowest_of_others`.
  Totals write(const std::string& path, const RecordingClock& clock,
               std::optional<Ticks> lowest_of_others) const;
  // Likewise, at the end of a recording. If the disk lacks room for the file beside the spool, the
  // newest events give way, and are counted as lost.
  Totals write_last(const std::string& path, const RecordingClock& clock,
                    std::optional<Ticks> lowest_of_others);

 private:
  struct State;
  explicit KernelCapture(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// The most to keep on disk of one CPU's events; 0 for no limit.
std::uint64_t limit_for_cpu(const KernelOptions& options, bool flight_recorder,
                            std::uint64_t ring_bytes);

}  // namespace weft
