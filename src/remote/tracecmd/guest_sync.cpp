#include "remote/tracecmd/guest_sync.h"

#include <sys/socket.h>

#include "base/error.h"
#include "remote/sync/session.h"
#include "remote/tracecmd/exchange.h"

namespace weft::remote::tracecmd {

GuestSync::GuestSync(Fd socket, std::string protocol, std::unique_ptr<sync::TraceClock> clock,
                     std::uint32_t cpus)
    : patience_(kLongPatience + cpus * Timeout{1000}), host_(std::move(socket), cancelled_.fd()) {
  thread_ = std::thread([this, protocol = std::move(protocol), clock = std::move(clock), cpus] {
    try {
      answer(protocol, *clock, cpus);
    } catch (const Error& error) {
      // trace-cmd may hang up without a word after the last round.
      if (!cancelled_.is_raised() && error.what() != kClosed)
        tell_user(fmt::format("time sync ended: {}", error.what()));
    }
    // The recorder has no timeout of its own.
    ::shutdown(host_.fd(), SHUT_RDWR);
    first_round_over_.raise();
    ended_.raise();
  });
}

GuestSync::~GuestSync() {
  cancelled_.raise();
  thread_.join();
}

void GuestSync::answer(const std::string& protocol, sync::TraceClock& clock, std::uint32_t cpus) {
  for (std::uint32_t series = 1;; ++series) {
    // Rounds may be a whole recording apart, and the end of that cancels the wait.
    while (!host_.has_input(kLongPatience)) continue;
    const std::optional<std::uint32_t> cpu = receive_turn(host_);
    if (!cpu) return;
    // This also has the vCPU run, which is how the recorder finds its thread. A CPU that is offline
    // is answered for from another.
    sync::move_to_cpu(*cpu);
    if (protocol == "kvm") {
      follow_kvm(host_, clock);
    } else {
      follow_ptp(host_, clock, series);
    }
    if (series == cpus) first_round_over_.raise();
  }
}

}  // namespace weft::remote::tracecmd
