#pragma once

#include <mutex>
#include <thread>

#include "remote/sync/protocol.h"
#include "remote/sync/trace_clock.h"
#include "remote/tracecmd/connection.h"

namespace weft::remote::tracecmd {

// Rounds of time sync with trace-cmd's agent, through a recording. No call throws because of the
// agent: the result says what went wrong.
class HostSync {
 public:
  struct Plan {
    std::string protocol;  // that the agent chose
    std::string host_clock;
    std::string guest_clock;
    std::uint32_t cpus = 1;
    std::string kvm_directory;
    std::optional<std::int64_t> interval_ms;  // 0 for only the first round and the last
  };

  // Makes the first round, and goes on in a thread of its own.
  HostSync(Connection guest, Plan plan);
  ~HostSync();

  double guest_hertz() const { return guest_hertz_; }
  // These two are for any thread.
  void make_round();
  ClockSync estimate() const;
  // Makes the last round, and releases the agent.
  void finish();

 private:
  std::vector<Probe> exchange(std::uint32_t count);
  void begin();
  double measure_guest_hertz();
  void repeat();
  void make_round(std::uint32_t exchanges);
  void release();
  void give_up(const std::string& why);
  std::uint32_t exchanges_at_ends() const;

  const Plan plan_;
  const bool is_per_cpu_;
  std::unique_ptr<sync::TraceClock> clock_;
  double guest_hertz_ = 1e9;

  std::mutex round_mutex_;
  Connection guest_;
  bool is_over_ = false;  // the agent has failed, or is released
  Timeout to_begin_ = kSetupPatience;
  std::uint32_t next_cpu_ = 0;

  mutable std::mutex result_mutex_;
  std::unique_ptr<sync::Protocol> protocol_;
  std::string failure_;

  Flag finishing_;
  std::thread repeater_;
};

}  // namespace weft::remote::tracecmd
