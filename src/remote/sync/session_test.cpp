#include "remote/sync/session.h"

#include <gmock/gmock.h>
#include <poll.h>
#include <sys/socket.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "remote/sync/kvm.h"
#include "remote/sync/simulated_peer_testing.h"

namespace weft::sync {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// Only the rounds that a test asks for, and no timeout however busy the machine is.
const SessionOptions kPatient{.interval = 0ms, .timeout = 200s};

class NamedClock final : public TraceClock {
 public:
  explicit NamedClock(std::string name, std::int64_t ahead = 0)
      : name_(std::move(name)), ahead_(ahead) {}
  std::string name() const override { return name_; }
  std::uint64_t now() override { return monotonic_ns() + ahead_; }
  double hertz() override { return 1e9; }
  bool is_per_cpu() const override { return false; }

 private:
  std::string name_;
  std::int64_t ahead_;
};

// Hears what a test puts in `heard`.
class ScriptedKnocks final : public KnockLog {
 public:
  explicit ScriptedKnocks(std::shared_ptr<Times> heard) : heard_(std::move(heard)) {}
  Times take() override { return std::exchange(*heard_, {}); }

 private:
  std::shared_ptr<Times> heard_;
};

class SocketChannel final : public Channel {
 public:
  explicit SocketChannel(int socket) : socket_(socket) {}
  void send(std::string_view message) override {
    ::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL);
  }
  std::optional<std::string> receive(std::chrono::nanoseconds) override {
    pollfd ready{socket_.get(), POLLIN, 0};
    if (::poll(&ready, 1, 10) != 1) return std::nullopt;
    std::string message(kMaxMessage, '\0');
    const ssize_t size = ::recv(socket_.get(), message.data(), message.size(), 0);
    if (size <= 0) fail("it is gone");
    return message.substr(0, size);
  }

 private:
  Fd socket_;
};

// A copy of KVM's part of debugfs, with one VM.
class Debugfs {
 public:
  Debugfs()
      : root(std::filesystem::temp_directory_path() / fmt::format("weft-{}", random_token())) {}
  ~Debugfs() { remove_tree(root); }

  void set(int id, const GuestTsc& tsc) const {
    const std::string vcpu = fmt::format("{}/vcpu{}", vm(), id);
    std::filesystem::create_directories(vcpu);
    replace_file(vcpu + "/tsc-offset", fmt::format("{}\n", tsc.offset));
    if (tsc.fraction_bits == 0) return;
    replace_file(vcpu + "/tsc-scaling-ratio", fmt::format("{}\n", tsc.ratio));
    replace_file(vcpu + "/tsc-scaling-ratio-frac-bits", fmt::format("{}\n", tsc.fraction_bits));
  }
  std::string vm() const { return root + "/kvm/41-9"; }

  const std::string root;
};

void expect_within_bound(const ClockSync& sync, std::uint32_t cpu, std::uint64_t peer,
                         std::int64_t truth) {
  ASSERT_NE(sync.error_for(cpu), nullptr) << sync.note;
  const auto shifted =
      static_cast<std::int64_t>(sync.table.for_cpu(cpu).to_recorder(PeerTicks{peer}));
  EXPECT_LE(std::abs(shifted - truth), sync.error_for(cpu)->at(PeerTicks{peer}).value_or(0));
}

TEST(Negotiation, TheMostAccurateThatSuitsBothSidesComesFirst) {
  EXPECT_THAT(offered_protocols(kHost, "x86-tsc"), ElementsAre("kvm", "ptp"));
  EXPECT_THAT(offered_protocols(kHost, "mono"), ElementsAre("ptp"));
  EXPECT_THAT(offered_protocols(kClient, "x86-tsc"), ElementsAre("ptp"));
  const std::vector<std::string> offer{"sundial", "ptp", "kvm"};
  EXPECT_THAT(agreed_protocols(offer, kGuest, "x86-tsc"), ElementsAre("kvm", "ptp"));
  EXPECT_THAT(agreed_protocols(offer, kGuest, "boot"), ElementsAre("ptp"));
}

TEST(KvmFiles, AreReadInTheOrderOfTheIdsAndUnityIsNoScaling) {
  const Debugfs debugfs;
  const GuestTsc scaled{-5, 3ULL << 46, 48};
  debugfs.set(10, scaled);
  debugfs.set(2, {7, 1ULL << 32, 32});
  debugfs.set(0, {INT64_MIN});
  EXPECT_THAT(read_guest_tscs(debugfs.vm()), ElementsAre(GuestTsc{INT64_MIN}, GuestTsc{7}, scaled));
  debugfs.set(2, {7, 0, 32});
  EXPECT_THROW(read_guest_tscs(debugfs.vm()), Error);
}

