#include "remote/sync/protocol.h"

#include <algorithm>

#include "base/error.h"
#include "capture/session/recording_clock.h"
#include "remote/sync/kvm.h"
#include "remote/sync/ptp.h"

namespace weft::sync {
namespace {

struct ProtocolInfo {
  std::string_view name;
  std::uint32_t roles;
  std::string_view clock;  // that both sides must use; empty for any
  std::unique_ptr<Protocol> (*start)(const Pairing&);
};

// The most accurate comes first.
constexpr ProtocolInfo kProtocols[] = {
    {"kvm", kHost | kGuest, kTscClock, start_kvm},
    {"ptp", kHost | kGuest | kClient, "", start_ptp},
};

bool suits(const ProtocolInfo& protocol, Role role, std::string_view clock) {
  return (protocol.roles & role) != 0 && (protocol.clock.empty() || protocol.clock == clock);
}

class SideBySide final : public Protocol {
 public:
  SideBySide(std::span<const std::string> names, const Pairing& pairing) {
    for (const ProtocolInfo& info : kProtocols) {
      if (std::ranges::find(names, info.name) == names.end()) continue;
      Runner& runner = runners_.emplace_back(Runner{info.name});
      if (suits(info, pairing.role(), pairing.recorder_clock) &&
          suits(info, kGuest, pairing.peer_clock)) {
        runner.protocol = info.start(pairing);
      } else {
        runner.failure = "it needs a guest of this machine, with the TSC as the clock of both";
      }
    }
  }

  void add_round(std::span<const Probe> probes) override {
    for (Runner& runner : runners_) {
      try {
        if (runner.failure.empty()) runner.protocol->add_round(probes);
      } catch (const Error& error) {
        runner.failure = error.what();
        // With nothing to fall back on, what the last one found before it failed still counts.
        if (&runner != &runners_.back() || !has_rounds_) runner.protocol.reset();
      }
    }
    has_rounds_ = true;
  }

  ClockSync result() const override {
    ClockSync sync;
    std::string note = runners_.empty() ? "the two sides have no protocol in common" : "";
    for (const Runner& runner : runners_) {
      if (runner.protocol) sync = runner.protocol->result();
      if (!runner.failure.empty() || !sync.is_synchronised()) {
        note += fmt::format("{}{} failed: {}", note.empty() ? "" : "; ", runner.name,
                            runner.failure.empty() ? "no probe was answered" : runner.failure);
      }
      if (sync.is_synchronised()) break;
    }
    sync.note = note;
    return sync;
  }

  bool lives_on_probes() const override {
    const auto best = std::ranges::find(runners_, "", &Runner::failure);
    return best != runners_.end() && best->protocol->lives_on_probes();
  }

 private:
  struct Runner {
    std::string_view name;
    std::unique_ptr<Protocol> protocol;
    std::string failure;
  };

  std::vector<Runner> runners_;
  bool has_rounds_ = false;
};

}  // namespace

std::vector<std::string> offered_protocols(Role role, std::string_view clock) {
  std::vector<std::string> names;
  for (const ProtocolInfo& protocol : kProtocols) {
    if (suits(protocol, role, clock)) names.emplace_back(protocol.name);
  }
  return names;
}

std::vector<std::string> agreed_protocols(std::span<const std::string> offer, Role role,
                                          std::string_view clock) {
  std::vector<std::string> names = offered_protocols(role, clock);
  std::erase_if(names,
                [&](const std::string& name) { return std::ranges::count(offer, name) == 0; });
  return names;
}

std::unique_ptr<Protocol> start_protocols(std::span<const std::string> names,
                                          const Pairing& pairing) {
  return std::make_unique<SideBySide>(names, pairing);
}

}  // namespace weft::sync
