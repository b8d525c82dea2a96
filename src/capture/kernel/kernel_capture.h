#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capture/kernel/options.h"
#include "ftrace/instance.h"
#include "recording/manifest.h"

namespace weft {

class KernelSink;
struct KernelEnding;
struct KernelSetup;

struct KernelTotals {
  std::uint64_t events = 0;
  std::uint64_t overwritten = 0;  // in the kernel's buffer, or on disk to keep to a size
  std::uint64_t dropped = 0;      // refused by a full buffer, or by the disk
  std::uint64_t off_gaps = 0;
  // If any were overwritten: no CPU lacks an event from this time on.
  std::optional<Ticks> whole_from;
};

// The kernel's side of a recording. Call its methods from one thread at a time.
//
//   construct, start, { snapshot, lowest_timestamp, write }..., stop, lowest_timestamp, write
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

  // These two describe the last snapshot() or stop().
  std::optional<Ticks> lowest_timestamp() const;
  KernelTotals write(const std::string& path, const RecordingClock& clock, Ticks origin) const;

  // For a write() after stop() that `failure` shows to lack room: removes the newest events of each
  // CPU from the spool, and counts them as dropped. Returns false if there are none.
  bool make_room(const std::string& failure);

 private:
  struct State;
  explicit KernelCapture(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// The most to keep on disk of one CPU's events; 0 for no limit.
std::uint64_t limit_for_cpu(const KernelOptions& options, bool flight_recorder,
                            std::uint64_t ring_bytes);

}  // namespace weft
