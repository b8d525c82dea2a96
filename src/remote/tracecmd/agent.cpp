#include "remote/tracecmd/agent.h"

#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "capture/command/signals.h"
#include "capture/kernel/kernel_capture.h"
#include "capture/kernel/sink.h"
#include "capture/session/machine.h"
#include "remote/request_check.h"
#include "remote/sync/protocol.h"
#include "remote/tracecmd/guest_sync.h"
#include "remote/tracecmd/metadata.h"

namespace weft::remote::tracecmd {
namespace {

class Session : KernelSink {
 public:
  Session(Fd control, const Request& request, const Entrance& door, int stop)
      : request_(request), door_(door), stop_(stop), control_(std::move(control), -1) {}

  void run(const PeerOptions& options) {
    KernelCapture capture(options.kernel, {.clock = options.clock, .sink = this});
    // The recorder starts its command once it has the metadata, so tracing starts before the end
    // of that. The threads that drain wait for their connections, however this block is left.
    try {
      capture.start(0);
      control_.send({Command::fin_data});
      for (const Fd& listener : std::exchange(data_listeners_, {}))
        data_.emplace_back(accept(listener), -1);
    } catch (...) {
      data_.clear();
      accepted_.raise();
      throw;
    }
    accepted_.raise();

    await_close(capture);
    capture.stop();
    if (const std::optional<std::string> failure = capture.failure()) throw Error(*failure);
    // After the response, the recorder reads only what has already arrived.
    for (const Connection& cpu : data_) cpu.await_delivery();
    data_.clear();
    control_.send({Command::close_response});
    if (sync_ && !is_stopped()) sync_->await_end();
  }

 private:
  // Tracefs is set up, and tracing is still off.
  void kernel_setup(const KernelSetup& setup) override {
    Response response{.page_size = setup.buffers.at(0).layout().size, .trace_id = random_token()};
    const std::string metadata = describe_this_kernel(setup, response.trace_id);
    for (std::uint32_t cpu = 0; cpu < setup.cpu_count; ++cpu)
      response.data_ports.push_back(door_.port_of(data_listeners_.emplace_back(door_.listen(0))));
    respond_and_sync(std::move(response), setup);
    for (std::size_t at = 0; at < metadata.size(); at += kLargestMessage - kHeaderSize) {
      control_.send({Command::send_data, "", metadata.substr(at, kLargestMessage - kHeaderSize)},
                    kSetupPatience);
    }
  }

  void kernel_subbuffers(std::uint32_t, std::uint32_t cpu, Bytes subbuffers) override {
    while (!accepted_.is_raised(kLongPatience)) continue;
    if (cpu < data_.size()) data_[cpu].write(subbuffers, kLongPatience);
  }

  // The protocol carries nothing but sub-buffers once tracing has begun.
  void kernel_tasks(std::span<const dat::TaskName>) override {}
  void kernel_symbols(std::string_view, std::string_view) override {}
  void kernel_ending(const KernelEnding&) override {}

  void respond_and_sync(Response response, const KernelSetup& setup) {
    const std::vector<std::string> agreed =
        sync::agreed_protocols(request_.protocols, sync::kGuest, setup.clock);
    std::unique_ptr<sync::TraceClock> clock;
    try {
      if (!agreed.empty()) clock = sync::open_trace_clock(setup.clock);
    } catch (const Error& error) {
      tell_user(fmt::format("this recording has no time sync: {}", error.what()));
    }
    if (!clock) return control_.send(to_message(response));
    const Fd listener = door_.listen(0);
    response.protocol = agreed[0];
    response.sync_port = door_.port_of(listener);
    control_.send(to_message(response));
    sync_.emplace(accept(listener), agreed[0], std::move(clock), setup.cpu_count);
    // The metadata would delay the probes.
    sync_->await_first_round();
  }

  // Returns whether `fd` is readable. The control connection's end, or a stop, also ends the wait.
  bool wait_for(int fd, Timeout timeout) const {
    pollfd watched[] = {{fd, POLLIN, 0}, {control_.fd(), POLLRDHUP, 0}, {stop_, POLLIN, 0}};
    TEMP_FAILURE_RETRY(::poll(watched, 3, static_cast<int>(timeout.count())));
    if (watched[0].revents == 0 && watched[1].revents != 0) fail("the connection closed");
    return watched[0].revents != 0;
  }

  bool is_stopped() const {
    pollfd watched{stop_, POLLIN, 0};
    return ::poll(&watched, 1, 0) > 0;
  }

  Fd accept(const Fd& listener) const {
    const auto deadline = std::chrono::steady_clock::now() + kSetupPatience;
    while (!is_stopped() && std::chrono::steady_clock::now() < deadline) {
      if (!wait_for(listener.get(), kPatience)) continue;
      if (Fd socket = door_.accept(listener)) return socket;
    }
    fail("it did not connect to port {}", door_.port_of(listener));
  }

  void await_close(const KernelCapture& capture) {
    constexpr Timeout kLookForFailure{250};
    while (!capture.failure() && !is_stopped()) {
      if (!control_.has_input({}) && !wait_for(control_.fd(), kLookForFailure)) continue;
      const Command command = control_.receive().command;
      if (command == Command::close) return;
      if (command != Command::not_supported) control_.send({Command::not_supported});
    }
  }

  const Request& request_;
  const Entrance& door_;
  int stop_;
  Connection control_;
  std::optional<GuestSync> sync_;
  std::vector<Fd> data_listeners_;
  Flag accepted_;
  std::vector<Connection> data_;  // the draining threads' alone, from `accepted_` to their end
};

}  // namespace

std::optional<Request> take_request(Fd& control) {
  Connection recorder(std::move(control), -1);
  std::optional<Request> request;
  if (!recorder.is_from_weft(kPatience)) request = decode_request(recorder.receive());
  control = recorder.release();
  return request && request->is_from_weft ? std::nullopt : request;
}

void serve(Fd control, const Request& request, const Entrance& door, const ArgumentParser& parse) {
  PeerOptions options = parse(request.arguments);
  check_from_peer(options.kernel);
  if (!options.kernel.wanted()) fail("it asked for no event and no tracer");
  if (options.kernel.ftrace.buffers.size() > 1) fail("trace-cmd's protocol has no room for -B");
  if (options.clock.empty()) options.clock = "local";
  if (!is_clock_name(options.clock)) fail("it asked for a clock that cannot exist");
  const Signals signals;
  Session(std::move(control), request, door, signals.fd()).run(options);
}

}  // namespace weft::remote::tracecmd
