#include "base/text_buffer.h"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace weft {
namespace {

void expect_like_fmt(std::uint64_t value) {
  TextBuffer text;
  text.append_unsigned(value);
  text.append(' ');
  text.append_signed(static_cast<std::int64_t>(value));
  text.append(' ');
  text.append_hex(value);
  text.append(' ');
  text.commit(put_hex(text.reserve(kNumberRoom), value, 12, true));
  text.append(' ');
  text.commit(put_nine_digits(text.reserve(kNumberRoom), value % 1'000'000'000));
  EXPECT_EQ(text.view(), fmt::format("{0} {1} {0:x} {0:012X} {2:09}", value,
                                     static_cast<std::int64_t>(value), value % 1'000'000'000));
}

TEST(TextBuffer, NumbersAroundEveryChangeOfLength) {
  for (const std::uint64_t base : {2, 10}) {
    for (std::uint64_t power = 1, step = 0; step < 64; ++step, power *= base) {
      for (const std::uint64_t value : {power - 1, power, power + 1, 0 - power}) {
        expect_like_fmt(value);
      }
    }
  }
}

TEST(TextBuffer, EveryGroupOfDigits) {
  for (std::uint64_t group = 0; group < 1000; ++group) expect_like_fmt(group * 1'001'001);
}

TEST(TextBuffer, AnyNumber) {
  EXPECT_TRUE(rc::check([](std::uint64_t value) { expect_like_fmt(value); }));
}

TEST(TextBuffer, TextsOfEveryLength) {
  std::string piece;
  std::string expected;
  TextBuffer text;
  for (char c = 1; c < 100; piece += c++) {
    text.append(piece);
    text.append(Snippet(piece));
    expected += piece + piece;
  }
  EXPECT_EQ(text.view(), expected);
}

}  // namespace
}  // namespace weft
