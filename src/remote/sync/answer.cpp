#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/sandbox.h"
#include "remote/sync/knock.h"
#include "remote/sync/messages.h"
#include "remote/sync/protocol.h"
#include "remote/sync/session.h"

namespace weft::sync {
namespace {

// Whatever is done between the two readings of time, or between them and the sending, makes one
// direction slower than the other.
void answer_probe(std::string& message, Channel& channel, TraceClock& clock) {
  ProbeMessage probe = decode_probe(message);
  if (probe.cpu != ProbeMessage::kAnyCpu && static_cast<int>(probe.cpu) != ::sched_getcpu()) {
    move_to_cpu(probe.cpu);
  }
  int cpu = 0;
  bool knocks = probe.knock != 0;
  do {
    cpu = ::sched_getcpu();
    const std::uint64_t before_knock = knocks ? clock.now() : 0;
    if (knocks) knock(probe.knock);
    probe.queued_ns = channel.time_queued().count();
    probe.time = clock.now();
    probe.knock_ticks = knocks ? probe.time - before_knock : UINT64_MAX;
    // A second knock could not be told from the first.
    knocks = false;
  } while (cpu != ::sched_getcpu());
  probe.cpu = std::max(cpu, 0);
  encode(probe, message);
  channel.send(message);
}

}  // namespace

void move_to_cpu(std::uint32_t cpu) {
  std::array<cpu_set_t, Description::kMaxCpus / CPU_SETSIZE> set{};
  CPU_SET_S(cpu, sizeof set, set.data());
  if (may_call(SYS_sched_setaffinity)) ::sched_setaffinity(0, sizeof set, set.data());
}

void answer_session(Channel& channel, TraceClock& clock, std::uint32_t cpu_count) {
  const auto answer = [&](Kind kind, const std::string& question) {
    const std::vector<std::string> offer = decode_description(question).protocols;
    channel.send(encode(kind, {clock.name(), clock.hertz(), cpu_count, clock.is_per_cpu(),
                               agreed_protocols(offer, kGuest, clock.name())}));
  };
  try {
    for (;;) {
      // Rounds may be any time apart. It is for the connection to notice a lost recorder.
      std::optional<std::string> message = channel.receive(std::chrono::minutes{1});
      if (!message) continue;
      if (is_kind(*message, Kind::kProbe)) {
        answer_probe(*message, channel, clock);
      } else if (is_kind(*message, Kind::kGreeting)) {
        answer(Kind::kGreeting, *message);
      } else if (is_kind(*message, Kind::kFarewell)) {
        answer(Kind::kFarewell, *message);
        return;
      }
    }
  } catch (const Error&) {
    // The recorder misses its answers, and tells the user.
  }
}

}  // namespace weft::sync