TEST(Session, KeepsProbingARealAgentAndReleasesIt) {
  constexpr std::int64_t kAhead = 123'456'789'000;
  int ends[2];
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
  SocketChannel near(ends[0]), far(ends[1]);
  NamedClock agents("mono", kAhead);
  const std::jthread agent([&] { answer_session(far, agents, 4); });

  Session session(near, open_trace_clock("mono"), {.interval = 1ms, .timeout = 200s});
  const std::int64_t truth = monotonic_ns();
  expect_within_bound(session.estimate(), 3, truth + kAhead, truth);
  while (session.rounds() < 4) std::this_thread::sleep_for(1ms);
  const ClockSync sync = session.finish();
  EXPECT_EQ(sync.protocol, "ptp");
  EXPECT_EQ(sync.note, "");
  EXPECT_EQ(sync.table.flags, ShiftTable::kInterpolate);
  expect_within_bound(sync, 3, truth + kAhead, truth);
}

TEST(Knock, NarrowsAProbeOnlyToWhatBothAllow) {
  const auto range = [](std::uint64_t heard, std::uint64_t lead) {
    const Probe probe = narrowed({Ticks{100}, PeerTicks{7}, Ticks{200}}, Ticks{heard}, lead);
    return std::pair(probe.sent, probe.received);
  };
  EXPECT_EQ(range(150, 10), std::pair(Ticks{150}, Ticks{160}));
  EXPECT_EQ(range(95, 10), std::pair(Ticks{100}, Ticks{105}));
  EXPECT_EQ(range(150, UINT64_MAX), std::pair(Ticks{150}, Ticks{200}));
  EXPECT_EQ(range(80, 10), std::pair(Ticks{100}, Ticks{200}));
  EXPECT_EQ(range(201, 10), std::pair(Ticks{100}, Ticks{200}));
}

TEST(Session, KnocksUndoALinkThatIsSlowerOneWay) {
  SimulatedPeer peer;
  peer.work_ns = 2'000'000;  // all of it before the clock is read
  peer.description.hertz = 3e9;
  peer.read_clock = [](std::uint32_t, std::int64_t time) { return 3 * time; };
  const auto heard = std::make_shared<KnockLog::Times>();
  peer.meddle = [&](std::string& answer) {
    if (!is_kind(answer, Kind::kProbe)) return;
    ProbeMessage probe = decode_probe(answer);
    probe.knock_ticks = 3000;
    heard->emplace(probe.knock, Ticks{probe.time / 3 - 500});
    answer = encode(probe);
  };
  SessionOptions options = kPatient;
  options.open_knock_log = [&] { return std::make_unique<ScriptedKnocks>(heard); };
  Session session(peer, open_trace_clock("mono"), options);
  const std::int64_t truth = monotonic_ns();
  const ClockSync sync = session.finish();
  expect_within_bound(sync, 0, 3 * truth, truth);
  EXPECT_NEAR(sync.round_trip_ns, 1000, 20);
  EXPECT_NEAR(
      static_cast<std::int64_t>(sync.table.for_cpu(0).to_recorder(PeerTicks(3 * truth))) - truth, 0,
      20);
}

TEST(Session, APeerWhoseKnocksAreNotHeardIsAskedForNoMore) {
  SimulatedPeer peer;
  int knocks = 0;
  peer.meddle = [&](std::string& answer) {
    knocks += is_kind(answer, Kind::kProbe) && decode_probe(answer).knock != 0 ? 1 : 0;
  };
  SessionOptions options = kPatient;
  options.open_knock_log = [] {
    return std::make_unique<ScriptedKnocks>(std::make_shared<KnockLog::Times>());
  };
  Session session(peer, open_trace_clock("mono"), options);
  EXPECT_GT(std::exchange(knocks, 0), 0);
  EXPECT_EQ(session.finish().protocol, "ptp");
  EXPECT_EQ(knocks, 0);
}

TEST(Session, MeasuresEachCpuThatHasAClockOfItsOwn) {
  SimulatedPeer peer;
  peer.description.cpus = 40;
  peer.description.is_per_cpu = true;
  peer.one_way_ns = 1'000'000;
  peer.read_clock = [](std::uint32_t cpu, std::int64_t time) {
    return time + cpu * 1'000'000'000LL;
  };
  Session session(peer, open_trace_clock("mono"), kPatient);
  const std::int64_t truth = monotonic_ns();
  const ClockSync sync = session.finish();
  ASSERT_EQ(sync.table.cpus.size(), 40U);
  for (std::uint32_t cpu = 0; cpu < 40; ++cpu) {
    expect_within_bound(sync, cpu, peer.read_clock(cpu, truth), truth);
  }
}

