#include "capture/peers/live_peer.h"

#include <gtest/gtest.h>

#include "capture/session/recording_clock.h"

namespace weft {
namespace {

TEST(LivePeer, WhatSeemsToComeFromTheFutureDoesNotWaitForIt) {
  const Manifest machine{.cpu_count = 1, .clock = start_clock("mono")};
  const LiveClock clock{machine.clock, machine.clock.anchor};
  std::unique_ptr<Trace> kernel, programs;
  LivePeer peer(machine, clock, kernel, programs);
  peer.shift().update(std::make_shared<const ClockSync>(
      ClockSync{.protocol = "ptp", .table = {.cpus = {{ShiftSample{}}}, .is_shared = true}}));

  const std::int64_t before = clock.now();
  const std::uint64_t tomorrow = clock.ticks() + 86'400'000 * kMillisecond;
  PeerSink& sink = peer.inbox();
  sink.packet(kNoRing, {.begin = tomorrow, .end = tomorrow, .lost = 1});
  peer.collect();
  Batch batch;
  ASSERT_TRUE(peer.program_feed().take_sources().at(0)->read(batch, 1));
  EXPECT_GE(batch.events[0].ts, before);
  EXPECT_LE(batch.events[0].ts, clock.now());
}

}  // namespace
}  // namespace weft
