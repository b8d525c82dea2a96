#include "remote/sync/prober.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/units.h"

namespace weft::sync {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using std::chrono::steady_clock;

// A pass is one probe of each clock. The first passes find the peer asleep, or queue behind data,
// so a slow link gets some too.
constexpr int kMostPasses = 32;
constexpr nanoseconds kRoundTime = 10ms;
constexpr int kPassesOnSlowLink = 8;
constexpr nanoseconds kRoundTimeOnSlowLink = 60ms;
constexpr int kFewestPasses = 2;
// Both thorough rounds together keep a user waiting for well under a second.
constexpr int kThoroughPasses = 256;
constexpr nanoseconds kThoroughTime = 200ms;

constexpr nanoseconds kStopLatency = 50ms;
// A time in a queue is measured with another clock, which may be slewed.
constexpr double kSureShare = 0.99;

std::uint64_t whole_ticks(double ticks) {
  return static_cast<std::uint64_t>(std::min(ticks, 0x1p62));
}

}  // namespace

std::optional<std::string> Prober::await(Kind kind, Deadline deadline,
                                         const std::stop_token& stop) {
  for (;;) {
    const nanoseconds left = deadline - steady_clock::now();
    if (left <= 0ns || stop.stop_requested()) return std::nullopt;
    std::optional<std::string> message = channel_.receive(std::min(left, kStopLatency));
    if (message && is_kind(*message, kind)) return message;
  }
}

Description Prober::exchange(Kind kind, const Description& own) {
  channel_.send(encode(kind, own));
  const std::optional<std::string> answer = await(kind, steady_clock::now() + timeout_, {});
  if (!answer) fail("it did not answer within {}", format_duration(timeout_.count()));
  Description peer = decode_description(*answer);
  ticks_per_ns_ = own.hertz / 1e9;
  ticks_per_peer_tick_ = own.hertz / peer.hertz;
  return peer;
}

void Prober::listen_for_knocks(std::unique_ptr<KnockLog> log) {
  knocks_ = std::move(log);
  // Other guests knock too.
  last_token_ = std::random_device()();
}

std::vector<Probe> Prober::with_knocks(const std::vector<Answered>& answers) {
  const KnockLog::Times times = knocks_ ? knocks_->take() : KnockLog::Times{};
  std::vector<Probe> probes;
  probes.reserve(answers.size());
  for (const auto& [probe, token, lead] : answers) {
    const auto heard = times.find(token);
    has_heard_knock_ |= heard != times.end();
    probes.push_back(heard == times.end() ? probe : narrowed(probe, heard->second, lead));
  }
  // Then the peer is no guest of this machine.
  if (!answers.empty() && !has_heard_knock_) knocks_.reset();
  return probes;
}

bool Prober::probe_at_once(std::uint32_t first_cpu, std::uint32_t count,
                           const std::stop_token& stop, std::vector<Answered>& probes) {
  const std::uint64_t first_number = next_number_;
  std::vector<std::uint64_t> sent(count);
  const auto start = steady_clock::now();
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::string question = encode(
        {.number = next_number_++, .cpu = first_cpu + i, .knock = knocks_ ? ++last_token_ : 0});
    sent[i] = clock_.now();
    channel_.send(question);
  }
  const auto ticks_in = [&](std::uint64_t ns) {
    return whole_ticks(ns * ticks_per_ns_ * kSureShare);
  };
  for (std::uint32_t i = 0; i < count;) {
    const std::optional<std::string> message = await(Kind::kProbe, start + timeout_, stop);
    if (!message) return false;
    const nanoseconds queued = channel_.time_queued();
    const std::uint64_t received = clock_.now();
    const ProbeMessage answer = decode_probe(*message);
    // Anything else answers a probe that was given up.
    if (answer.number != first_number + i) continue;
    quickest_ = std::min<nanoseconds>(quickest_, steady_clock::now() - start);
    const Probe probe{Ticks{sent[i] + ticks_in(answer.queued_ns)}, PeerTicks{answer.time},
                      Ticks{received - ticks_in(queued.count())}, answer.cpu};
    // Both readings are up to a tick behind their clock.
    const double lead = (static_cast<double>(answer.knock_ticks) + 1) * ticks_per_peer_tick_;
    if (probe.sent <= probe.received) {
      probes.push_back({probe, answer.knock, whole_ticks(lead / kSureShare + 2)});
    }
    ++i;
  }
  return true;
}

std::vector<Probe> Prober::round(const Description& peer, Effort effort,
                                 const std::stop_token& stop) {
  const std::uint32_t clocks = peer.is_per_cpu ? peer.cpus : 1;
  std::vector<Answered> probes;
  const auto make_pass = [&] {
    if (!peer.is_per_cpu) return probe_at_once(ProbeMessage::kAnyCpu, 1, stop, probes);
    for (std::uint32_t cpu = 0; cpu < clocks;) {
      // Probes in flight together delay each other a little, so only a slow link gets them.
      const std::int64_t together =
          probes.empty() ? 1 : 1 + quickest_ * clocks / (kRoundTimeOnSlowLink / kFewestPasses);
      const std::uint32_t count = std::min<std::int64_t>({together, clocks - cpu, 64});
      if (!probe_at_once(cpu, count, stop, probes)) return false;
      cpu += count;
    }
    return true;
  };

  channel_.hold_bulk(true);
  const auto start = steady_clock::now();
  const auto is_enough = [&](int passes) {
    const nanoseconds elapsed = steady_clock::now() - start;
    if (effort == Effort::kCheck) return true;
    if (effort == Effort::kThorough) return passes >= kThoroughPasses || elapsed >= kThoroughTime;
    if (elapsed < kRoundTime) return passes >= kMostPasses;
    return passes >= kPassesOnSlowLink || quickest_ * passes * clocks >= kRoundTimeOnSlowLink;
  };
  int passes = 0;
  while (make_pass() && (++passes < kFewestPasses || !is_enough(passes))) {
  }
  channel_.hold_bulk(false);
  return with_knocks(probes);
}

}  // namespace weft::sync
