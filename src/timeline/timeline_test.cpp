#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "event/unpacked_bytes.h"
#include "timeline/merge_ahead.h"
#include "timeline/read_ahead.h"
#include "timeline/reader.h"
#include "timeline/testing.h"

namespace weft {
namespace {

// Each batch has a packet of its own, so a sanitizer sees any use after its storage is gone.
class ListSource final : public Source {
 public:
  ListSource(const Stream& stream, std::vector<Event> events, std::size_t most)
      : stream_(stream), events_(std::move(events)), most_(most) {}

  bool read(Batch& batch, std::size_t limit) override {
    const auto packet = std::make_shared<Packet>(Packet{&stream_});
    batch = {.storage = packet};
    while (next_ < events_.size() && batch.events.size() < std::min(limit, most_)) {
      batch.events.emplace_back(events_[next_++]).packet = packet.get();
    }
    return !batch.events.empty();
  }
  void seek(std::int64_t) override {}
  std::uint64_t bytes_total() const override { return events_.size(); }
  std::uint64_t bytes_done() const override { return next_; }

 private:
  const Stream& stream_;
  std::vector<Event> events_;
  std::size_t most_;
  std::size_t next_ = 0;
};

class ListTrace final : public FakeTrace {
 public:
  std::vector<std::unique_ptr<Source>> open_sources(const TimeOptions&) const override {
    std::vector<std::unique_ptr<Source>> sources;
    for (const auto& events : streams) {
      sources.push_back(std::make_unique<ListSource>(stream, events, batch_size));
    }
    return sources;
  }

  Stream stream{this};
  std::vector<std::vector<Event>> streams;
  std::size_t batch_size = 100;
};

struct Scene {
  Scene() {
    timeline.inputs.emplace_back();
    timeline.parts.push_back({std::unique_ptr<Trace>(trace)});
  }

  Event event(const EventType& type, std::int64_t ts, std::uint64_t n, std::int32_t tid = 1) const {
    return {ts, &type, &packet, nullptr, 0, tid, n};
  }

  const FakeType instant{"a:b", Kind::instant};
  ListTrace* trace = new ListTrace;
  Packet packet{&trace->stream};
  Timeline timeline;
  Selection everything;
  Progress progress;
};

TEST(Merge, IsAStableSort) {
  EXPECT_TRUE(rc::check([](std::vector<std::vector<std::int8_t>> times) {
    Scene scene;
    scene.trace->batch_size = *rc::gen::inRange(1, 9);
    std::vector<std::pair<std::int64_t, std::uint64_t>> expected;
    for (std::vector<std::int8_t>& stream : times) {
      std::sort(stream.begin(), stream.end());
      std::vector<Event>& events = scene.trace->streams.emplace_back();
      for (const std::int8_t small : stream) {
        const std::int64_t ts = small == INT8_MAX ? INT64_MAX : small * (std::int64_t{1} << 56);
        events.push_back(scene.event(scene.instant, ts, expected.size()));
        expected.emplace_back(ts, expected.size());
      }
    }
    std::sort(expected.begin(), expected.end());

    Merge merge(scene.trace->open_sources({}));
    const std::size_t limit = *rc::gen::inRange(1, 600);
    std::vector<MergedEvents> reads(1);
    while (merge.read(reads.back(), limit)) reads.emplace_back();
    decltype(expected) found;
    for (const MergedEvents& read : reads) {
      RC_ASSERT(read.events.size() <= limit);
      for (const Event& event : read.events) {
        RC_ASSERT(event.stream().trace == scene.trace);
        found.emplace_back(event.ts, event.detail);
      }
    }
    RC_ASSERT(found == expected);
  }));
}

TEST(Merge, KeepsAStreamsOrderWhereTimeRunsBackwards) {
  Scene scene;
  scene.trace->streams = {{scene.event(scene.instant, 5, 0), scene.event(scene.instant, 1, 0)},
                          {scene.event(scene.instant, 3, 0), scene.event(scene.instant, 7, 0)}};
  Merge merge(scene.trace->open_sources({}));
  std::vector<std::int64_t> times;
  for (MergedEvents merged; merge.read(merged, 10);) {
    for (const Event& event : merged.events) times.push_back(event.ts);
  }
  EXPECT_EQ(times, (std::vector<std::int64_t>{3, 5, 1, 7}));
}

TEST(Merge, TakesTheEarliestOfTheNextEventsWhateverTheirTimes) {
  EXPECT_TRUE(rc::check([](const std::vector<std::vector<std::int8_t>>& times) {
    Scene scene;
    scene.trace->batch_size = *rc::gen::inRange(1, 9);
    auto& streams = scene.trace->streams;
    std::size_t count = 0;
    for (const std::vector<std::int8_t>& stream : times) {
      std::vector<Event>& events = streams.emplace_back();
      for (const std::int8_t small : stream) {
        const std::int64_t near = *rc::gen::element<std::int64_t>(INT64_MIN + 128, 0, 0, 1LL << 58,
                                                                  1LL << 62, INT64_MAX - 127);
        events.push_back(scene.event(scene.instant, near + small, count++));
      }
    }
    std::vector<std::size_t> next(streams.size());
    visit_each(Merge(scene.trace->open_sources({})), 50, [&](const Event& event) {
      std::pair<std::int64_t, std::size_t> first{INT64_MAX, SIZE_MAX};
      for (std::size_t i = 0; i < streams.size(); ++i) {
        if (next[i] != streams[i].size()) first = std::min(first, {streams[i][next[i]].ts, i});
      }
      RC_ASSERT(event.detail == streams.at(first.second)[next.at(first.second)++].detail);
      --count;
      return true;
    });
    RC_ASSERT(count == 0U);
  }));
}

// Its second read finds damage, and its third throws.
class TroubledSource final : public Source {
 public:
  explicit TroubledSource(Problems& problems) : problems_(problems) {}

