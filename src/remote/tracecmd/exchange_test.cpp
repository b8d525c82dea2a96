#include "remote/tracecmd/exchange.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <atomic>
#include <future>

#include "dat/encoder.h"

namespace weft::remote::tracecmd {
namespace {

// Time passes only when it is read, by either side.
struct SteppingClock : sync::TraceClock {
  std::string name() const override { return "mono"; }
  std::uint64_t now() override { return time += 10; }
  double hertz() override { return 1e9; }
  bool is_per_cpu() const override { return false; }

  std::atomic<std::uint64_t> time = 1'000'000;
};

// What the agent reports to a host whose clock is `ahead`. Each probe but the third is slow on the
// way there, and each but the fifth on the way back, so that no single one is symmetric.
std::int64_t reported_offset(std::int64_t ahead) {
  int ends[2];
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  Connection guest(Fd{ends[0]}, -1);
  Connection host(Fd{ends[1]}, -1);
  SteppingClock clock;
  auto agent = std::async(std::launch::async, [&] { follow_ptp(host, clock, 1); });
  guest.send(guest.receive());
  dat::Encoder stamps{std::endian::big};
  std::uint32_t count = 0;
  for (Message probe = guest.receive(); decode_sync(probe).step == 2; probe = guest.receive()) {
    ++count;
    clock.time += count == 3 ? 0 : 500;
    stamps.put<std::uint64_t>(clock.now() + ahead).put(count);
    clock.time += count == 5 ? 0 : 3000;
    guest.send(probe);
  }
  const dat::Encoder payload = dat::Encoder{std::endian::big}.put(1U).put(count).raw(stamps.bytes);
  guest.send(to_message(SyncMessage{"ptp", 3, payload.bytes}));
  const std::string result = decode_sync(guest.receive()).payload;
  agent.get();
  return load<std::int64_t>(result.data() + 8, std::endian::big);
}

TEST(TraceCmdPtp, TheAgentUsesTheBestProbeInEachDirection) {
  EXPECT_EQ(reported_offset(77'000), 77'000);
  EXPECT_EQ(reported_offset(-77'000), -77'000);
}

TEST(TraceCmdPtp, AnOffsetOfZeroIsNotReportedAsAFailure) {
  EXPECT_EQ(reported_offset(0), 1);
}

}  // namespace
}  // namespace weft::remote::tracecmd
