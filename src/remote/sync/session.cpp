#include "remote/sync/session.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/error.h"
#include "remote/sync/prober.h"
#include "remote/sync/protocol.h"

namespace weft::sync {

class Session::State {
 public:
  State(Channel& channel, std::unique_ptr<TraceClock> clock, SessionOptions options)
      : clock_(std::move(clock)),
        options_(std::move(options)),
        prober_(channel, *clock_, options_.timeout) {
    if (options_.interval.count() < 0) {
      trouble_ = "synchronisation was turned off";
      return;
    }
    if (!attempt([&] { negotiate(); }) || !make_round(Effort::kThorough, {})) return;
    if (options_.interval.count() == 0) return;
    thread_ = std::jthread([this](const std::stop_token& stop) { repeat_rounds(stop); });
  }

  ClockSync estimate() const {
    const std::lock_guard lock(mutex_);
    ClockSync sync = protocol_ ? protocol_->result() : ClockSync{};
    if (sync.drift_ppm != 0)
      sync.drift_ppm = ((1 + sync.drift_ppm / 1e6) * rate_correction_ - 1) * 1e6;
    if (!trouble_.empty()) sync.note += (sync.note.empty() ? "" : "; ") + trouble_;
    return sync;
  }

  std::uint64_t rounds() const { return rounds_; }

  // Returns whether there can be more.
  bool round_now(const std::stop_token& stop) {
    const std::lock_guard talk(talk_mutex_);
    return is_talking_ && make_round(Effort::kUsual, stop);
  }

  ClockSync finish() {
    thread_ = {};
    const std::lock_guard talk(talk_mutex_);
    if (is_talking_ && make_round(Effort::kThorough, {})) {
      if (is_answering_) {
        say_farewell();
      } else {
        const std::lock_guard lock(mutex_);
        trouble_ = "it did not answer the last round of probes";
      }
    }
    is_talking_ = false;
    prober_.listen_for_knocks(nullptr);
    return estimate();
  }

 private:
  // Returns false, and ends the conversation, if `step` throws.
  template <class Step>
  bool attempt(Step step) {
    try {
      step();
      is_talking_ = true;
    } catch (const Error& error) {
      const std::lock_guard lock(mutex_);
      trouble_ = fmt::format("{}{}", rounds_ > 0 ? "probing ended early: " : "", error.what());
      is_talking_ = false;
    }
    return is_talking_;
  }

  void negotiate() {
    Pairing pairing{.recorder_clock = clock_->name(),
                    .kvm_directory = options_.kvm_directory,
                    .now = [this] { return Ticks{clock_->now()}; }};
    own_ = {.clock = clock_->name(),
            .hertz = clock_->hertz(),
            .protocols = offered_protocols(pairing.role(), clock_->name())};
    peer_ = prober_.exchange(Kind::kGreeting, own_);
    pairing.peer_clock = peer_.clock;
    pairing.rates = {own_.hertz, peer_.hertz};
    pairing.peer_cpus = peer_.cpus;
    pairing.is_per_cpu = peer_.is_per_cpu;
    protocol_ = start_protocols(peer_.protocols, pairing);
  }

  bool make_round(Effort effort, const std::stop_token& stop) {
    return attempt([&] {
      const bool probes_matter = protocol_->lives_on_probes();
      if (probes_matter && options_.open_knock_log) {
        prober_.listen_for_knocks(std::exchange(options_.open_knock_log, {})());
      }
      const std::vector<Probe> probes =
          prober_.round(peer_, probes_matter ? effort : Effort::kCheck, stop);
      is_answering_ = !probes.empty();
      if (!is_answering_) return;
      const std::lock_guard lock(mutex_);
      protocol_->add_round(probes);
      ++rounds_;
    });
  }

  // The first pauses are short, so that the drift is soon known.
  void repeat_rounds(const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kLongestPause = std::chrono::hours{24 * 365};
    std::mutex unshared;
    std::unique_lock lock(unshared);
    std::condition_variable_any alarm;
    for (std::chrono::milliseconds pause{16};; pause *= 2) {
      pause = std::min({pause, options_.interval, kLongestPause});
      alarm.wait_for(lock, stop, pause, [] { return false; });
      if (stop.stop_requested() || !round_now(stop)) return;
    }
  }

  // By now both sides know the rates of their TSCs better, and the drift is stated against those.
  void say_farewell() {
    try {
      const double first_ratio = own_.hertz / peer_.hertz;
      own_.hertz = clock_->hertz();
      const double ratio = own_.hertz / prober_.exchange(Kind::kFarewell, own_).hertz;
      const std::lock_guard lock(mutex_);
      rate_correction_ = ratio / first_ratio;
    } catch (const Error&) {
      // No time depends on it.
    }
  }

  std::mutex talk_mutex_;  // for the members down to the next mutex, and taken before it
  std::unique_ptr<TraceClock> clock_;
  SessionOptions options_;
  Prober prober_;
  Description own_;
  Description peer_;
  bool is_talking_ = false;
  bool is_answering_ = false;
  std::atomic<std::uint64_t> rounds_ = 0;

  mutable std::mutex mutex_;  // for the next three
  std::unique_ptr<Protocol> protocol_;
  std::string trouble_;
  double rate_correction_ = 1;

  std::jthread thread_;
};

Session::Session(Channel& channel, std::unique_ptr<TraceClock> clock, SessionOptions options)
    : state_(std::make_unique<State>(channel, std::move(clock), std::move(options))) {}

Session::~Session() = default;

ClockSync Session::estimate() const {
  return state_->estimate();
}

std::uint64_t Session::rounds() const {
  return state_->rounds();
}

void Session::round_now() {
  state_->round_now({});
}

ClockSync Session::finish() {
  return state_->finish();
}

}  // namespace weft::sync
