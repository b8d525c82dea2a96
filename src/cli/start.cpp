#include <poll.h>

#include "capture/command/child.h"
#include "capture/command/signal_relay.h"
#include "capture/session/recording_clock.h"
#include "cli/kernel_options.h"
#include "ftrace/session.h"

namespace weft::cli {
namespace {

int wait_for(Child& child, const Signals& signals, SignalRelay& relay) {
  for (;;) {
    if (const std::optional<int> status = child.status()) return *status;
    pollfd watched[] = {{signals.fd(), POLLIN, 0}, {relay.fd(), POLLIN, 0}};
    ::poll(watched, 2, static_cast<int>(relay.patience_ns() / 1'000'000));
    while (const std::optional<Signals::Received> signal = signals.next()) relay.take(*signal);
    relay.service();
  }
}

class Start : public Command {
 public:
  Start() {
    summary = "Start kernel tracing into the main buffer, and leave it on";
    example = "sudo weft start -e sched_switch";
    operands = "[--] [COMMAND...]";
    runs_a_program = true;
    add_kernel_options(*this, kernel_);
    // These are about draining and the file, and `start` does neither.
    for (const char* name :
         {"-o", "-a", "-m", "-r", "-s", "--date", "--file-version", "--compression"}) {
      std::erase_if(options, [name](const Option& option) { return option.names == name; });
      refused_options.emplace_back(name);
    }
    options.push_back({"-C", "CLOCK", "The trace clock (default: as it is)",
                       [this](const std::string& name) { clock_ = name; }});
  }

  int run(const std::vector<std::string>& command) override {
    if (!kernel_.wanted()) fail_usage("nothing to trace\nAdd --kernel, -e or -p.");
    check_kernel_options(kernel_, !command.empty());
    if (kernel_.tsc2nsec && !clock_.empty() && clock_ != kTscClock) {
      fail_usage("--tsc2nsec needs the clock {}, not {}", kTscClock, clock_);
    }
    const Signals signals(!command.empty());
    std::optional<Child> child;
    std::optional<SignalRelay> relay;
    if (!command.empty())
      relay.emplace(child.emplace(command, Child::Tracing{}, Account::find(""), signals), command);
    try {
      ftrace::Session session(
          kernel_.ftrace,
          {.clock = kernel_.tsc2nsec ? kTscClock : clock_, .top_level = true, .permanent = true});
      session.arm(child ? child->pid() : 0);
      session.start();
      if (child) child->run();
      session.changes().keep();
    } catch (const LaunchError& error) {
      tell_user(error.what());
      return error.status;
    }
    return child && relay ? wait_for(*child, signals, *relay) : 0;
  }

 private:
  KernelOptions kernel_;
  std::string clock_;
};

const Registration<Start> start_command("start", 60);

}  // namespace
}  // namespace weft::cli
