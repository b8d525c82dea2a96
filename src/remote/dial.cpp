#include "remote/dial.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "remote/tcp.h"
#include "remote/tracecmd/peer.h"
#include "remote/via.h"
#include "remote/weft_peer.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;

constexpr Timeout kForConnecting = 10s;
constexpr Timeout kForAgentsGreeting = 20s;
constexpr Timeout kForPassword = 2min;

// Which kind of peer it is shows only once it has been reached.
class DialledPeer final : public Peer {
 public:
  explicit DialledPeer(PeerPlan plan) : plan_(std::move(plan)) {}

  ~DialledPeer() override { leave_terminal(); }

  PeerIdentity connect() override {
    return plan_.options.via.empty() ? connect_to_address() : connect_via_command();
  }

  void run(PeerSink& sink) override { reached_->run(sink); }
  void ask_for_history() override { reached_->ask_for_history(); }
  void stop() override { reached_->stop(); }
  ClockSync sync() const override { return reached_->sync(); }
  std::vector<std::int32_t> vcpu_threads() const override { return reached_->vcpu_threads(); }

  void abandon() override {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
    cancel_.raise();
    if (reached_) reached_->abandon();
  }

 private:
  PeerIdentity connect_with(std::unique_ptr<Peer> peer) {
    {
      const std::lock_guard lock(mutex_);
      reached_ = std::move(peer);
      if (is_abandoned_) reached_->abandon();
    }
    return reached_->connect();
  }

  PeerIdentity connect_to_address() {
    const Address address = find_peer(plan_.options.address);
    Fd socket;
    try {
      socket = connect_to(address, address.port, kForConnecting, cancel_.fd());
    } catch (const SystemError& error) {
      fail("{}\nStart `weft agent{}` there.", error.what(), address.cid ? "" : " -N THIS-HOST");
    } catch (const UnknownHost& error) {
      fail("{}\nNo guest with a vsock has that name either. For a guest, try NAME@CID.",
           error.what());
    }
    const tracecmd::Opening opening = tracecmd::opening_for(plan_, address);
    bool is_weft = false;
    try {
      is_weft = tracecmd::reaches_weft(socket, opening, cancel_.fd());
    } catch (const Error& error) {
      fail(
          "{}\nAn agent serves only the machine that its -N names, or else its host; and "
          "trace-cmd's serves one recorder at a time.",
          error.what());
    }
    return connect_with(
        is_weft ? make_weft_peer(plan_, Link(std::move(socket)), address, kForAgentsGreeting)
                : tracecmd::make_peer(plan_, address, opening, std::move(socket)));
  }

  // Two commands that asked for passwords at once would each get part of what is typed. After a
  // failure the turn is kept, since the recording is off and no other should ask.
  void await_turn_at_terminal() {
    for (; terminal_is_taken.exchange(true); std::this_thread::sleep_for(5ms)) {
      const std::lock_guard lock(mutex_);
      if (is_abandoned_) fail("weft was told to wait no longer");
    }
    has_terminal_ = true;
  }

  void leave_terminal() {
    if (std::exchange(has_terminal_, false)) terminal_is_taken = false;
  }

  PeerIdentity connect_via_command() {
    if (is_in_foreground()) await_turn_at_terminal();
    command_ = std::make_unique<ViaCommand>(plan_.options.via, has_terminal_);
    try {
      PeerIdentity identity = connect_with(make_weft_peer(
          plan_, command_->take_link(), {}, has_terminal_ ? kForPassword : kForAgentsGreeting));
      leave_terminal();
      return identity;
    } catch (const NoAgent& error) {
      // Only a command that closed its output can have ended for a reason of its own.
      const std::optional<int> status =
          error.what() == kClosed ? command_->wait_for_status(5s) : std::nullopt;
      fail(
          "{}{}\n`{} weft agent --stdio` must run weft there, and pass its input and output on "
          "unchanged: with no terminal, and with -i for docker.",
          status ? fmt::format("the command ended with status {}", *status) : error.what(),
          error.last_line.empty() ? "" : "\nIts last output: " + error.last_line,
          plan_.options.via);
    }
  }

  static inline std::atomic<bool> terminal_is_taken = false;

  const PeerPlan plan_;
  const Flag cancel_;
  std::mutex mutex_;
  bool is_abandoned_ = false;
  bool has_terminal_ = false;
  std::unique_ptr<ViaCommand> command_;  // outlives the link
  std::unique_ptr<Peer> reached_;
};

}  // namespace

std::unique_ptr<Peer> make_peer(const PeerPlan& plan) {
  return std::make_unique<DialledPeer>(plan);
}

}  // namespace weft::remote
