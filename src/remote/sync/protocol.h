#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clock/clock_sync.h"
#include "clock/probe.h"

namespace weft::sync {

// What a machine is to the other. The recorder is a host or a client.
enum Role : std::uint32_t { kHost = 1, kGuest = 2, kClient = 4 };

// What the recorder knows about the two machines.
struct Pairing {
  std::string recorder_clock;
  std::string peer_clock;
  ClockRates rates;
  std::uint32_t peer_cpus = 1;
  bool is_per_cpu = false;     // the peer's CPUs may disagree about the time
  std::string kvm_directory;   // in debugfs; empty unless the peer is a guest
  std::function<Ticks()> now;  // reads the recorder's clock

  Role role() const { return kvm_directory.empty() ? kClient : kHost; }
};

// One way to relate a peer's clock to the recorder's. It runs on the recorder.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // Takes a measurement. `probes` were made just now, one after the other; a protocol that does
  // not live on them checks itself against them. Throws an Error if the protocol has failed.
  virtual void add_round(std::span<const Probe> probes) = 0;
  // From the rounds so far. It is not synchronised if they were of no use.
  virtual ClockSync result() const = 0;
  // If not, a few are enough, and the peer is disturbed less.
  virtual bool lives_on_probes() const { return true; }
};

// The names of the protocols that suit one side, the most accurate first.
std::vector<std::string> offered_protocols(Role role, std::string_view clock);

// Those of the other side's offer that suit this side too, the most accurate first.
std::vector<std::string> agreed_protocols(std::span<const std::string> offer, Role role,
                                          std::string_view clock);

// Runs the named protocols side by side, so that if one fails, the next has the whole recording.
// The result is the first one's that works, with a note on those before it. add_round() never
// throws.
std::unique_ptr<Protocol> start_protocols(std::span<const std::string> names,
                                          const Pairing& pairing);

}  // namespace weft::sync