  bool read(Batch& batch, std::size_t) override {
    batch.events.assign(1, Event{++reads});
    if (reads == 2) problems_.damaged("torn");
    if (reads == 3) fail("gone");
    return true;
  }
  void seek(std::int64_t) override {}
  std::uint64_t bytes_total() const override { return 0; }
  std::uint64_t bytes_done() const override { return 0; }

  int reads = 0;

 private:
  Problems& problems_;
};

class ReadingAhead : public testing::Test {
 protected:
  std::vector<std::string> told;
  Problems problems{[this](const std::string& message) { told.push_back(message); }};
  TroubledSource* inner = new TroubledSource(problems);
  ReadAhead ahead;
  std::unique_ptr<Source> source = ahead.add(std::unique_ptr<Source>(inner), 8);
  Batch batch;
};

TEST_F(ReadingAhead, TroubleComesWithItsBatch) {
  ASSERT_TRUE(source->read(batch, 1));
  ahead.help_until([&] { return inner->reads == 3; });
  EXPECT_TRUE(told.empty());
  EXPECT_FALSE(problems.saw_damage());
  ASSERT_TRUE(source->read(batch, 1));
  EXPECT_EQ(batch.events.at(0).ts, 2);
  EXPECT_EQ(told, std::vector<std::string>{"torn"});
  EXPECT_TRUE(problems.saw_damage());
  EXPECT_THROW(source->read(batch, 1), Error);
}

TEST_F(ReadingAhead, StopsWhileMuchIsUnpacked) {
  const UnpackedBytes much(100 << 20);
  ASSERT_TRUE(source->read(batch, 1));
  int looks = 0;
  ahead.help_until([&] { return ++looks > 1; });
  EXPECT_EQ(inner->reads, 1);
}

class ParallelReading : public testing::Test, protected Scene {
 protected:
  static constexpr std::int64_t kEvents = 100'000;

  ParallelReading() {
    trace->streams.resize(3);
    for (std::int64_t ts = 0; ts < kEvents; ++ts) {
      trace->streams[ts % 3].push_back(event(instant, ts, 0));
    }
  }

