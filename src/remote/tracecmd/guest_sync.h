#pragma once

#include <thread>

#include "remote/sync/trace_clock.h"
#include "remote/tracecmd/connection.h"

namespace weft::remote::tracecmd {

// Answers the time sync of trace-cmd's recorder, in a thread of its own.
class GuestSync {
 public:
  GuestSync(Fd socket, std::string protocol, std::unique_ptr<sync::TraceClock> clock,
            std::uint32_t cpus);
  ~GuestSync();

  // Both also return if the recorder fails, or falls silent.
  void await_first_round() const { first_round_over_.is_raised(patience_); }
  void await_end() const { ended_.is_raised(patience_); }

 private:
  void answer(const std::string& protocol, sync::TraceClock& clock, std::uint32_t cpus);

  Timeout patience_;
  Flag cancelled_;
  Flag first_round_over_;
  Flag ended_;
  Connection host_;
  std::thread thread_;
};

}  // namespace weft::remote::tracecmd