class SessionWithGuest : public testing::Test {
 protected:
  void start(const GuestTsc& real, const GuestTsc& shown) {
    tsc = real;
    debugfs.set(0, shown);
    guest.description = {.clock = "x86-tsc", .protocols = {"kvm", "ptp"}};
    guest.description.hertz = 1e9 * real.ratio / (1ULL << real.fraction_bits);
    guest.read_clock = [&](std::uint32_t, std::int64_t time) { return guest_time(time); };
    SessionOptions options = kPatient;
    options.kvm_directory = debugfs.vm();
    session = std::make_unique<Session>(guest, std::make_unique<NamedClock>("x86-tsc"), options);
  }
  std::uint64_t guest_time(std::int64_t host) const {
    return static_cast<std::uint64_t>(tsc.to_guest(Ticks(host)));
  }

  static constexpr std::int64_t kFar = 1'000'000'000'000'000;
  Debugfs debugfs;
  GuestTsc tsc;
  SimulatedPeer guest;
  std::unique_ptr<Session> session;
};

TEST_F(SessionWithGuest, KvmInvertsIntelsAndAmdsScaling) {
  for (const GuestTsc scaled : {GuestTsc{kFar, 0xb3333333'3333, 48}, {kFar, 0x1'4ccccccd, 32}}) {
    start(scaled, scaled);
    const std::int64_t truth = monotonic_ns();
    const ClockSync sync = session->finish();
    EXPECT_EQ(sync.protocol, "kvm") << sync.note;
    EXPECT_LT(sync.worst_error_ns(), 10U);
    expect_within_bound(sync, 0, guest_time(truth), truth);
  }
}

TEST_F(SessionWithGuest, KvmFollowsAnOffsetThatChangesBeforeTheLastRound) {
  start({kFar}, {kFar});
  const std::int64_t early = monotonic_ns();
  debugfs.set(0, tsc = {2 * kFar});
  const std::int64_t late = monotonic_ns();
  const ClockSync sync = session->finish();
  EXPECT_EQ(sync.protocol, "kvm") << sync.note;
  EXPECT_EQ(sync.table.flags, 0U);
  EXPECT_EQ(sync.steps.size(), 1U);
  EXPECT_EQ(sync.worst_error_ns(), 0U);
  expect_within_bound(sync, 0, early + kFar, early);
  expect_within_bound(sync, 0, late + 2 * kFar, late);
}

TEST_F(SessionWithGuest, KvmDisturbsTheGuestWithFewProbes) {
  start({kFar}, {kFar});
  int answers = 0;
  guest.meddle = [&](std::string&) { ++answers; };
  session->round_now();
  EXPECT_EQ(answers, 2);
}

TEST_F(SessionWithGuest, FallsBackIfKvmDisagreesWithTheProbes) {
  start({kFar}, {2 * kFar});
  const ClockSync sync = session->finish();
  EXPECT_EQ(sync.protocol, "ptp");
  EXPECT_THAT(sync.note, HasSubstr("kvm failed: the TSC of the guest's CPU 0 is not what"));
}

TEST_F(SessionWithGuest, FallsBackForTheWholeRecordingIfKvmFailsLate) {
  start({kFar}, {kFar});
  const std::int64_t truth = monotonic_ns();
  EXPECT_EQ(session->estimate().protocol, "kvm");
  remove_tree(debugfs.vm());
  const ClockSync sync = session->finish();
  EXPECT_EQ(sync.protocol, "ptp");
  expect_within_bound(sync, 0, truth + kFar, truth);
}

std::string why_unsynchronised(SimulatedPeer& peer, const SessionOptions& options = kPatient) {
  const ClockSync sync = Session(peer, open_trace_clock("mono"), options).finish();
  return sync.is_synchronised() ? "synchronised" : sync.note;
}

TEST(Session, SaysWhyAPeerIsNotSynchronised) {
  SimulatedPeer peer;
  EXPECT_THAT(why_unsynchronised(peer, {.interval = -1ms}), HasSubstr("turned off"));
  peer.description.protocols = {"sundial"};
  EXPECT_THAT(why_unsynchronised(peer), HasSubstr("no protocol in common"));
  peer.description.cpus = 1 << 30;
  EXPECT_THAT(why_unsynchronised(peer), HasSubstr("claims 1073741824 CPUs"));
  peer.meddle = [](std::string& answer) { answer.resize(3); };
  EXPECT_THAT(why_unsynchronised(peer), HasSubstr("a sync message"));
  peer.meddle = [](std::string& answer) { answer.clear(); };
  EXPECT_THAT(why_unsynchronised(peer, {.timeout = 1ms}), HasSubstr("did not answer within"));
}

TEST(Session, APeerThatDiesKeepsItsEstimate) {
  SimulatedPeer peer;
  Session session(peer, open_trace_clock("mono"), kPatient);
  session.round_now();
  EXPECT_EQ(session.rounds(), 2U);
  peer.meddle = [](std::string&) { fail("it is gone"); };
  const ClockSync sync = session.finish();
  EXPECT_EQ(sync.note, "probing ended early: it is gone");
  const std::int64_t truth = monotonic_ns();
  expect_within_bound(sync, 0, truth, truth);
}

}  // namespace
}  // namespace weft::sync
