#include "remote/tracecmd/peer.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/units.h"
#include "capture/session/recording_clock.h"
#include "ftrace/cpu_buffer.h"
#include "remote/tracecmd/arguments.h"
#include "remote/tracecmd/cpu_streams.h"
#include "remote/tracecmd/host_sync.h"
#include "remote/tracecmd/metadata.h"

namespace weft::remote::tracecmd {
namespace {

constexpr std::size_t kLargestMetadata = 64 << 20;

std::string kvm_directory_of(const Address& address) {
  return address.vm ? address.vm->kvm_directory : "";
}

// Only KVM tells the rate of the agent's TSC, so other agents count in nanoseconds.
std::string clock_for(const PeerPlan& plan, const Address& address) {
  if (!plan.options.clock.empty()) return plan.options.clock;
  const bool suits_kvm = plan.clock.name == kTscClock && !kvm_directory_of(address).empty();
  return plan.insists_on_clock || suits_kvm ? plan.clock.name : "mono";
}

class StockPeer : public Peer {
 public:
  StockPeer(PeerPlan plan, Address address, Opening opening, Fd control)
      : plan_(std::move(plan)),
        address_(std::move(address)),
        opening_(std::move(opening)),
        control_(std::move(control), abandoned_.fd()) {}

  ~StockPeer() override { abandoned_.raise(); }

  PeerIdentity connect() override {
    const Response response = decode_response(control_.receive());
    const auto cpus = static_cast<std::uint32_t>(response.data_ports.size());
    // The agent waits for each of these for ever, so they come before anything that can fail.
    std::optional<Connection> sync;
    if (!response.protocol.empty()) sync = open(response.sync_port);
    if (!opening_.objection.empty()) throw Error(opening_.objection);
    ftrace::make_room_for_buffers(cpus);
    for (const std::uint32_t port : response.data_ports) data_.push_back(open(port));
    if (sync) start_sync(std::move(*sync), response.protocol, cpus);

    metadata_ = decode_metadata(receive_metadata());
    if (address_.vm) vcpu_threads_ = remote::vcpu_threads(*address_.vm);
    KernelSetup& setup = metadata_.setup;
    if (setup.clock != opening_.clock)
      fail("it traces with the clock \"{}\", and not {}", setup.clock, opening_.clock);
    setup.cpu_count = cpus;
    setup.file = plan_.options.kernel.file;
    RecordingClock clock{.name = setup.clock};
    if (clock.name == kTscClock)
      clock.scale = sync_ ? Scale::for_frequency(sync_->guest_hertz()) : plan_.clock.scale;
    return {
        .machine = {.host = metadata_.host, .cpu_count = cpus, .clock = clock, .has_kernel = true},
        .name = address_.name};
  }

  void run(PeerSink& sink) override {
    sink.kernel_setup(metadata_.setup);
    sink.kernel_symbols(metadata_.kallsyms, metadata_.printk_formats);
    sink.kernel_tasks(metadata_.tasks);
    CpuStreams streams(std::move(data_), metadata_.setup.buffers[0].layout().size, sink);
    metadata_ = {};
    if (!plan_.options.attach.empty() || plan_.options.program.chooses_events())
      sink.remark("it is trace-cmd's agent, which has no program events");

    try {
      await_start(streams);
      sink.started();
      record(streams, sink);
      control_.send({Command::close});
      streams.read_to_ends(abandoned_);
    } catch (const Error&) {
      // An agent that is still there stops tracing when this connection ends.
      control_.release();
      if (sync_) sync_->finish();
      streams.take_what_has_come();
      throw;
    }
    sink.kernel_ending({});
    if (sync_) sync_->finish();
    await_end();
  }

  void ask_for_history() override { history_wanted_ = true; }
  void stop() override { stopping_.raise(); }
  void abandon() override { abandoned_.raise(); }

  ClockSync sync() const override {
    if (has_sync_) return sync_->estimate();
    return {.note = opening_.request.protocols.empty() ? "time sync is turned off"
                                                       : "it agreed to no protocol of time sync"};
  }

  std::vector<std::int32_t> vcpu_threads() const override { return vcpu_threads_; }

 private:
  Connection open(std::uint32_t port) const {
    return {connect_to(address_, port, kPatience, abandoned_.fd()), abandoned_.fd()};
  }

  void start_sync(Connection connection, const std::string& protocol, std::uint32_t cpus) {
    if (std::ranges::count(opening_.request.protocols, protocol) == 0)
      fail("it chose the time sync \"{}\", which was not offered", protocol);
    sync_ = std::make_unique<HostSync>(
        std::move(connection), HostSync::Plan{protocol, plan_.clock.name, opening_.clock, cpus,
                                              kvm_directory_of(address_), plan_.tsync_interval_ms});
    has_sync_ = true;
  }

