#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <numeric>
#include <random>

#include "timeline/testing.h"
#include "view/builder.h"
#include "view/replay.h"

namespace weft::view {
namespace {

class FakeSource final : public Source {
 public:
  explicit FakeSource(std::span<const Event> events) : events_(events) {}

  bool read(Batch& batch, std::size_t limit) override {
    const std::span<const Event> next = events_.first(std::min(limit, events_.size()));
    batch.events.assign(next.begin(), next.end());
    events_ = events_.subspan(next.size());
    return !next.empty();
  }
  void seek(std::int64_t) override {}
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

 private:
  std::span<const Event> events_;
};

// Events of every kind in no sensible order, with ties, long pauses and losses, on two CPUs.
class RandomTrace final : public FakeTrace {
 public:
  RandomTrace(Domain domain, std::uint32_t place, int events, std::mt19937& random) {
    index = place;
    domain == Domain::user ? add_program_types() : add_kernel_types();
    for (const FakeType& type : own_types_) types_.push_back(&type);
    for (std::int32_t cpu = 0; cpu < 2; ++cpu) {
      streams_.at(cpu) = {this, cpu, domain};
      packets_.at(cpu) = {&streams_.at(cpu)};
    }
    std::int64_t ts = 1000;
    for (int i = 0; i < events; ++i) {
      ts += random() % 300 == 0 ? 50'000 : random() % 20;
      add_event(ts, random() % 2, random);
    }
  }

  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    std::vector<std::unique_ptr<Source>> sources;
    sources.reserve(events_.size());
    for (const auto& events : events_) sources.push_back(std::make_unique<FakeSource>(events));
    return sources;
  }

 private:
  using Names = std::vector<std::string>;

  void add_program_types() {
    // With more begins than ends, stacks grow deep.
    for (const Kind kind : {Kind::begin, Kind::begin, Kind::begin, Kind::end}) {
      own_types_.emplace_back("a:outer", kind, Names{});
      own_types_.emplace_back("a:inner", kind, Names{});
      own_types_.emplace_back("a:async", kind, Names{"id"});
    }
    own_types_.emplace_back("a:level", Kind::counter, Names{"value"});
    own_types_.emplace_back("a:note", Kind::instant, Names{});
  }

  void add_kernel_types() {
    own_types_.emplace_back("sched_switch", Kind::instant,
                            Names{"prev_tid", "prev_state", "next_tid"});
    own_types_.emplace_back("sched_waking", Kind::instant, Names{"tid"});
    own_types_.emplace_back("softirq_entry", Kind::instant, Names{"vec"});
    own_types_.emplace_back("softirq_exit", Kind::instant, Names{"vec"});
    own_types_.emplace_back("other", Kind::instant, Names{});
  }

  void add_event(std::int64_t ts, std::size_t cpu, std::mt19937& random) {
    const auto small = [&] { return static_cast<std::int32_t>(random() % 4); };
    if (random() % 500 == 0) {
      const Loss& loss = losses_.emplace_back(
          Loss{packets_.at(cpu), 1 + small() % 2, LossReason::overwritten, ts + small() / 2 * 99});
      events_.at(cpu).push_back(make_loss_event(ts, loss));
      return;
    }
    const auto& body = bodies_.emplace_back(std::array{small(), small(), small()});
    const std::int32_t tid = streams_[0].domain == Domain::user ? 1 + small() : kNoThread;
    events_.at(cpu).push_back({ts, types_[random() % types_.size()], &packets_.at(cpu),
                               reinterpret_cast<const std::uint8_t*>(body.data()), sizeof body, tid,
                               0});
  }

  std::deque<FakeType> own_types_;
  std::array<Stream, 2> streams_;
  std::array<Packet, 2> packets_;
  std::array<std::vector<Event>, 2> events_;
  std::deque<std::array<std::int32_t, 3>> bodies_;
  std::deque<Loss> losses_;
};

Timeline random_timeline(int events, std::mt19937& random) {
  Timeline timeline{.inputs = {Input{}}};
  for (const Domain domain : {Domain::kernel, Domain::user}) {
    const auto place = static_cast<std::uint32_t>(timeline.parts.size());
    timeline.parts.push_back({std::make_unique<RandomTrace>(domain, place, events, random)});
  }
  return timeline;
}

// A finished survey.
struct Built {
  Built(const Timeline& timeline, const Limits& limits)
      : builder(timeline, all, limits), survey(*builder.lease_past(INT64_MAX, progress)) {}

