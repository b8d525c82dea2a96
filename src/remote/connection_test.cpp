#include "remote/connection.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <csignal>
#include <future>

#include "base/error.h"

namespace weft::remote {
namespace {

using namespace std::chrono_literals;

constexpr Timeout kLong = 60s;

std::pair<Link, Link> linked() {
  std::signal(SIGPIPE, SIG_IGN);
  int ends[2];
  EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  return {Link(Fd(ends[0])), Link(Fd(ends[1]))};
}

const Connection::Listener deaf{[](const Message&) {}, [] {}};

TEST(Connection, AProbeGoesOutBetweenTheFramesOfALongMessage) {
  auto [near, far] = linked();
  Connection connection(std::move(near), kLong, deaf);
  const std::vector<std::uint8_t> bulk(kLargestMessage, 7);
  auto sender =
      std::async(std::launch::async, [&] { connection.send_bulk(Kind::packet, {}, bulk); });
  std::future<void> prober;

  FrameDecoder decoder;
  std::vector<std::uint8_t> buffer(kLargestFrame);
  std::size_t received = 0;
  for (bool has_probe = false, has_bulk = false; !has_bulk;) {
    if (!prober.valid() && received > kLargestFrame)
      prober = std::async(std::launch::async, [&] { connection.send("probe"); });
    // The message would take half a minute at this pace.
    if (prober.valid()) prober.wait_for(50ms);
    Bytes input(buffer.data(), far.read_some(buffer, kLong));
    received += input.size();
    while (const auto message = decoder.next(input)) {
      has_probe |= message->kind == Kind::sync;
      if (message->kind != Kind::packet) continue;
      has_bulk = true;
      EXPECT_TRUE(has_probe);
      EXPECT_TRUE(as_text(message->payload) == as_text(bulk));
    }
  }
}

TEST(Connection, BulkGoesOnIfAHoldIsNeverReleased) {
  auto [near, far] = linked();
  std::promise<void> arrived;
  Connection agent(std::move(near), kLong, deaf);
  Connection recorder(std::move(far), kLong, {[&](const Message&) { arrived.set_value(); }, [] {}});
  recorder.hold_bulk(true);
  recorder.send("probe");
  ASSERT_EQ(agent.receive(kLong), "probe");

  const auto began = Connection::Clock::now();
  agent.send_bulk(Kind::packet);
  EXPECT_GE(Connection::Clock::now() - began, 100ms);
  EXPECT_EQ(arrived.get_future().wait_for(kLong), std::future_status::ready);
}

TEST(Connection, EndsIfNoGreetingComes) {
  auto [near, far] = linked();
  Connection connection(std::move(near), 10ms, deaf);
  EXPECT_THROW(connection.receive(kLong), Error);
  EXPECT_FALSE(connection.was_greeted());
}

TEST(Connection, ASenderGivesUpOnASideThatTakesNothing) {
  auto [near, far] = linked();
  Connection connection(std::move(near), kLong, deaf);
  connection.set_patience(10ms);
  EXPECT_THROW(connection.send_bulk(Kind::packet, std::vector<std::uint8_t>(kLargestMessage)),
               Error);
  EXPECT_TRUE(connection.ending().value_or("").starts_with("it took no data"));
}

}  // namespace
}  // namespace weft::remote
