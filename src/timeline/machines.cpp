#include "timeline/machines.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "timeline/peer_clock.h"
#include "timeline/placement.h"

namespace weft {
namespace {

// What weft wrote into a peer's trace.dat.
std::optional<PeerRecord> own_record(const Trace& trace, Problems& problems) {
  if (!trace.peer_record) return std::nullopt;
  try {
    return decode_peer(*trace.peer_record);
  } catch (const Error& error) {
    problems.damaged(fmt::format("{}: its WEFT_PEER is damaged: {}\nNo error bound is known.",
                                 trace.path, error.what()));
    return std::nullopt;
  }
}

struct Listing {
  const Part* host;
  Guest guest;
};

std::vector<std::int32_t> threads_of(const Guest& guest) {
  std::vector<std::int32_t> threads(guest.cpus.size(), kNoThread);
  for (const Guest::Cpu& cpu : guest.cpus) {
    if (cpu.number < threads.size() && cpu.host_thread > 0) threads[cpu.number] = cpu.host_thread;
  }
  return threads;
}

void forget_unknown_vcpus(Machine& peer) {
  if (std::ranges::none_of(peer.vcpu_threads, [](std::int32_t thread) { return thread > 0; }))
    peer.vcpu_threads.clear();
}

// A trace.dat that is given as such is a peer's if it has a shift table, or a host lists it.
std::optional<Machine> peer_in_file(const Trace& trace, const Guest* listed, Problems& problems) {
  if (std::optional<PeerRecord> record = own_record(trace, problems))
    return machine_of_peer(std::move(*record));
  const ShiftTable* table = trace.shift_table();
  if (table == nullptr && listed == nullptr) return std::nullopt;
  Machine peer{.name = trace.host, .is_peer = true};
  if (listed != nullptr) {
    if (!listed->name.empty()) peer.name = listed->name;
    peer.vcpu_threads = threads_of(*listed);
    forget_unknown_vcpus(peer);
  }
  if (table == nullptr || std::ranges::all_of(table->cpus, &std::vector<ShiftSample>::empty)) {
    peer.unsynchronised = "its file has no clock samples";
    return peer;
  }
  const auto sync = std::make_shared<const ClockSync>(ClockSync{.table = *table});
  peer.shift = {sync, &sync->table};
  peer.clock = PeerClock{.sync = sync};
  return peer;
}

class Assigner {
 public:
  Assigner(Timeline& timeline, Problems& problems) : timeline_(timeline), problems_(problems) {
    for (const Part& part : timeline.parts) {
      if (part.machine != kNoMachine && timeline.machine_of(part).is_peer) continue;
      for (Guest& guest : part.trace->guests()) listings_.push_back({&part, std::move(guest)});
    }
  }

  void assign() {
    std::vector<std::pair<std::size_t, const Part*>> hosts;  // of the peers in plain files
    for (Part& part : timeline_.parts) {
      if (part.machine != kNoMachine) continue;
      const Listing* listing = listing_of(part);
      std::optional<Machine> peer =
          peer_in_file(*part.trace, listing != nullptr ? &listing->guest : nullptr, problems_);
      if (!peer) {
        part.machine = find_or_add_machine(timeline_, part.host, part.trace->clock.boot_id);
        continue;
      }
      part.host = peer->name;
      if (peer->name.empty()) peer->name = timeline_.input_of(part).name;
      warn_of_unsynchronised(*peer, problems_);
      part.machine = timeline_.machines.size();
      timeline_.machines.push_back(std::move(*peer));
      hosts.emplace_back(part.machine,
                         listing != nullptr ? listing->host : shift_target(timeline_, part));
    }
    for (const auto& [peer, host] : hosts) {
      if (host != nullptr) timeline_.machines[peer].recorder = host->machine;
    }
  }

 private:
  const Listing* listing_of(const Part& part) const {
    const std::uint64_t id = part.trace->clock.trace_id;
    const auto found = std::ranges::find_if(listings_, [&](const Listing& listing) {
      return id != 0 && listing.guest.trace_id == id && listing.host != &part;
    });
    return found != listings_.end() ? &*found : nullptr;
  }

  Timeline& timeline_;
  Problems& problems_;
  std::vector<Listing> listings_;
};

// Two counters of one kind are never calibrated quite alike, and that is no drift.
std::optional<Scale> own_scale(const Machine& peer, const Input& input) {
  if (!peer.manifest || !input.manifest) return std::nullopt;
  const Scale& scale = peer.manifest->clock.scale;
  const double ratio = static_cast<double>(scale.frequency()) /
                       static_cast<double>(input.manifest->clock.scale.frequency());
  return std::abs(ratio - 1) > 1e-3 ? std::optional(scale) : std::nullopt;
}

}  // namespace

Machine machine_of_peer(PeerRecord record) {
  Machine peer{.name = std::move(record.name),
               .is_peer = true,
               .vcpu_threads = std::move(record.vcpu_threads),
               .ended_early = std::move(record.ended_early)};
  forget_unknown_vcpus(peer);
  if (!record.sync.is_synchronised()) {
    peer.unsynchronised = record.sync.note.empty() ? "no reason was recorded" : record.sync.note;
    return peer;
  }
  const auto sync = std::make_shared<const ClockSync>(std::move(record.sync));
  peer.shift = {sync, &sync->table};
  peer.clock = PeerClock{.protocol = sync->protocol, .sync = sync};
  return peer;
}

std::size_t find_or_add_machine(Timeline& timeline, const std::string& name,
                                const std::string& boot_id) {
  const auto is_it = [&](const Machine& machine) {
    if (machine.is_peer) return false;
    if (!boot_id.empty() && !machine.boot_id.empty()) return boot_id == machine.boot_id;
    return name == machine.name;
  };
  const auto found = std::ranges::find_if(timeline.machines, is_it);
  if (found != timeline.machines.end()) return found - timeline.machines.begin();
  timeline.machines.push_back({.name = name, .boot_id = boot_id});
  return timeline.machines.size() - 1;
}

void assign_machines(Timeline& timeline, Problems& problems) {
  Assigner(timeline, problems).assign();
}

void lay_out_peer_clocks(Timeline& timeline, std::span<const std::size_t> listed_by) {
  for (std::size_t index = 0; index < listed_by.size(); ++index) {
    Machine& peer = timeline.machines[index];
    const Input& input = timeline.inputs[listed_by[index]];
    if (!peer.clock) continue;
    const auto time_of = [&](Ticks ticks) { return input.time_of(ticks); };
    peer.clock = peer_clock_of(peer.clock->sync, time_of, own_scale(peer, input));
  }
  for (const Part& part : timeline.parts) {
    Machine& peer = timeline.machines[part.machine];
    if (!peer.clock || part.machine < listed_by.size()) continue;
    TimeOptions unshifted = part.time;
    unshifted.shift = &no_shift();
    peer.clock = peer_clock_of(peer.clock->sync, [&](Ticks ticks) {
      return part.trace->time_of(static_cast<std::uint64_t>(ticks), unshifted).value_or(0);
    });
  }
}

void warn_of_unsynchronised(const Machine& peer, Problems& problems) {
  if (peer.is_synchronised()) return;
  problems.warn(
      fmt::format("{} is not synchronised: {}\nIts place in time is a guess, so the order of its "
                  "events among the others means little.",
                  peer.name, peer.unsynchronised));
}

}  // namespace weft
