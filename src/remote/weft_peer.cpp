#include "remote/weft_peer.h"

#include "capture/session/recording_clock.h"
#include "remote/connection.h"
#include "remote/delivery.h"
#include "remote/request.h"
#include "remote/sync/session.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;
using Clock = Connection::Clock;

// An agent that is alive gets this long for each step, and more for the data that it sends.
constexpr auto kForStep = 60s;
constexpr auto kForLongestStep = 10min;
constexpr std::uint64_t kSlowestBytesPerSecond = 128 << 10;

Request request_of(const PeerPlan& plan, const Address& address) {
  const PeerOptions& options = plan.options;
  // The exact protocol needs the TSC, whatever the guest thinks of it.
  const bool is_for_kvm =
      address.vm && !address.vm->kvm_directory.empty() && plan.clock.name == kTscClock;
  ProgramOptions program = options.program;
  program.watches &= !plan.is_live;
  return {.clock = options.clock.empty() ? plan.clock.name : options.clock,
          .insists_on_clock = !options.clock.empty() || plan.insists_on_clock || is_for_kvm,
          .is_live = plan.is_live,
          .attach = options.attach,
          .program = program,
          .kernel = options.kernel};
}

// The connection's thread delivers to the sink. The thread in connect() or run() gives the orders.
class WeftPeer final : public Peer {
 public:
  WeftPeer(PeerPlan plan, Link link, Address address, Timeout for_greeting)
      : plan_(std::move(plan)),
        address_(std::move(address)),
        for_greeting_(for_greeting),
        connection_(
            std::move(link), for_greeting,
            {[this](const Message& message) { take(message); }, [this] { set(is_over_); }}) {}

  ~WeftPeer() override {
    connection_.close("the recording is over");
    session_.reset();
  }

  PeerIdentity connect() override {
    try {
      connection_.send_bulk(Kind::request, bytes_of(encode_request(request_of(plan_, address_))));
      await(has_identity_, "set up tracing", for_greeting_);
    } catch (const Error& error) {
      if (!connection_.was_greeted())
        throw NoAgent(error.what(), connection_.line_before_greeting());
      throw;
    }
    return {.machine = machine_, .name = address_.name};
  }

  void run(PeerSink& sink) override {
    try {
      record(sink);
    } catch (const std::exception& error) {
      hang_up(error.what());
      if (is_set(has_given_up_) && !is_set(has_started_)) throw PeerRefusal(error.what());
      throw;
    }
    hang_up("the recording is over");
  }

  void ask_for_history() override { set(wants_history_); }
  void stop() override { set(must_stop_); }
  void abandon() override { connection_.close("weft was told to wait no longer"); }

  ClockSync sync() const override {
    const std::lock_guard lock(result_mutex_);
    return session_ ? session_->estimate() : result_;
  }

  std::vector<std::int32_t> vcpu_threads() const override {
    const std::lock_guard lock(result_mutex_);
    return vcpu_threads_;
  }

 private:
  void set(bool& flag) {
    const std::lock_guard lock(mutex_);
    flag = true;
    changed_.notify_all();
  }

  bool is_set(const bool& flag) const {
    const std::lock_guard lock(mutex_);
    return flag;
  }

  void take(const Message& message) {
    if (message.kind == Kind::failure) {
      set(has_given_up_);
      throw Error(decode_text(message.payload));
    }
    if (message.kind == Kind::identity && !is_set(has_identity_)) {
      machine_ = decode_identity(message.payload);
      if (plan_.options.program.needs_filters() && !takes_filters(message.payload)) {
        fail(
            "its weft is of an earlier release, which knows neither --level, --keep nor conditions "
            "in -u and -x\nUpgrade it, or leave them out for this peer.");
      }
      return set(has_identity_);
    }
    const bool is_out_of_turn =
        (message.kind == Kind::history_complete && !is_history_due_.exchange(false)) ||
        (message.kind == Kind::finished && !is_set(has_started_));
    if (!is_set(may_deliver_) || is_set(has_finished_) || is_out_of_turn)
      fail("it sent a message of kind {}, which has no place here", static_cast<int>(message.kind));
    if (message.kind == Kind::finished) return set(has_finished_);
    if (message.kind == Kind::history_complete) {
      reader_->forget_times();
      return set(has_history_);
    }
    is_in_sink_ = true;
    reader_->deliver(message);
    is_in_sink_ = false;
    if (message.kind == Kind::started) set(has_started_);
  }

