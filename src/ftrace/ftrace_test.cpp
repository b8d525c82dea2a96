// What needs no tracefs. The rest is tested in a guest, by tests/test_kernel*.py.
#include <gmock/gmock.h>

#include "base/error.h"
#include "ftrace/configure.h"
#include "ftrace/cpu_buffer.h"
#include "ftrace/events.h"
#include "ftrace/symbols.h"

namespace weft::ftrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

std::vector<std::string> enabled(const std::vector<EventRequest>& requests, bool ignore = false) {
  const std::vector<std::string> available = {"irq:softirq_entry", "sched:sched_stat_wait",
                                              "sched:sched_switch", "task:task_rename"};
  return select_events(requests, available, ignore).enabled;
}

TEST(Events, APatternNamesASystemAnEventOrBoth) {
  for (const char* pattern : {"irq", "irq:", "softirq_entry", "irq:softirq_entry",
                              "irq/softirq_entry", ":soft*", "*irq*", "i?q:*_entry"}) {
    EXPECT_THAT(enabled({{pattern}}), ElementsAre("irq:softirq_entry")) << pattern;
  }
  EXPECT_EQ(enabled({{"all"}}).size(), 4);
}

TEST(Events, ExclusionRemovesEarlierChoices) {
  EXPECT_THAT(enabled({{"sched"}, {.pattern = "*stat*", .excluded = true}}),
              ElementsAre("sched:sched_switch"));
}

TEST(Events, AMistakeGetsTheNearestName) {
  EXPECT_THAT([] { enabled({{"sched_swich"}}); }, ThrowsMessage<Error>(HasSubstr("sched_switch?")));
  EXPECT_THAT([] { enabled({{"shed:sched_switch"}}); },
              ThrowsMessage<Error>(HasSubstr("Did you mean sched:sched_switch?")));
  EXPECT_THROW(enabled({{""}}), Error);
  EXPECT_THAT(enabled({{"absent"}}, true), IsEmpty());
  EXPECT_THAT(enabled({{.pattern = "absent", .optional = true}}), IsEmpty());
}

TEST(Settings, ReadBackAsTheyCanBeWritten) {
  EXPECT_EQ(setting_from("trace_clock", "local [global] counter\n"), "global");
  EXPECT_EQ(setting_from("buffer_size_kb", "7 (expanded: 1408)\n"), "1408");
  EXPECT_EQ(setting_from("set_ftrace_pid", "no pid\n"), "");
  EXPECT_EQ(setting_from("set_event", "a:b\nc:d\n"), "a:b\nc:d\n");
  EXPECT_EQ(setting_from("set_ftrace_filter", "#### all functions enabled ####\n"), "");
  EXPECT_EQ(setting_from("set_ftrace_filter", "f\ng [module]\nh:traceoff:unlimited\n"), "f\ng\n");
  EXPECT_EQ(setting_from("events/a/b/filter", "none\n"), "0");
  EXPECT_EQ(setting_from("events/a/b/filter", "pid == 1\n"), "pid == 1");
}

TEST(Settings, AMaskHasACommaEvery32Cpus) {
  EXPECT_EQ(group_cpu_mask("ffffffff"), "ffffffff");
  EXPECT_EQ(group_cpu_mask("10000000200000003"), "1,00000002,00000003");
}

TEST(CpuStats, TellsOverrunFromCommitOverrun) {
  const CpuStats stats = CpuStats::parse(
      "entries: 1\ncommit overrun: 30\noverrun: 2\nbytes: 9\ndropped events: 400\nread events: "
      "5\n");
  EXPECT_THAT((std::array{stats.entries, stats.overrun, stats.dropped, stats.read}),
              ElementsAre(1, 2, 430, 5));
}

TEST(SymbolSieve, KeepsASymbolAndTheOneThatEndsIt) {
  SymbolSieve sieve(
      "0000000000001000 A per_cpu\nffffffffc0000000 t in_module\t[module]\n"
      "ffffffff81000000 T first\nffffffff81000100 T second\nffffffff81000100 t alias\n"
      "ffffffff81000180 t $x\nffffffff81000200 T third\n",
      "0xffffffff82000000 : \"one\"\n0xffffffff82000010 : \"two\"\n");
  sieve.need(0x1000);
  sieve.need(0xffff888000000000);
  EXPECT_EQ(sieve.kallsyms(), "");
  sieve.need(0xffffffff810001ff);
  EXPECT_EQ(sieve.kallsyms(), "ffffffff81000100 T second\nffffffff81000200 T third\n");
  sieve.need(0xffffffff82000001);
  sieve.need(0xffffffff82000010);
  EXPECT_EQ(sieve.printk_formats(), "0xffffffff82000010 : \"two\"\n");
}

}  // namespace
}  // namespace weft::ftrace
