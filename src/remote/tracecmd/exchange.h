#pragma once

#include <optional>
#include <string>

#include "clock/probe.h"
#include "remote/sync/trace_clock.h"
#include "remote/tracecmd/connection.h"

// trace-cmd's time sync. The host names a CPU, the guest moves there, and the two go through one
// exchange of the protocol that they agreed on. All these throw an Error if the other side fails.
namespace weft::remote::tracecmd {

// As the host. Each gives what the exchange proves about the guest's clock, if anything.
// `to_begin` is how long the guest may take to come to its turn.
std::optional<Probe> lead_ptp(Connection& guest, sync::TraceClock& clock, std::uint32_t cpu,
                              Timeout to_begin);
std::optional<Probe> lead_kvm(Connection& guest, sync::TraceClock& clock, std::uint32_t cpu,
                              Timeout to_begin);
void end_exchanges(const Connection& guest);

// As the guest. The CPU of the next exchange; nothing if the host has finished.
std::optional<std::uint32_t> receive_turn(Connection& host);
// `series` counts exchanges from 1.
void follow_ptp(Connection& host, sync::TraceClock& clock, std::uint32_t series);
void follow_kvm(Connection& host, sync::TraceClock& clock);

}  // namespace weft::remote::tracecmd
