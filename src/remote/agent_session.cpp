#include "remote/agent_session.h"

#include "remote/agent_capture.h"
#include "remote/agent_server.h"
#include "remote/connection.h"
#include "remote/delivery.h"
#include "remote/sync/session.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;

constexpr Timeout kForGreeting = 30s;
// Someone may be typing another peer's password.
constexpr Timeout kForStart = 10min;
// Less than a listener gives its sessions, so that this machine is still put back.
constexpr Timeout kForStop = 20s;

class AgentSession {
 public:
  explicit AgentSession(Link link)
      : connection_(std::move(link), kForGreeting,
                    {[this](const Message& message) { take(message); }, [this] { wake(); }}) {}

  ~AgentSession() {
    connection_.close("the session is over");
    if (answerer_.joinable()) answerer_.join();
  }

  bool run() {
    bool succeeded = true;
    try {
      record();
      connection_.send_bulk(Kind::finished);
    } catch (const std::exception& error) {
      connection_.send_bulk(Kind::failure, bytes_of(error.what()));
      succeeded = false;
    }
    // The recorder hangs up after its last probes, which may be behind much data.
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kForStart, [this] { return connection_.ending().has_value(); });
    return succeeded;
  }

 private:
  void take(const Message& message) {
    if (const std::lock_guard lock(mutex_); message.kind == Kind::request && !has_request_) {
      request_ = as_text(message.payload);
      has_request_ = true;
    } else if (message.kind == Kind::start) {
      may_start_ = true;
    } else if (message.kind == Kind::send_history) {
      wants_history_ = true;
    } else if (message.kind == Kind::stop) {
      must_stop_ = true;
    } else {
      fail("it sent a message of kind {}, which has no place here", static_cast<int>(message.kind));
    }
    wake();
  }

  void wake() {
    const std::lock_guard lock(mutex_);
    wake_.raise();
    changed_.notify_all();
  }

  void throw_if_over() const {
    if (const std::optional<std::string> reason = connection_.ending()) throw Error(*reason);
  }

  void wait_for(const bool& flag, Timeout timeout, const char* what) {
    std::unique_lock lock(mutex_);
    const auto deadline = Connection::Clock::now() + timeout;
    while (!changed_.wait_for(lock, 100ms, [&] { return flag || connection_.ending(); })) {
      if (was_told_to_end(signals_)) fail("its agent was told to end");
      if (Connection::Clock::now() > deadline) fail("the recorder sent no {}", what);
    }
    throw_if_over();
  }

  void answer_probes(const Manifest& machine) {
    try {
      const std::shared_ptr<sync::TraceClock> clock = sync::open_trace_clock(machine.clock.name);
      answerer_ = std::thread([this, clock, cpus = machine.cpu_count] {
        sync::answer_session(connection_, *clock, cpus);
      });
    } catch (const Error& error) {
      clock_problem_ = error.what();
    }
  }

  void record() {
    wait_for(has_request_, kForGreeting, "request");
    const Request request = decode_request(bytes_of(request_));
    if (request.is_live) connection_.set_patience(kForLiveConsumer);
    DeliveryWriter sink(
        [this](Kind kind, Bytes head, Bytes body) { connection_.send_bulk(kind, head, body); });
    AgentCapture capture(request, sink);
    answer_probes(capture.machine());
    connection_.send_bulk(Kind::identity, bytes_of(encode_identity(capture.machine())));
    wait_for(may_start_, kForStart, "word to start");
    if (!clock_problem_.empty()) sink.remark(clock_problem_);
    capture.start();
    serve_until(capture, [&] { return capture.has_ended(); });
    if (capture.was_interrupted() && !must_stop_) {
      if (request.program.when_full == ring::WhenFull::overwrite) await_stop(capture, sink);
      sink.remark("its agent was told to end, and sent all that it had");
    }
    capture.finish();
  }

  // Also returns when the recorder says to stop.
  void serve_until(AgentCapture& capture, const std::function<bool()>& is_done) {
    for (;; capture.work(wake_.fd())) {
      wake_.lower();
      throw_if_over();
      const bool is_last = must_stop_ || is_done();
      if (wants_history_.exchange(false)) capture.send_history();
      if (is_last) return;
    }
  }

  void await_stop(AgentCapture& capture, PeerSink& sink) {
    sink.wants_stop();
    const auto deadline = Connection::Clock::now() + kForStop;
    serve_until(capture, [&] { return Connection::Clock::now() > deadline; });
    if (!must_stop_)
      fail("its agent was told to end, and the recorder stayed busy for {} s", kForStop / 1s);
  }

  const Signals signals_;  // before the connection's threads
  const Flag wake_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string request_;
  bool has_request_ = false;
  bool may_start_ = false;
  std::atomic<bool> wants_history_ = false;
  std::atomic<bool> must_stop_ = false;
  std::string clock_problem_;
  std::thread answerer_;
  Connection connection_;  // last, since its thread uses the rest
};

}  // namespace

bool serve_recorder(Link link) {
  try {
    return AgentSession(std::move(link)).run();
  } catch (const Error& error) {
    fail("the agent lost its recorder: {}", error.what());
  }
}

}  // namespace weft::remote
