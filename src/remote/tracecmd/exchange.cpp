#include "remote/tracecmd/exchange.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "dat/encoder.h"

namespace weft::remote::tracecmd {
namespace {

struct Step {
  const char* protocol;
  std::uint32_t number;
};

constexpr Step kTurn{"none", 1}, kStop{"none", 2};
constexpr Step kPtpStart{"ptp", 1}, kPtpProbe{"ptp", 2}, kPtpStamps{"ptp", 3};
constexpr Step kPtpOffset{"ptp", 4}, kPtpEnd{"ptp", 5};
constexpr Step kKvmRequest{"kvm", 1}, kKvmResponse{"kvm", 2};

constexpr std::uint32_t kMostProbes = 339;
constexpr std::uint32_t kFastestOnTraceClock = 3;  // the flags of kPtpStart

dat::Encoder sync_encoder() {
  return {std::endian::big};
}

ByteReader reader_of(const SyncMessage& message, std::endian order = std::endian::big) {
  return {bytes_of(message.payload), order, "its message of time sync"};
}

bool is(const SyncMessage& message, Step step) {
  return message.protocol == step.protocol && message.step == step.number;
}

std::string encoded(Step step, std::string payload) {
  return encode(to_message(SyncMessage{step.protocol, step.number, std::move(payload)}));
}

void send(const Connection& to, Step step, std::string payload = "") {
  to.write(bytes_of(encoded(step, std::move(payload))), kPatience);
}

SyncMessage expect(SyncMessage message, Step step) {
  if (!is(message, step)) {
    fail("it sent step {} of \"{}\" in place of step {} of {}", message.step, message.protocol,
         step.number, step.protocol);
  }
  return message;
}

SyncMessage receive(Connection& from, Step step) {
  return expect(decode_sync(from.receive()), step);
}

// Returns a time before the message left.
std::uint64_t send_stamped(const Connection& to, sync::TraceClock& clock, Step step,
                           std::string payload) {
  const std::string bytes = encoded(step, std::move(payload));
  const std::uint64_t time = clock.now();
  to.write(bytes_of(bytes), kPatience);
  return time;
}

// trace-cmd reads its clock before it writes the first part of a message, so the arrival of that
// part bounds the reading. Over TCP the second comes a whole round trip later.
std::uint64_t await_arrival(const Connection& from, sync::TraceClock& clock,
                            Timeout timeout = kPatience) {
  if (!from.has_input(timeout)) fail("it stopped answering probes of its clock");
  return clock.now();
}

// What the host saw of the guest's probes. Index 0 is the start, and the last is the end.
//
// The guest reads its clock before probe k and after the echo, and tells only the mean of one such
// pair. The first reading lies between echo k-1 and the arrival of k, and the second between echo k
// and the arrival of k+1. So their mean is bounded too, by about one round trip.
struct Echoes {
  std::vector<std::uint64_t> arrived;
  std::vector<std::uint64_t> echoed;

  std::uint64_t earliest(std::size_t k) const {
    return std::midpoint(echoed[k - 1], echoed[k]) - 1;
  }
  std::uint64_t latest(std::size_t k) const {
    return std::midpoint(arrived[k], arrived[k + 1]) + 1;
  }

  // The guest picks by its own round trip, among the probes that have a stamp. More than one is
  // offered, since it may have lost its readings of some.
  std::vector<std::size_t> best_bounded() const {
    constexpr std::size_t kOffered = 4;
    std::vector<std::size_t> probes(echoed.size() - 1);
    std::iota(probes.begin(), probes.end(), 1);
    std::ranges::stable_sort(probes, {}, [this](std::size_t k) { return latest(k) - earliest(k); });
    probes.resize(std::min(probes.size(), kOffered));
    return probes;
  }
};

Echoes echo_probes(Connection& guest, sync::TraceClock& clock, const SyncMessage& start) {
  Echoes echoes{{0}, {send_stamped(guest, clock, kPtpStart, start.payload)}};
  for (;;) {
    echoes.arrived.push_back(await_arrival(guest, clock));
    const SyncMessage probe = decode_sync(guest.receive());
    if (is(probe, kPtpEnd)) return echoes;
    const auto k = reader_of(expect(probe, kPtpProbe)).read<std::uint32_t>();
    if (k != echoes.echoed.size() || k > kMostProbes) fail("its probe {} is out of turn", k);
    echoes.echoed.push_back(send_stamped(guest, clock, kPtpProbe, probe.payload));
  }
}

std::string turn_of(std::uint32_t cpu) {
  return dat::Encoder().put<std::uint16_t>(cpu).bytes;
}

// The guest's readings around the host's.
struct RoundTrip {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t host = 0;

