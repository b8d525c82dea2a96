#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "clock/clock_sync.h"
#include "remote/sync/channel.h"
#include "remote/sync/knock.h"
#include "remote/sync/trace_clock.h"

// Synchronisation between two wefts: negotiation, and rounds of probes through the recording.
namespace weft::sync {

inline constexpr std::chrono::milliseconds kDefaultInterval{250};

struct SessionOptions {
  // Between rounds. With 0 there are only the first and the last; if negative, none.
  std::chrono::milliseconds interval = kDefaultInterval;
  std::string kvm_directory;                  // in debugfs, if the peer is a guest of this machine
  std::chrono::milliseconds timeout{10'000};  // for each answer
  // Set if the peer may be a guest of this machine. Called at most once, when probes matter.
  std::function<std::unique_ptr<KnockLog>()> open_knock_log;
};

// The recorder's side. No call throws because of the peer: the result says what went wrong.
class Session {
 public:
  // Negotiates and makes the first round, then goes on in a thread of its own. Construct it before
  // the peer starts tracing. `channel` outlives it.
  Session(Channel& channel, std::unique_ptr<TraceClock> clock, SessionOptions options);
  ~Session();

  // The estimate so far, which also serves later times. Any thread may ask.
  ClockSync estimate() const;
  // Rises whenever the estimate changes.
  std::uint64_t rounds() const;
  // Makes a round, so that the bound covers the time until now. Any thread may ask.
  void round_now();
  // Makes the last round and releases the peer. Call it once the peer has stopped tracing.
  ClockSync finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

// The agent's side, for a thread of its own, which it may move between CPUs. Returns when the
// recorder finishes or the channel ends, and does not throw.
void answer_session(Channel& channel, TraceClock& clock, std::uint32_t cpu_count);

// If the CPU is offline or forbidden, the calling thread stays where it is.
void move_to_cpu(std::uint32_t cpu);

}  // namespace weft::sync
