#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "capture/kernel/sink.h"
#include "capture/options.h"
#include "capture/programs/catalog.h"
#include "capture/programs/packet.h"
#include "clock/clock_sync.h"
#include "recording/manifest.h"
#include "recording/threads.h"

namespace weft {

// What a peer delivers. Times are raw, on the peer's clock. Calls come one at a time, from any
// thread. A sink throws Error at data that makes no sense, which ends that peer.
class PeerSink : public KernelSink {
 public:
  // Tracing is on. The recorder starts its command when every peer has said so.
  virtual void started() = 0;
  // The clock's rate is better known.
  virtual void clock_changed(const RecordingClock& clock) = 0;

  // An id is described once, before any packet that uses it.
  virtual void describe(std::uint32_t id, const Description& description) = 0;
  // As Catalog::has_other_namespaces().
  virtual void joined_from_other_namespace() = 0;
  // Its events have been checked against the descriptions.
  virtual void packet(RingId ring, const PacketContent& packet) = 0;
  virtual void threads(std::span<const ThreadRecord> records) = 0;
  // One whole chunk, as it is stored. Only for a recorder that asked its peer to watch.
  virtual void samples(Bytes /*chunk*/) {}

  // All events before `time` have been delivered.
  virtual void caught_up(PeerTicks time) = 0;
  // The answer to Peer::ask_for_history() is complete, and the clocks have been compared since.
  virtual void history_complete() = 0;
  // The peer's own triggers want the flight recorder to save.
  virtual void wants_save(const std::string& trigger) = 0;
  // A flight recorder's agent was told to end. It waits for Peer::stop(), so that its last history
  // does not run into a save.
  virtual void wants_stop() = 0;
  // Something for the summary.
  virtual void remark(const std::string& text) = 0;
};

// The sink at the recorder's end.
class PeerReceiver : public PeerSink {
 public:
  void started() final { has_started_ = true; }
  bool has_started() const { return has_started_; }

 private:
  std::atomic<bool> has_started_ = false;
};

// What the recorder tells each peer about itself.
struct PeerPlan {
  PeerOptions options;  // when_full and the trace.dat's options are the recorder's
  RecordingClock clock;
  bool insists_on_clock = false;  // the user chose it, so the peer must use it or options.clock
  std::uint64_t trace_id = 0;
  std::optional<std::int64_t> tsync_interval_ms;  // as in RecordOptions
  bool traces_own_kernel = false;                 // the recorder does
  bool is_live = false;                           // events are wanted soon, not in large batches
};

// Who a peer is.
struct PeerIdentity {
  Manifest machine;  // host, boot_id, cpu_count, clock, has_programs and has_kernel
  std::string name;  // the guest's, if -A told it
};

// What Peer::run() throws if the peer will not trace as it was asked to. Unlike a peer that breaks
// down, that is for the user to put right, so the command is not run.
class PeerRefusal : public Error {
 public:
  using Error::Error;
};

// A guest or another host that is being recorded. Every wait in it has a timeout.
//
//   one thread:  connect, run
//   any other:   ask_for_history..., stop or abandon; sync and vcpu_threads at any time
class Peer {
 public:
  virtual ~Peer() = default;

  // Throws if the peer cannot be reached, or refuses.
  virtual PeerIdentity connect() = 0;
  // Compares the clocks, turns tracing on, and returns when everything has been delivered and the
  // clocks have been compared a last time. Throws if the peer fails before that.
  virtual void run(PeerSink& sink) = 0;

  // These three do not wait. A flight recorder delivers events only when asked, and when stopped.
  virtual void ask_for_history() = 0;
  virtual void stop() = 0;
  // Makes connect() or run() throw soon.
  virtual void abandon() = 0;

  // From the probes so far.
  virtual ClockSync sync() const = 0;
  // For a guest of this machine: the thread of each vCPU. Empty if unknown.
  virtual std::vector<std::int32_t> vcpu_threads() const = 0;
};

// Called again and again while weft waits for peers. It sleeps briefly, and returns false if the
// user wants to wait no longer.
using Pause = std::function<bool()>;

// Must not block: reaching the peer is connect()'s job.
using PeerMaker = std::function<std::unique_ptr<Peer>(const PeerPlan&)>;

}  // namespace weft