  std::int64_t least_offset() const { return static_cast<std::int64_t>(host - received); }
  std::int64_t most_offset() const { return static_cast<std::int64_t>(host - sent); }
};

// On a slow link, more probes would add only to the time that the recorder takes to start.
std::vector<RoundTrip> send_probes(Connection& host, sync::TraceClock& clock) {
  constexpr std::size_t kFewestProbes = 8;
  const auto enough = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
  std::vector<RoundTrip> trips;
  while (trips.size() < kMostProbes &&
         (trips.size() < kFewestProbes || std::chrono::steady_clock::now() < enough)) {
    const std::string k = sync_encoder().put<std::uint32_t>(trips.size() + 1).bytes;
    trips.push_back({send_stamped(host, clock, kPtpProbe, k), await_arrival(host, clock)});
    if (receive(host, kPtpProbe).payload != k) fail("it echoed another probe");
  }
  return trips;
}

// Keeps those that the host has a stamp for.
void add_stamps(std::vector<RoundTrip>& trips, const SyncMessage& stamps) {
  ByteReader in = reader_of(stamps);
  in.take(4);  // the series
  const std::size_t count = std::min<std::size_t>(in.read<std::uint32_t>(), trips.size());
  for (std::size_t index = 0; index < count; ++index) {
    const auto stamp = in.read<std::uint64_t>();
    if (in.read<std::uint32_t>() == index + 1) trips[index].host = stamp;
  }
  std::erase_if(trips, [](const RoundTrip& trip) { return trip.host == 0; });
}

// Between the tightest bound from each side. They come from two probes, and under drift their mean
// is the offset at the time halfway between those.
std::string time_and_offset(const std::vector<RoundTrip>& trips) {
  if (trips.empty()) return std::string(16, '\0');
  const RoundTrip& low = *std::ranges::max_element(trips, {}, &RoundTrip::least_offset);
  const RoundTrip& high = *std::ranges::min_element(trips, {}, &RoundTrip::most_offset);
  const std::int64_t offset = std::midpoint(low.least_offset(), high.most_offset());
  // trace-cmd takes an offset of 0 for a failure.
  return sync_encoder()
      .put(std::midpoint(low.received, high.sent))
      .put<std::int64_t>(offset == 0 ? 1 : offset)
      .bytes;
}

}  // namespace

std::optional<Probe> lead_ptp(Connection& guest, sync::TraceClock& clock, std::uint32_t cpu,
                              Timeout to_begin) {
  send(guest, kTurn, turn_of(cpu));
  const SyncMessage start = expect(decode_sync(guest.receive(to_begin)), kPtpStart);
  ByteReader terms = reader_of(start);
  const auto series = terms.read<std::uint32_t>();
  if (terms.read<std::uint32_t>() != kFastestOnTraceClock) fail("it has an unknown kind of ptp");
  const Echoes echoes = echo_probes(guest, clock, start);

  const std::vector<std::size_t> offered = echoes.best_bounded();
  dat::Encoder stamps = sync_encoder().put(series).put<std::uint32_t>(echoes.echoed.size() - 1);
  for (std::uint32_t k = 1; k < echoes.echoed.size(); ++k)
    stamps.put<std::uint64_t>(std::ranges::count(offered, k) != 0 ? echoes.echoed[k] : 0).put(k);
  send(guest, kPtpStamps, stamps.bytes);

  const SyncMessage result = receive(guest, kPtpOffset);
  ByteReader in = reader_of(result);
  const auto time = in.read<std::uint64_t>();
  const std::uint64_t stamp = time + in.read<std::uint64_t>();
  for (const std::size_t k : offered) {
    if (echoes.echoed[k] == stamp)
      return Probe{Ticks{echoes.earliest(k)}, PeerTicks{time}, Ticks{echoes.latest(k)}, cpu};
  }
  return std::nullopt;
}

std::optional<Probe> lead_kvm(Connection& guest, sync::TraceClock& clock, std::uint32_t cpu,
                              Timeout to_begin) {
  const Ticks sent{send_stamped(guest, clock, kTurn, turn_of(cpu))};
  const Ticks received{await_arrival(guest, clock, to_begin)};
  const SyncMessage request = receive(guest, kKvmRequest);
  const auto time = reader_of(request, std::endian::native).read<std::uint64_t>();
  // The response has room for the offset and scaling, but the guest keeps none of it.
  send(guest, kKvmResponse, request.payload);
  if (time == 0) return std::nullopt;
  return Probe{sent, PeerTicks{time}, received, cpu};
}

void end_exchanges(const Connection& guest) {
  send(guest, kStop);
}

std::optional<std::uint32_t> receive_turn(Connection& host) {
  const SyncMessage message = decode_sync(host.receive());
  if (!is(message, kTurn)) return std::nullopt;
  return reader_of(message, std::endian::native).read<std::uint16_t>();
}

void follow_ptp(Connection& host, sync::TraceClock& clock, std::uint32_t series) {
  send(host, kPtpStart, sync_encoder().put(series).put(kFastestOnTraceClock).bytes);
  receive(host, kPtpStart);
  std::vector<RoundTrip> trips = send_probes(host, clock);
  send(host, kPtpEnd);
  add_stamps(trips, receive(host, kPtpStamps));
  send(host, kPtpOffset, time_and_offset(trips));
}

void follow_kvm(Connection& host, sync::TraceClock& clock) {
  send(host, kKvmRequest, dat::Encoder().put(clock.now()).raw(std::string(24, '\0')).bytes);
  receive(host, kKvmResponse);
}

}  // namespace weft::remote::tracecmd
