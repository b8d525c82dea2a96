// bench_sync CPUS shared|per-cpu ROUND_TRIP_US
// Prints the seconds that synchronising adds to the start and the end of a recording, with a
// simulated guest.

#include <fmt/core.h>

#include <string>

#include "capture/session/recording_clock.h"
#include "remote/sync/session.h"
#include "remote/sync/simulated_peer_testing.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  weft::sync::SimulatedPeer guest;
  guest.description.cpus = std::stoi(argv[1]);
  guest.description.is_per_cpu = std::string(argv[2]) == "per-cpu";
  guest.one_way_ns = std::stoll(argv[3]) * 500;
  // Moving to another CPU means waking a halted vCPU.
  guest.work_ns = guest.description.is_per_cpu ? 200'000 : 5'000;

  const std::string clock = weft::start_clock("").name;
  const std::int64_t start = weft::monotonic_ns();
  const weft::ClockSync sync =
      weft::sync::Session(guest, weft::sync::open_trace_clock(clock), {}).finish();
  fmt::print("{}\n", static_cast<double>(weft::monotonic_ns() - start) / 1e9);
  return sync.error_for(guest.description.cpus - 1) != nullptr ? 0 : 1;
}