  // Throws unless `flag` gets set, or the agent finishes.
  void await(const bool& flag, const char* step, Timeout extra = {}) {
    const Clock::time_point began = Clock::now();
    const std::uint64_t received = connection_.bytes_received();
    Clock::duration held_up{};
    std::unique_lock lock(mutex_);
    while (!changed_.wait_for(lock, 1s, [&] { return flag || has_finished_ || is_over_; })) {
      const std::chrono::seconds for_data((connection_.bytes_received() - received) /
                                          kSlowestBytesPerSecond);
      const auto waited = Clock::now() - began;
      // The time that a live sink waits for its consumer is not the peer's.
      if (plan_.is_live && is_in_sink_ && held_up < kForLiveConsumer) held_up += 1s;
      if (waited - held_up > std::min<Timeout>(kForStep + extra + for_data, kForLongestStep))
        fail("it took more than {} s to {}", waited / 1s, step);
    }
    if (!flag && !has_finished_) throw Error(connection_.ending().value_or(""));
  }

  void start_sync() {
    sync::SessionOptions options{.kvm_directory = address_.vm ? address_.vm->kvm_directory : ""};
    if (plan_.tsync_interval_ms)
      options.interval = std::chrono::milliseconds(*plan_.tsync_interval_ms);
    // A recording of programs alone leaves tracefs alone, unless the peer is known to be a guest.
    if (address_.vm || plan_.traces_own_kernel)
      options.open_knock_log = [this] { return sync::open_knock_log(plan_.clock.name); };
    std::unique_ptr<sync::Session> session;
    ClockSync without;
    try {
      session = std::make_unique<sync::Session>(connection_,
                                                sync::open_trace_clock(plan_.clock.name), options);
    } catch (const Error& error) {
      without.note = error.what();
    }
    std::vector<std::int32_t> threads =
        address_.vm ? remote::vcpu_threads(*address_.vm) : std::vector<std::int32_t>();
    const std::lock_guard lock(result_mutex_);
    session_ = std::move(session);
    result_ = std::move(without);
    vcpu_threads_ = std::move(threads);
  }

  void record(PeerSink& sink) {
    start_sync();
    reader_ = std::make_unique<DeliveryReader>(machine_, sink);
    set(may_deliver_);
    connection_.send_urgent(Kind::start);
    await(has_started_, "start");
    while (is_history_next()) {
      is_history_due_ = true;
      connection_.send_urgent(Kind::send_history);
      await(has_history_, "send its history");
      if (!is_set(has_history_)) break;
      if (session_) session_->round_now();
      sink.history_complete();
    }
    if (!is_set(has_finished_) && !is_set(is_over_)) connection_.send_urgent(Kind::stop);
    await(has_finished_, "send the rest");
  }

  // Waits for as long as the recording lasts. The connection has the timeout.
  bool is_history_next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock,
                  [this] { return wants_history_ || must_stop_ || has_finished_ || is_over_; });
    has_history_ = false;
    return std::exchange(wants_history_, false) && !has_finished_ && !is_over_;
  }

  // Afterwards nothing more reaches the sink.
  void hang_up(const std::string& reason) {
    if (!is_set(has_finished_)) connection_.close(reason);
    if (session_) {
      ClockSync last = session_->finish();
      const std::lock_guard lock(result_mutex_);
      result_ = std::move(last);
      session_.reset();
    }
    connection_.close(reason);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_over_; });
  }

  const PeerPlan plan_;
  const Address address_;
  const Timeout for_greeting_;
  Manifest machine_;                        // set before has_identity_
  std::unique_ptr<DeliveryReader> reader_;  // set before may_deliver_

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool has_identity_ = false;
  bool may_deliver_ = false;
  bool has_started_ = false;
  bool wants_history_ = false;
  bool has_history_ = false;
  bool must_stop_ = false;
  bool has_finished_ = false;
  bool has_given_up_ = false;  // and said why
  bool is_over_ = false;       // the connection's thread has delivered its last

  std::atomic<bool> is_history_due_ = false;
  std::atomic<bool> is_in_sink_ = false;

  mutable std::mutex result_mutex_;
  std::unique_ptr<sync::Session> session_;
  ClockSync result_;  // while there is no session
  std::vector<std::int32_t> vcpu_threads_;

  Connection connection_;  // last, since its thread uses the rest
};

}  // namespace

std::unique_ptr<Peer> make_weft_peer(const PeerPlan& plan, Link link, const Address& address,
                                     Timeout for_greeting) {
  return std::make_unique<WeftPeer>(plan, std::move(link), address, for_greeting);
}

}  // namespace weft::remote
