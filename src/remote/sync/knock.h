#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "clock/probe.h"

// The way into a guest is slower than the way out, since it takes an interrupt and often a wake-up,
// and no probe through the link can see by how much. So a guest also knocks while it answers: it
// runs a CPUID instruction that carries the probe's token. That leaves the guest at once, and its
// host's kernel notes the time, which makes a round trip as short as one exit.
namespace weft::sync {

// Does nothing where there is no hypervisor to hear it.
void knock(std::uint32_t token);

// `probe`, given that its knock was heard at `heard`, and at most `lead` ticks before the peer read
// its clock. Unchanged if the probe rules that out.
Probe narrowed(Probe probe, Ticks heard, std::uint64_t lead);

// The knocks of this machine's guests. One thread at a time uses it.
class KnockLog {
 public:
  using Times = std::unordered_map<std::uint32_t, Ticks>;  // by token

  virtual ~KnockLog() = default;
  // Those since the last call. Some may be missing.
  virtual Times take() = 0;
};

// Listens through a private ftrace instance. Null if this machine or this user cannot.
std::unique_ptr<KnockLog> open_knock_log(const std::string& clock);

}  // namespace weft::sync
