#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <vector>

#include "clock/probe.h"
#include "remote/sync/channel.h"
#include "remote/sync/knock.h"
#include "remote/sync/messages.h"
#include "remote/sync/trace_clock.h"

namespace weft::sync {

enum class Effort {
  kCheck,     // for a protocol that does not live on probes
  kUsual,     // while the peer is traced
  kThorough,  // before and after
};

// Puts questions to the agent. Calls throw an Error if the channel ends or an answer is nonsense.
class Prober {
 public:
  Prober(Channel& channel, TraceClock& clock, std::chrono::nanoseconds timeout)
      : channel_(channel), clock_(clock), timeout_(timeout) {}

  // Throws if there is no answer.
  Description exchange(Kind kind, const Description& own);
  // A burst of probes, on each of the peer's CPUs if they have clocks of their own. It ends early
  // if an answer does not come, or at a request to stop.
  std::vector<Probe> round(const Description& peer, Effort effort, const std::stop_token& stop);
  // Has the peer knock from now on, for as long as its knocks are heard in `log`, which may be
  // null.
  void listen_for_knocks(std::unique_ptr<KnockLog> log);

 private:
  struct Answered {
    Probe probe;
    std::uint32_t token = 0;
    std::uint64_t knock_lead = 0;  // as narrowed() takes it
  };
  using Deadline = std::chrono::steady_clock::time_point;

  std::optional<std::string> await(Kind kind, Deadline deadline, const std::stop_token& stop);
  bool probe_at_once(std::uint32_t first_cpu, std::uint32_t count, const std::stop_token& stop,
                     std::vector<Answered>& probes);
  std::vector<Probe> with_knocks(const std::vector<Answered>& answers);

  Channel& channel_;
  TraceClock& clock_;
  std::chrono::nanoseconds timeout_;
  double ticks_per_ns_ = 0;
  double ticks_per_peer_tick_ = 0;
  std::unique_ptr<KnockLog> knocks_;
  bool has_heard_knock_ = false;
  std::uint32_t last_token_ = 0;
  std::uint64_t next_number_ = 0;
  std::chrono::nanoseconds quickest_ = std::chrono::nanoseconds::max();
};

}  // namespace weft::sync
