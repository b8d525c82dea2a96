#include "capture/peers/join_peers.h"

#include "capture/session/machine.h"
#include "ctf/reader.h"
#include "dat/reader.h"
#include "dat/restate.h"
#include "event/time_range.h"
#include "recording/origin.h"

namespace weft {
namespace {

// The traces in one machine's directory that can be opened. Its readers will say what is wrong
// with the others.
struct MachineFiles {
  MachineFiles(const std::string& directory, Problems& problems) {
    try {
      kernel = dat::open_trace(directory + kKernelFile, problems);
      all.push_back(kernel.get());
    } catch (const Error&) {
    }
    try {
      programs = ctf::open_traces(directory + kUserDirectory, problems);
      for (const auto& trace : programs) all.push_back(trace.get());
    } catch (const Error&) {
    }
  }

  std::unique_ptr<Trace> kernel;
  std::vector<std::unique_ptr<Trace>> programs;
  std::vector<const Trace*> all;
  std::uint64_t trace_id = random_token();
};

struct JoinedPeer {
  const PeerRecord& record;
  MachineFiles files;
  RecordingClock clock;
};

RecordingClock clock_of_peer(const std::string& directory, const MachineFiles& files,
                             const RecordingClock& recorder) {
  try {
    return read_manifest(directory).clock;
  } catch (const Error&) {
    return assumed_clock(files.all, recorder);
  }
}

Guest as_guest(const JoinedPeer& peer) {
  Guest guest{peer.record.name, peer.files.trace_id};
  for (const std::int32_t thread : peer.record.vcpu_threads)
    guest.cpus.push_back({static_cast<std::uint32_t>(guest.cpus.size()), thread});
  return guest;
}

// For a synchronised peer with kernel events.
ShiftTable stated_shift(const JoinedPeer& peer) {
  const Trace& kernel = *peer.files.kernel;
  const auto first = static_cast<PeerTicks>(peek_first_time(kernel, {.raw = true}).value_or(0));
  return portable_table(peer.record.sync.table, kernel.cpu_count, first);
}

// A peer that is not synchronised gets no TIME_SHIFT, which would pass a guess off as measured.
dat::ClockStatement statement_of(const JoinedPeer& peer, const dat::ClockStatement& host,
                                 const RecordingClock& host_clock) {
  dat::ClockStatement statement{.trace_id = peer.files.trace_id,
                                .scale = host.scale,
                                .origin = host.origin,
                                .date = host.date,
                                .peer = encode_peer(peer.record)};
  if (peer.record.sync.is_synchronised()) {
    statement.shift = stated_shift(peer);
    statement.shift->peer_id = host.trace_id;
  } else {
    statement.scale = peer.clock.scale;
    statement.origin = peer.clock.anchor;
    statement.offset = host.scale.since(host.origin, guessed_anchor(peer.clock, host_clock));
  }
  return statement;
}

}  // namespace

std::vector<std::string> join_peers(const std::string& directory, const RecordingClock& clock,
                                    std::span<const PeerRecord> peers) {
  if (peers.empty()) return {};
  write_peers(directory, peers);

  Problems unheard([](const std::string&) {});
  const MachineFiles own(directory, unheard);
  OriginFinder finder(clock);
  for (const Trace* trace : own.all) finder.add_own(*trace);
  std::vector<JoinedPeer> joined;
  for (const PeerRecord& record : peers) {
    const std::string place = peer_directory(directory, record.name);
    JoinedPeer& peer = joined.emplace_back(JoinedPeer{record, {place, unheard}});
    peer.clock = clock_of_peer(place, peer.files, clock);
    const ShiftTable shift =
        record.sync.is_synchronised() ? record.sync.table : guessed_shift(peer.clock, clock);
    for (const Trace* trace : peer.files.all) finder.add_peers(*trace, shift);
    // The file's own table may round the other way, and trace-cmd wraps a time before the origin.
    if (peer.files.kernel && record.sync.is_synchronised())
      finder.add_peers(*peer.files.kernel, stated_shift(peer));
  }

  dat::ClockStatement host{.trace_id = own.trace_id,
                           .scale = clock.scale,
                           .origin = finder.origin().value_or(clock.anchor)};
  if (own.kernel && own.kernel->clock.to_wall) host.date = clock.wall_ns(host.origin);
  std::vector<std::string> remarks;
  const auto restate = [&](const Trace& kernel, const auto& make_statement) {
    try {
      dat::restate_clock(kernel, make_statement());
    } catch (const Error& error) {
      remarks.push_back(fmt::format(
          "{}\nweft places its events correctly, but other readers of that file will not.",
          error.what()));
    }
  };
  for (const JoinedPeer& peer : joined) {
    if (!peer.files.kernel) continue;
    restate(*peer.files.kernel, [&] { return statement_of(peer, host, clock); });
    host.guests.push_back(as_guest(peer));
  }
  if (own.kernel) restate(*own.kernel, [&] { return host; });
  return remarks;
}

}  // namespace weft
