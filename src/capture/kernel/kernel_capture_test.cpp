// What needs no tracefs. The rest is tested in a guest, by tests/test_kernel*.py.
#include <gmock/gmock.h>

#include <cstdlib>
#include <map>

#include "capture/kernel/blind_renames.h"
#include "capture/kernel/reader.h"
#include "capture/kernel/task_table.h"

namespace weft {
namespace {

using dat::TaskName;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

TEST(TaskTable, AThreadBelongsToItsCreatorsProcess) {
  TaskTable table;
  table.found({{{}, 11, 10, "worker"}});
  table.forked(Ticks{5}, 11, 12, true, "worker");
  table.forked(Ticks{6}, 12, 13, false, "worker");
  table.renamed(Ticks{7}, 13, "worker", "ls");
  EXPECT_THAT(table.living(), UnorderedElementsAre(TaskName{{}, 11, 10, "worker"},
                                                   TaskName{Ticks{5}, 12, 10, "worker"},
                                                   TaskName{Ticks{7}, 13, 13, "ls"}));
}

TEST(TaskTable, AnEndedTaskIsGivenOutAgainAndForgotten) {
  TaskTable table;
  table.forked(Ticks{5}, 1, 2, false, "sh");
  table.take_output();
  table.freed(2, "sh");
  EXPECT_THAT(table.take_output(), ElementsAre(TaskName{Ticks{5}, 2, 2, "sh"}));
  EXPECT_TRUE(table.living().empty());
}

TEST(TaskTable, ALateFreeDoesNotEndTheNextOwnerOfTheTid) {
  TaskTable table;
  table.forked(Ticks{5}, 1, 2, false, "first");
  table.forked(Ticks{6}, 1, 2, false, "second");
  table.freed(2, "first");
  table.renamed(Ticks{7}, 2, "second", "ls");
  EXPECT_THAT(table.living(), ElementsAre(TaskName{Ticks{7}, 2, 2, "ls"}));
  table.freed(2, "ls");
  EXPECT_TRUE(table.living().empty());
}

TEST(TaskTable, ARenameCorrectsANameThatWasReadAfterIt) {
  TaskTable table;
  table.found({{{}, 2, 2, "new"}});
  table.take_output();
  table.renamed(Ticks{9}, 2, "old", "new");
  EXPECT_THAT(table.take_output(),
              ElementsAre(TaskName{{}, 2, 2, "old"}, TaskName{Ticks{9}, 2, 2, "new"}));
}

TEST(TaskTable, AfterAGapOnlyWhatChangedBeginsAnew) {
  TaskTable table;
  table.found({{{}, 1, 1, "same"}, {{}, 2, 2, "reused"}, {{}, 3, 3, "gone"}});
  table.correct(Ticks{9}, {{{}, 1, 1, "same"}, {{}, 2, 1, "thread"}});
  EXPECT_THAT(table.living(),
              UnorderedElementsAre(TaskName{{}, 1, 1, "same"}, TaskName{Ticks{9}, 2, 1, "thread"}));
}

class Blind : public testing::Test {
 protected:
  void SetUp() override {
    table_.forked(Ticks{1}, 1, 10, false, "app");
    for (const int tid : {11, 12}) table_.forked(Ticks{2}, 10, tid, true, "app");
  }
  void look(const std::map<std::int32_t, std::string>& proc) {
    renames_.look([&](std::int32_t tid) {
      return proc.contains(tid) ? std::optional(proc.at(tid)) : std::nullopt;
    });
  }
  std::string names() const {
    return table_.find(10)->comm + " " + table_.find(11)->comm + " " + table_.find(12)->comm;
  }

