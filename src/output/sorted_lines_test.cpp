#include "output/sorted_lines.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

namespace weft {
namespace {

TEST(SortedLines, AgreesWithAStableSortHoweverLittleFitsInMemory) {
  EXPECT_TRUE(rc::check([](std::vector<std::pair<std::int8_t, std::string>> lines) {
    const auto most = *rc::gen::inRange<std::size_t>(1, 120);
    SortedLines sorted(most, *rc::gen::inRange<std::size_t>(1, 4000));
    for (const auto& [key, line] : lines) {
      if (sorted.wants({key})) sorted.add({key}, line);
    }
    std::string found;
    sorted.finish([&](std::string_view text) { return found += text, true; });
    std::ranges::stable_sort(lines, {}, [](const auto& line) { return line.first; });
    lines.resize(std::min(lines.size(), most));
    std::string expected;
    for (const auto& [key, line] : lines) expected += line;
    RC_ASSERT(found == expected);
  }));
}

}  // namespace
}  // namespace weft
