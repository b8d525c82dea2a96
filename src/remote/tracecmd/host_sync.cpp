#include "remote/tracecmd/host_sync.h"

#include <sys/socket.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "capture/session/recording_clock.h"
#include "remote/sync/kvm.h"
#include "remote/sync/session.h"
#include "remote/tracecmd/exchange.h"

namespace weft::remote::tracecmd {

HostSync::HostSync(Connection guest, Plan plan)
    : plan_(std::move(plan)), is_per_cpu_(plan_.guest_clock == "local"), guest_(std::move(guest)) {
  try {
    begin();
  } catch (const Error& error) {
    give_up(error.what());
  }
  make_round(exchanges_at_ends());
  if (plan_.interval_ms != 0) repeater_ = std::thread([this] { repeat(); });
}

HostSync::~HostSync() {
  finishing_.raise();
  if (repeater_.joinable()) repeater_.join();
}

void HostSync::begin() {
  clock_ = sync::open_trace_clock(plan_.host_clock);
  if (plan_.guest_clock == "counter" || plan_.guest_clock == "uptime")
    fail("the clock {} is too coarse to compare", plan_.guest_clock);
  if (plan_.guest_clock == kTscClock) guest_hertz_ = measure_guest_hertz();
  // An exchange of kvm is a round trip too, so ptp can take over should KVM's figures fail.
  std::vector<std::string> names{"ptp"};
  if (plan_.protocol == "kvm") names.insert(names.begin(), "kvm");
  protocol_ = sync::start_protocols(names, {.recorder_clock = plan_.host_clock,
                                            .peer_clock = plan_.guest_clock,
                                            .rates = {clock_->hertz(), guest_hertz_},
                                            .peer_cpus = plan_.cpus,
                                            .is_per_cpu = is_per_cpu_,
                                            .kvm_directory = plan_.kvm_directory,
                                            .now = [this] { return Ticks{clock_->now()}; }});
}

// trace-cmd's agent does not tell its TSC's rate.
double HostSync::measure_guest_hertz() {
  if (plan_.protocol == "kvm") {
    try {
      const GuestTsc tsc = sync::read_guest_tscs(plan_.kvm_directory).at(0);
      return std::ldexp(clock_->hertz() * static_cast<double>(tsc.ratio),
                        -static_cast<int>(tsc.fraction_bits));
    } catch (const Error&) {
      // The protocol will report it.
    }
  }
  const auto quickest = [this] {
    const std::vector<Probe> probes = exchange(2);
    if (probes.empty()) fail("it cannot read its own clock");
    return std::ranges::min(probes, {}, [](const Probe& probe) {
      return static_cast<std::uint64_t>(probe.received) - static_cast<std::uint64_t>(probe.sent);
    });
  };
  const auto between = [](auto from, auto to) {
    return static_cast<double>(static_cast<std::int64_t>(static_cast<std::uint64_t>(to) -
                                                         static_cast<std::uint64_t>(from)));
  };
  const Probe first = quickest();
  // Long enough to leave an error that the estimator takes for drift.
  constexpr double kRoundTripsInBaseline = 10'000;
  const double baseline =
      kRoundTripsInBaseline * between(first.sent, first.received) / clock_->hertz();
  std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(baseline, 0.1, 3.0)));
  const Probe last = quickest();
  const double host_ticks =
      (between(first.sent, last.sent) + between(first.received, last.received)) / 2;
  const double hertz = clock_->hertz() * between(first.peer, last.peer) / host_ticks;
  if (!(hertz > 1e6 && hertz < 1e11)) fail("its TSC seems to run at {:.0f} Hz", hertz);
  return hertz;
}

// One of ptp takes hundreds of round trips, so CPUs that share a clock also share a few.
std::uint32_t HostSync::exchanges_at_ends() const {
  constexpr std::uint32_t kFew = 3;
  return is_per_cpu_ || plan_.protocol == "kvm" ? std::max(plan_.cpus, kFew) : kFew;
}

std::vector<Probe> HostSync::exchange(std::uint32_t count) {
  const auto lead = plan_.protocol == "kvm" ? lead_kvm : lead_ptp;
  std::vector<Probe> probes;
  for (; count != 0; --count) {
    const std::uint32_t cpu = std::exchange(next_cpu_, (next_cpu_ + 1) % plan_.cpus);
    if (const std::optional<Probe> probe =
            lead(guest_, *clock_, cpu, std::exchange(to_begin_, kPatience)))
      probes.push_back(*probe);
  }
  return probes;
}

void HostSync::make_round(std::uint32_t exchanges) {
  const std::lock_guard round(round_mutex_);
  if (is_over_) return;
  std::vector<Probe> probes;
  try {
    probes = exchange(exchanges);
  } catch (const Error& error) {
    give_up(error.what());
  }
  const std::lock_guard result(result_mutex_);
  protocol_->add_round(probes);
}

void HostSync::make_round() {
  make_round(is_per_cpu_ ? plan_.cpus : 1);
}

// Only one direction is closed: an agent that wrote to a closed socket would die of SIGPIPE.
void HostSync::release() {
  is_over_ = true;
  ::shutdown(guest_.fd(), SHUT_WR);
}

void HostSync::give_up(const std::string& why) {
  release();
  const std::lock_guard result(result_mutex_);
  failure_ = "time sync failed: " + why;
}

// The rounds run in the traced machine, so unless told otherwise they keep to a tenth of one CPU.
void HostSync::repeat() {
  constexpr int kPauseForEachBusy = 9;
  constexpr Timeout kLongestPause{5000};
  Timeout pause = sync::kDefaultInterval;
  while (!finishing_.is_raised(Timeout{plan_.interval_ms.value_or(pause.count())})) {
    const auto start = std::chrono::steady_clock::now();
    make_round();
    const auto busy = std::chrono::ceil<Timeout>(std::chrono::steady_clock::now() - start);
    pause = std::clamp(kPauseForEachBusy * busy, sync::kDefaultInterval, kLongestPause);
  }
}

ClockSync HostSync::estimate() const {
  const std::lock_guard result(result_mutex_);
  ClockSync estimate = protocol_ ? protocol_->result() : ClockSync{};
  if (!failure_.empty()) estimate.note = failure_;
  return estimate;
}

void HostSync::finish() {
  finishing_.raise();
  if (repeater_.joinable()) repeater_.join();
  make_round(exchanges_at_ends());
  const std::lock_guard round(round_mutex_);
  try {
    if (!is_over_) end_exchanges(guest_);
  } catch (const Error&) {
    // The end of the stream tells it the same.
  }
  release();
}

}  // namespace weft::remote::tracecmd