  TaskTable table_;
  BlindRenames renames_{table_};
};

TEST_F(Blind, TheThreadThatHasTheNameGetsItFromTheTimeOfTheRename) {
  renames_.add(Ticks{5}, 10, "app", "worker");
  EXPECT_EQ(names(), "app app app");
  look({{10, "app"}, {11, "app"}, {12, "worker"}});
  EXPECT_EQ(names(), "app app worker");
  EXPECT_EQ(table_.find(12)->from, Ticks{5});
  renames_.add(Ticks{6}, 10, "worker", "idle");
  EXPECT_EQ(names(), "app app idle");
}

TEST_F(Blind, AThreadThatIsGoneShowsItsNameAsItExits) {
  renames_.add(Ticks{5}, 10, "app", "first");
  renames_.add(Ticks{6}, 11, "first", "second");
  look({{10, "app"}});
  table_.take_output();
  renames_.seen(12, "app");
  renames_.seen(11, "second");
  EXPECT_EQ(names(), "app second app");
  EXPECT_THAT(table_.take_output(), testing::Contains(TaskName{Ticks{5}, 11, 10, "first"}));
}

TEST_F(Blind, ThreadsThatTakeOneNameKeepTheirOwnTimes) {
  renames_.add(Ticks{5}, 12, "app", "worker");
  renames_.add(Ticks{6}, 11, "app", "worker");
  look({{10, "app"}, {11, "worker"}, {12, "worker"}});
  EXPECT_EQ(table_.find(11)->from, Ticks{6});
  EXPECT_EQ(table_.find(12)->from, Ticks{5});
}

TEST(TaskTable, NamesFromProcAreThoseOfEvents) {
  EXPECT_EQ(event_comm("kworker/0:1H-kblockd\n"), "kworker/0:1H");
  EXPECT_EQ(event_comm("kworker/u4:2+events_unbound\n"), "kworker/u4:2");
  EXPECT_EQ(event_comm("kworker/R-rcu_gp\n"), "kworker/R-rcu_g");
  EXPECT_EQ(event_comm("my-server\n"), "my-server");
}

class Spool : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(directory_.data()), nullptr); }
  void TearDown() override { remove_tree(directory_); }

  // One event a sub-buffer, whose time is its number.
  void write(KernelSpool::Stream& stream, std::uint64_t number) const {
    kevent::SubbufferBuilder builder(layout_);
    builder.add({number, bytes_of("data")});
    stream.tail(number).write(builder.finish());
    stream.grew(layout_.size);
  }

  // Checks that the stream is one loss and then the events up to `end`. Returns how many it kept.
  std::uint64_t kept(const std::string& name, std::uint64_t end) const {
    std::uint64_t next = 0;
    std::uint64_t count = 0;
    SpoolReader(KernelSpool::list(directory_)[name], layout_).for_each([&](auto cursor) {
      next += cursor.lost().value_or(0);
      for (kevent::Record record; cursor.next(record); ++count) EXPECT_EQ(record.time, next++);
    });
    EXPECT_EQ(next, end);
    return count;
  }

  std::string directory_ = testing::TempDir() + "weft-spool-XXXXXX";
  kevent::SubbufferLayout layout_;
};

TEST_F(Spool, AStreamKeepsToItsLimitAndCountsTheRest) {
  KernelSpool spool(directory_, 0, 1);
  KernelSpool::Stream& stream = spool.add_stream("a", 16 * layout_.size, layout_.size);
  for (std::uint64_t number = 0; number < 101; ++number) write(stream, number);
  EXPECT_EQ(kept("a", 101), 13);
}

TEST_F(Spool, ABusyStreamUsesTheBudgetThatAQuietOneLeaves) {
  KernelSpool spool(directory_, 32 * layout_.size, 2);
  KernelSpool::Stream& quiet = spool.add_stream("quiet", 0, layout_.size);
  KernelSpool::Stream& busy = spool.add_stream("busy", 0, layout_.size);
  write(quiet, 0);
  for (std::uint64_t number = 0; number < 200; ++number) write(busy, number);
  EXPECT_EQ(kept("quiet", 1), 1);
  EXPECT_EQ(kept("busy", 200), 28);
}

TEST_F(Spool, RemovedEventsAreALossThoughNoneFollows) {
  KernelSpool spool(directory_, 0, 1);
  KernelSpool::Stream& stream = spool.add_stream("a", layout_.size, layout_.size);
  write(stream, 0);
  stream.tail(1);
  EXPECT_EQ(kept("a", 1), 0);
}

TEST_F(Spool, AStreamThatWasCutShortEndsInALossOfUnknownSize) {
  KernelSpool spool(directory_, 0, 1);
  KernelSpool::Stream& stream = spool.add_stream("busy", 0, layout_.size);
  for (std::uint64_t number = 0; number < 10; ++number) write(stream, number);
  for (const auto& [name, time] : {std::pair("busy", 9), std::pair("quiet", 3)}) {
    SpoolReader reader(KernelSpool::list(directory_)[name], layout_);
    reader.start_at(3);
    reader.mark_cut_short();
    std::vector<std::uint64_t> gaps;
    reader.for_each([&](auto cursor) {
      if (cursor.follows_loss() && !cursor.lost()) gaps.push_back(cursor.time());
    });
    EXPECT_THAT(gaps, ElementsAre(time));
  }
}

TEST_F(Spool, ALaterRunGoesOnAfterATornSubbuffer) {
  {
    KernelSpool killed(directory_, 0, 1);
    KernelSpool::Stream& stream = killed.add_stream("a", 0, layout_.size);
    write(stream, 0);
    stream.tail(1).write(bytes_of("torn"));
  }
  EXPECT_EQ(events_to_end_of(KernelSpool::list(directory_)["a"].back(), layout_), 1);
  KernelSpool spool(directory_, 0, 1);
  write(spool.add_stream("a", 0, layout_.size), 1);
  EXPECT_EQ(kept("a", 2), 2);
}

}  // namespace
}  // namespace weft