  static void do_nothing(std::size_t, const Chunk&) {}
};

TEST_F(ParallelReading, DeliversEveryChunkInOrder) {
  Reader reader(timeline, everything, Authors::listed, progress);
  std::int64_t next = 0;
  read_in_parallel(reader, 4, do_nothing, [&](std::size_t, const Chunk& chunk) {
    EXPECT_EQ(chunk.previous_time.value_or(-1), next - 1);
    for (const Event& event : chunk.events) next += event.ts == next;
    return true;
  });
  EXPECT_EQ(next, kEvents);
  EXPECT_EQ(progress.done, progress.total);
}

TEST_F(ParallelReading, MergingAheadGivesEveryEventUpToARefusal) {
  for (const std::int64_t last : {kEvents - 1, kEvents - 20'000}) {
    std::int64_t next = 0;
    visit_each(Merge(trace->open_sources({})), 256, [&](const Event& event) {
      next += event.ts == next && event.stream().trace == trace;
      return event.ts != last;
    });
    EXPECT_EQ(next, last + 1);
  }
}

TEST_F(ParallelReading, DeliversNothingAfterARefusal) {
  Reader reader(timeline, everything, Authors::none, progress);
  int delivered = 0;
  read_in_parallel(reader, 4, do_nothing,
                   [&](std::size_t, const Chunk&) { return ++delivered < 3; });
  EXPECT_EQ(delivered, 3);
}

TEST_F(ParallelReading, PassesAFailureOn) {
  Reader reader(timeline, everything, Authors::none, progress);
  const auto prepare = [](std::size_t, const Chunk& chunk) {
    if (chunk.previous_time > kEvents / 2) fail("no room");
  };
  EXPECT_THROW(read_in_parallel(reader, 4, prepare, [](auto, auto&) { return true; }), Error);
}

// Random conditions on `n`, each with its truth for one value.
std::pair<std::string, bool> random_term(std::int64_t n, int depth);

std::pair<std::string, bool> random_condition(std::int64_t n, int depth) {
  auto [text, all] = random_term(n, depth);
  bool any = false;
  for (int more = *rc::gen::inRange(0, 4); more > 0; --more) {
    const auto [term, holds] = random_term(n, depth);
    const bool is_or = *rc::gen::element(false, true);
    text += (is_or ? "||" : " && ") + term;
    any = any || (is_or && all);
    all = holds && (is_or || all);
  }
  return {text, any || all};
}

std::pair<std::string, bool> random_term(std::int64_t n, int depth) {
  const std::int64_t k = *rc::gen::inRange(-3, 4);
  const int form = *rc::gen::resize(100, rc::gen::inRange(0, depth < 2 ? 6 : 4));
  if (form == 0) return {fmt::format("n=={}", k), n == k};
  if (form == 1) return {fmt::format("n < {}", k), n < k};
  if (form == 2) return {fmt::format("n>= {:#x}", k), n >= k};
  if (form == 3) return {fmt::format("n&{}", k), (n & k) != 0};
  const auto [text, holds] = random_condition(n, depth + 1);
  return {(form == 4 ? "(" : "!(") + text + ")", holds == (form == 4)};
}

TEST(Filter, ConditionsMeanWhatTheyDoInC) {
  EXPECT_TRUE(rc::check([] {
    const Scene scene;
    const std::int64_t n = *rc::gen::inRange(-3, 4);
    const auto [text, holds] = random_condition(n, 0);
    const Filter filter = parse_filter("a:b:" + text);
    Predicate predicate(filter.condition, scene.instant);
    RC_ASSERT(predicate.holds(scene.event(scene.instant, 0, n), nullptr) == holds);
  }));
}

TEST(Filter, AnyTextIsParsedOrRefusedWithItsPlace) {
  const std::vector<std::string> tokens = {"a", ":",  ":",  "/", ",",  " ", "(",
                                           ")", "==", "=~", "'", "\\", "1", "0x",
                                           ".", "&&", "!",  "[", "*",  "-", "\xff"};
  for (const char* start : {"", "a: a", "a: a == "}) {
    EXPECT_TRUE(rc::check([&] {
      std::string text = start;
      for (int count = *rc::gen::inRange(0, 8); count > 0; --count)
        text += *rc::gen::elementOf(tokens);
      try {
        RC_ASSERT(!parse_filter(text).selectors.empty());
      } catch (const UsageError& error) {
        RC_ASSERT(std::string_view(error.what()).ends_with('^'));
      }
    }));
  }
}

}  // namespace
}  // namespace weft
