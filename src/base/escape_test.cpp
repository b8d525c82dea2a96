#include "base/escape.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/text.h"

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

}  // namespace
}  // namespace weft
