#include "dat/writer.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "dat/reader.h"
#include "dat/task_table.h"
#include "kevent/subbuffer.h"

namespace weft::dat {
namespace {

constexpr std::uint64_t kOrigin = 123'456'789'012'345;
constexpr std::uint64_t kStep = 1001;
constexpr Scale kScale{878167365, 31};
constexpr std::int32_t kEvents = 100'000;

// Event i has thread i, and comes i steps after the origin.
std::function<Bytes()> numbered_events() {
  return [builder = kevent::SubbufferBuilder({}), next = 0]() mutable {
    for (; next < kEvents; ++next) {
      std::uint8_t record[8] = {};
      store<std::uint16_t>(record, 5);
      store(record + 4, next);
      if (!builder.add({kOrigin + next * kStep, record})) break;
    }
    return builder.empty() ? Bytes() : builder.finish();
  };
}

class Written : public testing::TestWithParam<Encoding> {
 protected:
  void SetUp() override {
    Contents contents{.cpu_count = 3};
    contents.header_page =
        "field: local_t commit; offset:8; size:8;\nfield: char data; offset:16; size:4080;\n";
    contents.systems = {
        {"test", {"name: ev\nID: 5\nfield:int common_pid; offset:4; size:4; signed:1;\n"}}};
    contents.options = origin_options(kScale, Ticks{kOrigin});
    contents.options.push_back({OptionId::task_table, encode_task_table(tasks_)});
    contents.buffers = {
        {.clock = "x86-tsc", .cpus = {{0, [] { return Bytes(); }}, {2, numbered_events()}}}};
    write_trace(path_, contents, GetParam());
  }
  void TearDown() override { remove_tree(path_); }

  std::unique_ptr<Source> open() {
    trace_ = open_trace(path_, problems_);
    std::vector<std::unique_ptr<Source>> sources = trace_->open_sources({});
    EXPECT_EQ(sources.size(), 1);
    return std::move(sources.at(0));
  }

  static std::int64_t time_of(std::int32_t event) {
    return kScale.since(Ticks{0}, Ticks{event * kStep});
  }

  const std::string path_ = fmt::format("{}writer{}.dat", testing::TempDir(), ::getpid());
  const std::vector<TaskName> tasks_ = {{Ticks{9}, 7, 6, "task"}};
  std::vector<std::string> messages_;
  Problems problems_{[this](const std::string& message) { messages_.push_back(message); }};
  std::unique_ptr<Trace> trace_;
};

TEST_P(Written, CountsFromItsOriginExactlyOnce) {
  const std::unique_ptr<Source> source = open();
  std::int32_t next = 0;
  for (Batch batch; source->read(batch, 777);) {
    for (const Event& event : batch.events) {
      ASSERT_EQ(event.ts, time_of(next));
      ASSERT_EQ(event.tid, next++);
      ASSERT_EQ(event.stream().cpu, 2);
    }
  }
  EXPECT_EQ(next, kEvents);
  EXPECT_EQ(source->bytes_done(), source->bytes_total());
  EXPECT_EQ(messages_, std::vector<std::string>{});
  const std::vector<ThreadRecord> threads = trace_->thread_history();
  ASSERT_EQ(threads.size(), 1);
  EXPECT_EQ((TaskName{threads[0].from, threads[0].tid, threads[0].pid, threads[0].comm}),
            tasks_[0]);
}

TEST_P(Written, SeeksToJustBeforeATime) {
  constexpr std::int32_t kEventsInChunk = 11'000;
  for (std::int32_t wanted = 0; wanted < kEvents; wanted += 4999) {
    const std::unique_ptr<Source> source = open();
    source->seek(time_of(wanted));
    Batch batch;
    ASSERT_TRUE(source->read(batch, 10));
    EXPECT_LE(batch.events[0].tid, wanted);
    EXPECT_GT(batch.events[0].tid, wanted - kEventsInChunk);
  }
}

TEST_P(Written, GivesMostOfItsEventsWhenCutShort) {
  std::string content = read_file(path_);
  content.resize(content.size() * 3 / 4);
  replace_file(path_, content);
  const std::unique_ptr<Source> source = open();
  std::int32_t count = 0;
  Kind last = Kind::instant;
  for (Batch batch; source->read(batch, 4096); last = batch.events.back().type->kind)
    count += batch.events.size();
  EXPECT_GT(count, kEvents / 2);
  EXPECT_EQ(last, Kind::lost);
  EXPECT_TRUE(problems_.saw_damage());
}

INSTANTIATE_TEST_SUITE_P(
    Encodings, Written,
    testing::Values(Encoding{6, Compression::none}, Encoding{7, Compression::none},
                    Encoding{7, Compression::zstd}, Encoding{7, Compression::zlib}),
    [](const auto& test) {
      return fmt::format("v{}_{}", test.param.version, name_of(test.param.compression));
    });

TEST(Writer, RefusesWhatVersion6CannotHold) {
  const std::string path = testing::TempDir() + "never-written.dat";
  EXPECT_THROW(write_trace(path, {}, {6, Compression::zstd}), UsageError);
  const Contents mixed{.buffers = {{}, {.name = "wide", .subbuffer_size = 8192}}};
  EXPECT_THROW(write_trace(path, mixed, {6, Compression::none}), Error);
  EXPECT_FALSE(path_exists(path));
}

}  // namespace
}  // namespace weft::dat
