#include "output/escape.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/text.h"
#include "output/times.h"

namespace weft {
namespace {

TEST(Escape, FindsEveryByteInEveryPlace) {
  for (int byte = 0; byte < 256; ++byte) {
    const char c = static_cast<char>(byte);
    const bool is_plain = byte >= ' ' && byte <= '~';
    for (std::size_t place = 0; place < 19; ++place) {
      std::string text(19, 'a');
      text[place] = c;
      EXPECT_EQ(escaped(text) == text, is_plain) << byte;
      EXPECT_EQ(json_string(text) == '"' + text + '"', is_plain && c != '"' && c != '\\') << byte;
    }
  }
}

TEST(Escape, KeepsPrintableUtf8) {
  EXPECT_EQ(escaped("é€😀\xc2\x9b\n\xe2\x82"), R"(é€😀\xc2\x9b\n\xe2\x82)");
  EXPECT_EQ(json_string("é\xc2\x9b\x1b\"\xff"), R"("é\u009b\u001b\"�")");
}

TEST(Escape, ShowsWhatWouldReorderALine) {
  const std::string reversing = {'a', '\xe2', '\x80', '\xae', 'b'};
  EXPECT_EQ(escaped(reversing), R"(a\xe2\x80\xaeb)");
  EXPECT_EQ(printable(reversing), R"(a\xe2\x80\xaeb)");
  EXPECT_EQ(json_string(reversing), "\"a\\u202eb\"");
}

TEST(Escape, LeavesNothingForATerminalToObey) {
  EXPECT_TRUE(rc::check([](const std::string& text) {
    TextBuffer out;
    out.append("\x1b");
    out.append(text);
    make_safe_for_terminal(out, 1);
    RC_ASSERT(out.view().starts_with('\x1b'));
    for (const std::string_view line : split(out.view().substr(1), '\n')) {
      RC_ASSERT(printable(line) == std::string(line));
    }
    RC_ASSERT(printable(escaped(text)) == escaped(text));
    RC_ASSERT(printable(json_string(text)) == json_string(text));
  }));
}

TEST(CalendarClock, CrossesSecondsInBothDirections) {
  CalendarClock clock(CalendarClock::Style::rfc3339);
  EXPECT_EQ(clock.text(1'700'000'000 * kSecond), "2023-11-14T22:13:20.000000000Z");
  EXPECT_EQ(clock.text(1'700'000'000 * kSecond - 1), "2023-11-14T22:13:19.999999999Z");
  EXPECT_EQ(clock.text(-1), "1969-12-31T23:59:59.999999999Z");
  EXPECT_EQ(clock.text(INT64_MIN), "1677-09-21T00:12:43.145224192Z");
  EXPECT_EQ(clock.text(0), "1970-01-01T00:00:00.000000000Z");
  EXPECT_EQ(clock.text(INT64_MAX), "2262-04-11T23:47:16.854775807Z");
}

}  // namespace
}  // namespace weft