  Window draw(Window window, std::span<const LaneId> lanes) {
    window.draw(survey, lanes, progress);
    return window;
  }
  std::vector<LaneId> all_lanes() const {
    std::vector<LaneId> lanes(survey.layout.lanes.size() - 1);
    std::iota(lanes.begin(), lanes.end(), 1);
    return lanes;
  }

  Selection all;
  Progress progress;
  Builder builder;
  const Survey& survey;
};

// Items at one time are in no particular order.
auto exact_items(const Drawing& drawing) {
  std::vector<std::tuple<Time, Time, NameId, std::uint32_t, bool, double>> items;
  items.reserve(drawing.items.size());
  for (const Item& item : drawing.items) {
    items.emplace_back(item.begin, item.end, item.name, item.count, item.unfinished, item.amount);
  }
  std::sort(items.begin(), items.end());
  return items;
}

std::uint64_t count_of(const Drawing& drawing) {
  std::uint64_t count = 0;
  for (const Item& item : drawing.items) count += item.count;
  return count;
}

TEST(Summary, WhereSegmentsAreCutChangesNoItem) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    const Timeline timeline = random_timeline(2000, random);
    Built whole(timeline, {});
    Built cut(timeline, {.segment_events = 40, .tile_bytes = seed % 2 == 0 ? 0 : SIZE_MAX});
    ASSERT_EQ(whole.survey.summary.segments().size(), 1);
    ASSERT_GT(cut.survey.summary.segments().size(), 64);
    const std::vector<LaneId> lanes = whole.all_lanes();
    ASSERT_EQ(cut.all_lanes(), lanes);
    const std::vector<Drawing> all = whole.draw({0, kLatest, 0, UINT64_MAX}, lanes).drawings;
    for (int round = 0; round < 60; ++round) {
      const Time from = round == 0 ? 0 : random() % whole.survey.end;
      const Time to = round == 0 ? kLatest : from + random() % 30'000;
      const std::size_t first = round % 2 == 0 ? 0 : random() % lanes.size();
      const auto some = std::span(lanes).subspan(first, round % 2 == 0 ? lanes.size() : 1);
      for (const Drawing& drawn : cut.draw({from, to, 0, UINT64_MAX}, some).drawings) {
        Drawing expected = all[drawn.lane - 1];
        std::erase_if(expected.items,
                      [&](const Item& item) { return item.end < from || item.begin > to; });
        ASSERT_EQ(exact_items(drawn), exact_items(expected))
            << "seed " << seed << ", round " << round << ", lane " << drawn.lane << " of kind "
            << static_cast<int>(cut.survey.layout.lanes[drawn.lane].kind);
      }
    }
  }
}

TEST(Summary, KeepsToItsBudgetAndStillCountsEveryItem) {
  std::mt19937 random(1);
  const Timeline timeline = random_timeline(30'000, random);
  Built full(timeline, {.segment_events = 200});
  const std::size_t budget = full.survey.summary.tile_bytes() / 3;
  Built lean(timeline, {.segment_events = 200, .tile_bytes = budget});
  EXPECT_LE(lean.survey.summary.tile_bytes(), budget);

  const std::vector<LaneId> lanes = full.all_lanes();
  const Time end = full.survey.end;
  const Window exact = full.draw({0, end, 0, UINT64_MAX}, lanes);
  constexpr Time kPixels = 50;
  const Window wide = lean.draw({0, end, end / kPixels + 1, 0}, lanes);
  const Window hasty = lean.draw({0, end, 10, 0}, lanes);
  const Window patient = lean.draw({0, end, 10, UINT64_MAX}, lanes);
  EXPECT_FALSE(wide.is_coarse);
  EXPECT_TRUE(hasty.is_coarse);
  EXPECT_FALSE(patient.is_coarse);
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    for (const Window* window : {&wide, &hasty, &patient}) {
      EXPECT_EQ(count_of(window->drawings[i]), count_of(exact.drawings[i]));
    }
    EXPECT_LE(wide.drawings[i].items.size(), 2 * kPixels + 1);
    for (const Item& item : patient.drawings[i].items) {
      EXPECT_TRUE(item.count == 1 || item.duration() < 20);
    }
  }
}

}  // namespace
}  // namespace weft::view
