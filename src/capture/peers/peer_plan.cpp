#include "capture/peers/peer_plan.h"

#include <set>

#include "capture/session/machine.h"
#include "recording/peers.h"

namespace weft {

std::vector<PeerPlan> plan_peers(const RecordOptions& options, const RecordingClock& clock) {
  const std::uint64_t trace_id = random_token();
  std::vector<PeerPlan> plans;
  for (PeerOptions peer : options.peers) {
    peer.program.when_full = options.program.when_full;
    peer.kernel.file = options.kernel.file;
    plans.push_back({.options = std::move(peer),
                     .clock = clock,
                     .insists_on_clock = !options.clock.empty(),
                     .trace_id = trace_id,
                     .tsync_interval_ms = options.tsync_interval_ms,
                     .traces_own_kernel = options.kernel.wanted()});
  }
  return plans;
}

std::vector<std::string> name_peers(const std::string& host, std::span<const PeerOptions> options,
                                    std::span<const PeerIdentity> identities) {
  std::set<std::string> taken{host};
  std::vector<std::string> names(options.size());
  const auto claim = [&](std::size_t index, const std::string& wanted) {
    const std::string stem = peer_name_from(wanted);
    names[index] = stem;
    for (int number = 2; !taken.insert(names[index]).second; ++number)
      names[index] = peer_name_from(fmt::format("{}-{}", stem.substr(0, 48), number));
  };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!options[i].name.empty()) claim(i, options[i].name);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const PeerIdentity& identity = identities[i];
    if (names[i].empty()) claim(i, identity.name.empty() ? identity.machine.host : identity.name);
  }
  return names;
}

}  // namespace weft
