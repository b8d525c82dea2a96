#include "capture/watcher/looks.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "base/units.h"

namespace weft {
namespace {

using State = Activity::State;
using Reason = Activity::Reason;

constexpr std::int64_t kStep = 100'000;
constexpr std::int64_t kTick = 4 * kMillisecond;

// A thread whose counters move when the kernel's do, and which is looked at every millisecond.
class Simulation {
 public:
  void spend(State state, std::int64_t ns, bool is_throttled = false) {
    if (state == State::running && last_ != State::running) {
      ++look_.times.switches_in;
      look_.times.queued_ns += std::exchange(waited_, 0);
    }
    if (state != State::running) look_.times.cpu_ns += std::exchange(ran_, 0);
    look_.sleeps += state == State::blocked ? 1 : 0;
    look_.wait = state == State::blocked ? std::make_shared<Sight>() : nullptr;
    last_ = state;
    for (const std::int64_t end = look_.ns + ns; look_.ns < end; look_.ns += kStep) {
      if (look_.ns % kTick == 0) look_.times.cpu_ns += std::exchange(ran_, 0);
      if (look_.ns % kMillisecond == 0) looks.push_back(look_);
      ran_ += state == State::running ? kStep : 0;
      waited_ += state == State::runnable && counts_waits ? kStep : 0;
    }
    look_.throttled_ns += is_throttled ? ns : 0;
    truth.at(static_cast<std::size_t>(state)) += ns;
  }

  std::int64_t found(State state, Reason reason = Reason::none) const {
    std::int64_t ns = 0;
    for (const Slice& slice : account_for(looks))
      ns += slice.state == state && slice.reason == reason ? slice.end - slice.begin : 0;
    return ns;
  }

  std::vector<Look> looks;
  std::array<std::int64_t, 3> truth{};
  bool counts_waits = true;

 private:
  Look look_;
  State last_ = State::blocked;
  std::int64_t ran_ = 0;
  std::int64_t waited_ = 0;
};

TEST(Looks, AnyHistoryIsAccountedForInOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    Simulation thread;
    const auto some_time = [&] { return kStep * (1 + random() % (random() % 2 == 0 ? 8 : 150)); };
    thread.spend(State::blocked, kMillisecond);
    for (int i = 0; i < 12; ++i) {
      if (random() % 2 == 0) thread.spend(State::runnable, some_time());
      thread.spend(State::running, some_time());
      if (random() % 2 == 0) thread.spend(State::blocked, some_time());
    }
    thread.spend(State::blocked, 2 * kMillisecond);
    std::int64_t before = 0;
    for (const Slice& slice : account_for(thread.looks)) {
      ASSERT_TRUE(before <= slice.begin && slice.begin < slice.end);
      before = slice.end;
    }
    for (const State state : {State::running, State::runnable, State::blocked}) {
      EXPECT_NEAR(thread.found(state), thread.truth.at(static_cast<std::size_t>(state)),
                  2 * kMillisecond)
          << "trial " << trial << ", state " << static_cast<int>(state);
    }
  }
}

TEST(Looks, AWaitThatEndsWithTheQuotasIsThrottling) {
  for (const bool counts_waits : {true, false}) {
    Simulation thread;
    thread.counts_waits = counts_waits;
    thread.spend(State::running, 10 * kMillisecond);
    thread.spend(State::runnable, 30 * kMillisecond);
    thread.spend(State::running, 10 * kMillisecond);
    thread.spend(State::runnable, 80 * kMillisecond, true);
    thread.spend(State::running, 5 * kMillisecond);
    EXPECT_NEAR(thread.found(State::runnable, Reason::throttled), 80 * kMillisecond, kMillisecond);
    EXPECT_NEAR(thread.found(State::runnable), 30 * kMillisecond, kMillisecond);
  }
}

TEST(Looks, AThreadThatHasNotRunForLongIsWaitingForACpu) {
  Simulation thread;
  thread.spend(State::running, 10 * kMillisecond);
  thread.spend(State::runnable, 50 * kMillisecond);
  EXPECT_NEAR(thread.found(State::runnable), 50 * kMillisecond, kMillisecond);
}

TEST(Looks, AWaitDoesNotReachPastTheThreadsEvents) {
  const auto idle = std::make_shared<Sight>();
  const std::vector<Look> looks = {
      {.ns = 0, .wait = idle, .awake_after = kMillisecond},
      {.ns = 10 * kMillisecond, .wait = idle, .awake_before = 8 * kMillisecond}};
  const std::vector<Slice> slices = account_for(looks);
  ASSERT_EQ(slices.size(), 3U);
  EXPECT_EQ(slices[1].begin, kMillisecond);
  EXPECT_EQ(slices[1].end, 8 * kMillisecond);
  EXPECT_EQ(slices[1].state, State::blocked);
  EXPECT_EQ(slices[1].wait, nullptr);
  EXPECT_EQ(slices[2].wait, idle.get());
}

TEST(Looks, TimeThatAHostTookIsLeftOut) {
  std::vector<Look> looks;
  for (std::int64_t ms = 0; ms <= 40; ++ms)
    looks.push_back({ms * kMillisecond, {.cpu_ns = ms == 40 ? kTick : 0, .switches_in = 1}});
  const std::vector<Slice> slices = account_for(looks);
  ASSERT_EQ(slices.size(), 1U);
  EXPECT_EQ(slices[0].state, State::running);
  EXPECT_EQ(slices[0].end - slices[0].begin, kTick);
}

}  // namespace
}  // namespace weft