  std::string receive_metadata() {
    std::string bytes;
    for (const auto deadline = std::chrono::steady_clock::now() + kLongestStep;;) {
      if (std::chrono::steady_clock::now() > deadline) fail("its metadata took too long to come");
      const Message message =
          explaining_refusal([this] { return control_.receive(kSetupPatience); });
      if (message.command == Command::fin_data) return bytes;
      if (message.command != Command::send_data || message.tail.empty())
        fail("it broke off its metadata");
      bytes += message.tail;
      if (bytes.size() > kLargestMetadata)
        fail("its metadata is past the limit of {}", format_size(kLargestMetadata));
    }
  }

  // The protocol has no message for an error.
  template <class Step>
  Message explaining_refusal(Step step) const {
    try {
      return step();
    } catch (const Error& error) {
      if (abandoned_.is_raised()) throw;
      throw PeerRefusal(fmt::format(
          "{}, before it began to trace\n"
          "It is trace-cmd's agent, which prints the reason there. It may lack an event.",
          error.what()));
    }
  }

  // Nor has it one for the start. But the agent reads no command until it is tracing, and then
  // refuses all but one.
  void await_start(CpuStreams& streams) {
    control_.send({Command::resume});
    const auto deadline = std::chrono::steady_clock::now() + kLongPatience;
    while (!control_.has_input({}) && std::chrono::steady_clock::now() < deadline)
      streams.read_some({control_.fd(), abandoned_.fd()}, kPatience);
    if (explaining_refusal([this] { return control_.receive(); }).command != Command::not_supported)
      fail("it sent a message out of turn");
  }

  void record(CpuStreams& streams, PeerSink& sink) {
    constexpr Timeout kLookForRequests{50};
    while (!stopping_.is_raised()) {
      streams.read_some({control_.fd(), stopping_.fd(), abandoned_.fd()}, kLookForRequests);
      if (control_.has_input({})) {
        control_.receive();
        fail("it sent a message out of turn");
      }
      // The agent keeps no history: it sends each sub-buffer as it fills.
      if (history_wanted_.exchange(false)) {
        if (sync_) sync_->make_round();
        streams.take_what_has_come();
        sink.history_complete();
      }
    }
  }

  // Until the agent has reset its tracefs and left, it turns the next recorder away.
  void await_end() {
    try {
      if (control_.receive(kLongPatience).command == Command::close_response) control_.receive();
    } catch (const Error&) {
      // The end of the stream, as expected; and every event has arrived in any case.
    }
  }

  const PeerPlan plan_;
  const Address address_;
  const Opening opening_;
  Flag stopping_;
  Flag abandoned_;
  std::atomic<bool> history_wanted_ = false;
  Connection control_;
  std::vector<Connection> data_;
  std::unique_ptr<HostSync> sync_;
  std::atomic<bool> has_sync_ = false;  // for other threads: sync_ is set, and stays
  Metadata metadata_;
  std::vector<std::int32_t> vcpu_threads_;
};

}  // namespace

Opening opening_for(const PeerPlan& plan, const Address& address) {
  Opening opening{{.trace_id = plan.trace_id, .is_from_weft = true}, clock_for(plan, address)};
  Request request = opening.request;
  if (plan.tsync_interval_ms.value_or(0) >= 0) {
    const bool is_host = !kvm_directory_of(address).empty() && plan.clock.name == opening.clock;
    request.protocols =
        sync::offered_protocols(is_host ? sync::kHost : sync::kClient, opening.clock);
  }
  try {
    request.arguments = arguments_for(plan.options.kernel, opening.clock);
    encode(to_message(request));
    opening.request = std::move(request);
  } catch (const Error& error) {
    opening.objection = error.what();
    opening.request.arguments = {"-C", "local"};
  }
  return opening;
}

bool reaches_weft(Fd& control, const Opening& opening, int cancel) {
  Connection agent(std::move(control), cancel);
  agent.send(to_message(opening.request));
  const bool is_weft = agent.is_from_weft(2 * kPatience);
  control = agent.release();
  return is_weft;
}

std::unique_ptr<Peer> make_peer(PeerPlan plan, Address address, Opening opening, Fd control) {
  return std::make_unique<StockPeer>(std::move(plan), std::move(address), std::move(opening),
                                     std::move(control));
}

}  // namespace weft::remote::tracecmd
