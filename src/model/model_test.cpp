#include "model/model.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>

#include "timeline/testing.h"

namespace weft {
namespace {

using enum ThreadState;
using Extent = Span::Extent;

// A kernel's two CPUs and a program, and all that the model has yielded of them.
struct Scene : SpanListener {
  static constexpr std::size_t kProgram = 2;
  using Stints = std::vector<std::tuple<std::int32_t, std::int64_t, ThreadState>>;  // by their end
  using Spans = std::vector<std::tuple<std::int64_t, std::int64_t, Extent, std::uint32_t>>;

  Scheduler& scheduler() { return model->scheduler_of(timeline.parts[0]); }

  void add(const Event& event) {
    if (event.stream().domain == Domain::user) return model->spans.add(event, true);
    scheduler().add(event);
    note_stints(event.ts);
  }
  void add(std::int64_t ts, std::size_t stream, const EventType& type,
           std::array<std::int32_t, 3> body = {}, std::int32_t tid = kNoThread) {
    add({ts, &type, &packets.at(stream), reinterpret_cast<const std::uint8_t*>(body.data()),
         sizeof body, tid, 0});
  }
  void lose(std::int64_t ts, std::size_t stream, std::int64_t until) {
    add(make_loss_event(ts, Loss{packets.at(stream), 1, LossReason::full, until}));
  }
  void note_stints(std::int64_t ts) {
    for (const Stint& stint : scheduler().stints()) {
      if (stint.believed == unseen) continue;
      stints.emplace_back(model->threads[stint.thread].tid, ts, stint.state);
    }
  }
  void end(const Span& span, const Event& event) override {
    spans.emplace_back(span.begin, event.ts, span.extent, span.depth);
  }

