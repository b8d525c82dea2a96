#include "symbols/naming/perf_map.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "symbols/elf_file.h"

namespace weft::symbols {
namespace {

TEST(PerfMap, LaterCodeRemovesAllThatItOverlaps) {
  PerfMap map;
  for (const char* line : {"100 20 a", "120 20 b", "140 20 c", "130 8 d", "nonsense", "150 0 e"})
    map.add_line(line);
  EXPECT_EQ(map.name_at(0x11f), "a");
  EXPECT_EQ(map.name_at(0x120), "");
  EXPECT_EQ(map.name_at(0x130), "d");
  EXPECT_EQ(map.name_at(0x150), "c");
  EXPECT_EQ(map.name_at(0x160), "");
}

TEST(PerfMap, FollowsFileThatGrowsOrIsWrittenAnew) {
  PerfMap map;
  const auto name_after = [&](std::string_view content, std::uint64_t address) {
    map.update(file_with(bytes_of(content)).get(), ::geteuid(), 0);
    return map.name_at(address);
  };
  EXPECT_EQ(name_after("100 20 first\n200 20 sec", 0x200), "");
  EXPECT_EQ(name_after("100 20 first\n200 20 second\n", 0x200), "second");
  EXPECT_EQ(name_after("300 20 a longer line than both\n", 0x200), "");
  EXPECT_EQ(map.name_at(0x300), "a longer line than both");
}

}  // namespace
}  // namespace weft::symbols
