// The limits and late events, which are slow or hard to reach through the command line.

#include <gtest/gtest.h>

#include "analysis/hook_rule.h"
#include "analysis/profile_ledger.h"
#include "analysis/profiler.h"
#include "timeline/testing.h"

namespace weft {
namespace {

class Profiling : public testing::Test {
 protected:
  Event at(std::int64_t ts, const EventType& type, std::uint64_t n = 0) const {
    return {ts, &type, &packet_, nullptr, 0, 7, n};
  }
  void add(std::initializer_list<Event> events) { profiler_.add(events); }

  const FakeType begin_{"a:span", Kind::begin};
  const FakeType end_{"a:span", Kind::end};
  const FakeType put_{"a:put", Kind::instant};
  const FakeType got_{"a:got", Kind::instant};
  const FakeType other_{"a:other", Kind::instant};
  const Timeline timeline_ = one_trace();
  const Stream stream_{timeline_.parts[0].trace.get(), 0};
  const Packet packet_{&stream_};
  const Selection selection_{};
  ThreadDirectory directory_{timeline_};
  Profiler profiler_{timeline_, directory_, selection_, {{parse_hook("put,n/got,n")}}};
};

TEST_F(Profiling, ALateEventIsNotPairedAndBreaksWhatIsOpen) {
  add({at(100, begin_), at(200, other_)});
  const Event late[] = {at(110, end_), at(120, begin_)};
  profiler_.add_late(late);
  add({at(300, end_), at(400, begin_), at(405, end_)});
  const Profile& profile = profiler_.profile();
  ASSERT_EQ(profile.entries.size(), 1U);
  EXPECT_EQ(profile.entries[0].total(), 5);
  EXPECT_EQ(profile.dropped, 1U);
  EXPECT_EQ(profile.events, 7U);
}

TEST_F(Profiling, ALateEventThatIsInNoPairBreaksNothing) {
  add({at(100, begin_)});
  const Event late[] = {at(50, other_)};
  profiler_.add_late(late);
  add({at(130, end_)});
  EXPECT_EQ(profiler_.profile().entries.at(0).total(), 30);
}

TEST_F(Profiling, AMissingProcessBreaksOnlyHooksBetweenThreads) {
  Profiler profiler(timeline_, directory_, selection_,
                    {{parse_hook("put,n/got,n"), parse_hook("put,n/got,n,g")}});
  const Loss loss{{&stream_}, std::nullopt, LossReason::no_ring, 500};
  const Event events[] = {at(100, put_), make_loss_event(110, loss), at(130, got_)};
  profiler.add(events);
  const Profile& profile = profiler.profile();
  ASSERT_EQ(profile.entries.size(), 1U);
  EXPECT_EQ(profile.names[profile.entries[0].name].text, "put,n/got,n");
  EXPECT_EQ(profile.entries[0].total(), 30);
  EXPECT_EQ(profile.dropped, 1U);
}

TEST_F(Profiling, StartsThatNeverEndAreDroppedAtTheLimit) {
  constexpr std::size_t kMost = kMostOpenStarts;
  for (std::uint64_t n = 0; n <= kMost; ++n) add({at(10, put_, n)});
  add({at(20, got_, 0), at(25, got_, kMost)});
  EXPECT_EQ(profiler_.profile().dropped, kMost);
  EXPECT_EQ(profiler_.profile().entries.at(0).total(), 15);
}

TEST(Ledger, TasksPastTheLimitShareOneEntry) {
  constexpr auto kMost = static_cast<std::int32_t>(profiling::Ledger::kMostEntries);
  const Timeline timeline = one_trace();
  ThreadTable threads(timeline);
  profiling::Ledger ledger(timeline, threads);
  const std::uint32_t name = ledger.name(PairKind::span, "a:span");
  const auto charge = [&](std::int32_t tid) {
    ledger.charge({.task = ledger.task(timeline.parts[0], tid), .name = name, .wanted = true}, 1);
  };
  for (std::int32_t tid = 1; tid <= kMost + 3; ++tid) charge(tid);
  charge(1);
  ledger.settle();
  const Profile& profile = ledger.profile();
  EXPECT_TRUE(profile.too_many_entries);
  EXPECT_EQ(profile.entries.front().count(), 2U);
  EXPECT_EQ(profile.entries.back().count(), 3U);
  EXPECT_EQ(threads[profile.entries.back().task].tid, kNoThread);
}

}  // namespace
}  // namespace weft