  const FakeType switches{"sched_switch", Kind::instant, {"prev_tid", "prev_state", "next_tid"}};
  const FakeType wakes{"sched_waking", Kind::instant, {"tid"}};
  const FakeType opens{"a:outer", Kind::begin}, closes{"a:outer", Kind::end};
  const FakeType opens_inner{"a:inner", Kind::begin};
  const FakeType starts{"a:job", Kind::begin, {"id"}}, finishes{"a:job", Kind::end, {"id"}};
  const Timeline timeline = one_trace();
  const Trace* const trace = timeline.parts[0].trace.get();
  const std::array<Stream, 3> streams{
      {{trace, 0, Domain::kernel}, {trace, 1, Domain::kernel}, {trace, 0, Domain::user}}};
  const std::array<Packet, 3> packets{{{streams.data()}, {&streams[1]}, {&streams[2]}}};
  ThreadDirectory directory{timeline};
  std::optional<Model> model{std::in_place, timeline, directory, *this};
  Stints stints;
  Spans spans;
};

struct Tracking : Scene, testing::Test {};

TEST_F(Tracking, AGapHidesEveryThreadThatIsNotOnAnotherCpu) {
  add(1, 0, switches, {7, 1, 8});
  add(2, 1, switches, {0, 0, 9});
  lose(3, 0, 10);
  add(5, 1, wakes, {7});
  add(11, 0, switches, {8, 1, 7});
  add(12, 1, switches, {9, 1, 0});
  EXPECT_EQ(stints, (Stints{{7, 3, blocked},
                            {8, 3, running},
                            {7, 5, lost},
                            {8, 11, lost},
                            {7, 11, lost},
                            {9, 12, running}}));
}

TEST_F(Tracking, ANumberThatIsUsedAgainIsAnotherThread) {
  add(1, 0, switches, {7, 0x20, 8});
  const ThreadId first = scheduler().holder_of(7);
  add(2, 0, switches, {8, 1, 7});
  EXPECT_TRUE(model->threads[first].has_ended);
  EXPECT_EQ(model->threads[scheduler().holder_of(7)].earlier, first);
}

TEST_F(Tracking, ASpanSaysHowMuchOfItIsKnown) {
  add(1, kProgram, opens, {}, 7);
  add(2, kProgram, opens_inner, {}, 7);
  add(3, kProgram, starts, {1}, 7);
  add(4, kProgram, closes, {}, 7);
  add(5, kProgram, opens, {}, 7);
  lose(6, kProgram, 6);
  add(7, kProgram, closes, {}, 7);
  add(8, kProgram, finishes, {1}, 8);
  EXPECT_EQ(spans, (Spans{{2, 4, Extent::left, 1},
                          {1, 4, Extent::whole, 0},
                          {5, 6, Extent::cut, 0},
                          {INT64_MIN, 7, Extent::end_only, 0},
                          {3, 8, Extent::whole, 2}}));
}

TEST_F(Tracking, LeakedSpansOfOneNameCostNoOtherName) {
  add(1, kProgram, opens, {}, 7);
  for (std::size_t id = 0; id < SpanTracker::kMostOpen; ++id) {
    add(2, kProgram, starts, {static_cast<std::int32_t>(id)}, 7);
  }
  add(3, kProgram, closes, {}, 7);
  EXPECT_EQ(spans.size(), SpanTracker::kMostOpen);
  EXPECT_EQ(spans.back(), (Spans::value_type{1, 3, Extent::whole, 0}));
}

// Threads nest spans at random, and some of their events are lost.
TEST(Model, NeverInventsASpan) {
  EXPECT_TRUE(rc::check([](const std::vector<std::uint8_t>& steps) {
    Scene scene;
    std::array<std::vector<std::int64_t>, 2> open;
    std::vector<std::pair<std::int64_t, std::int64_t>> expected, found;
    std::int64_t ts = 0;
    std::int64_t last_loss = -1;
    for (const std::uint8_t step : steps) {
      std::vector<std::int64_t>& stack = open.at(step & 1);
      const bool ends = (step & 2) != 0 && !stack.empty();
      if (++ts; step % 11 == 10) {
        scene.lose(last_loss = ts, Scene::kProgram, ts);
      } else {
        scene.add(ts, Scene::kProgram, ends ? scene.closes : scene.opens, {}, 1 + (step & 1));
      }
      if (ends && stack.back() > last_loss) expected.emplace_back(stack.back(), ts);
      ends ? stack.pop_back() : stack.push_back(ts);
    }
    for (const auto& [begin, end, extent, depth] : scene.spans) {
      if (extent == Extent::whole) found.emplace_back(begin, end);
    }
    RC_ASSERT(found == expected);
  }));
}

TEST(Model, GoesOnFromACheckpointAsIfItHadNotStopped) {
  EXPECT_TRUE(rc::check([](const std::vector<std::array<std::uint8_t, 4>>& steps) {
    std::array<Scene, 2> scenes;
    for (Scene& scene : scenes) {
      const std::array types = {&scene.switches, &scene.wakes,  &scene.switches, &scene.opens,
                                &scene.closes,   &scene.starts, &scene.finishes};
      std::int64_t ts = 0;
      for (const auto& [what, a, b, c] : steps) {
        const std::size_t stream = what % 7 < 3 ? a % 2 : Scene::kProgram;
        const std::int32_t tid = stream == Scene::kProgram ? 1 + b % 2 : kNoThread;
        scene.add(++ts, stream, *types.at(what % 7), {a / 2 % 4, b % 3 * 0x11 & 0x21, c % 4}, tid);
        if (what % 13 == 12) scene.lose(ts, stream, ts + c % 4);
        if (const Model::Checkpoint saved = scene.model->checkpoint();
            &scene == scenes.data() && c % 3 == 0) {
          scene.model.emplace(scene.timeline, scene.directory, scene, saved);
        }
      }
      std::ranges::sort(scene.stints);
      std::ranges::sort(scene.spans);
    }
    RC_ASSERT(scenes[0].stints == scenes[1].stints && scenes[0].spans == scenes[1].spans);
  }));
}

}  // namespace
}  // namespace weft
