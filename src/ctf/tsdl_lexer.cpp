#include "ctf/tsdl_lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/word.h"
#include "ctf/limits.h"
#include "ctf/unicode.h"

namespace weft::ctf {
namespace {

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

}  // namespace

Token TsdlLexer::next() {
  Token token = std::move(token_);
  advance();
  return token;
}

bool TsdlLexer::accept(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void TsdlLexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("`{}`", text));
}

std::string TsdlLexer::word() {
  if (!at_word()) fail_expecting("a name");
  return next().text;
}

std::string TsdlLexer::dotted_name() {
  std::string name = word();
  while (accept(".") || accept("->")) name += "." + word();
  return name;
}

__int128 TsdlLexer::integer() {
  bool negative = false;
  while (at("-") || at("+")) negative ^= next().text == "-";
  if (token_.kind != Token::Kind::number) fail_expecting("a number");
  const __int128 value = next().number;
  return negative ? -value : value;
}

void TsdlLexer::fail_expecting(std::string_view wanted) const {
  if (token_.kind == Token::Kind::bad) fail("{}", token_.text);
  if (at_end()) fail("the text ends where {} should be", wanted);
  fail("expected {}, found `{}`", wanted, token_.text.substr(0, 40));
}

void TsdlLexer::skip_space_and_comments() {
  constexpr std::string_view kSpace(" \t\r\n\f\v\0", 7);
  while (position_ < text_.size()) {
    const std::string_view rest = text_.substr(position_);
    std::size_t length = 1;
    if (rest.starts_with("/*")) {
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    } else if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (kSpace.find(rest[0]) == std::string_view::npos) {
      return;
    }
    line_ += std::count(rest.begin(), rest.begin() + length, '\n');
    position_ += length;
  }
}

void TsdlLexer::advance() {
  skip_space_and_comments();
  token_ = {};
  if (position_ == text_.size()) return;
  const std::size_t start = position_;
  const std::string_view rest = text_.substr(start);
  if (rest.starts_with("L\"") || rest.starts_with("L'")) ++position_;
  if (current() == '"' || current() == '\'') return read_quoted(current());
  if (is_word_character(rest[0])) {
    while (is_word_character(current())) ++position_;
    token_.kind = Token::Kind::word;
  } else {
    position_ += rest.starts_with("...")                            ? 3
                 : rest.starts_with(":=") || rest.starts_with("->") ? 2
                                                                    : 1;
    token_.kind = Token::Kind::symbol;
  }
  token_.text = rest.substr(0, position_ - start);
  if (token_.text.size() > kMostNameBytes) {
    token_ = {Token::Kind::bad,
              fmt::format("a name is past the limit of {} bytes", kMostNameBytes)};
  } else if (is_digit(rest[0])) {
    read_number();
  }
}

void TsdlLexer::read_number() {
  std::string_view digits = token_.text;
  digits = digits.substr(0, digits.find_last_not_of("uUlL") + 1);
  int base = digits[0] == '0' ? 8 : 10;
  if (digits.starts_with("0x") || digits.starts_with("0X")) {
    base = 16;
    digits.remove_prefix(2);
  }
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, token_.number, base);
  token_.kind = Token::Kind::number;
  if (error != std::errc() || end != last) {
    token_ = {Token::Kind::bad, fmt::format("`{}` is not a 64-bit number", token_.text)};
  }
}

void TsdlLexer::read_quoted(char quote) {
  token_.kind = Token::Kind::string;
  for (++position_; position_ < text_.size();) {
    const char c = text_[position_++];
    if (c == quote) return;
    line_ += c == '\n';
    if (c == '\\') {
      read_escape();
    } else {
      token_.text += c;
    }
  }
  token_ = {Token::Kind::bad, "a string has no end"};
}

void TsdlLexer::read_escape() {
  if (position_ == text_.size()) return;
  const auto digits = [&](std::size_t skip, std::size_t most, int base) {
    const std::string_view text = text_.substr(position_ + skip, most);
    std::uint32_t value = 0;
    position_ =
        std::from_chars(text.data(), text.data() + text.size(), value, base).ptr - text_.data();
    return value;
  };
  const char c = current();
  if (c >= '0' && c <= '7') {
    token_.text += static_cast<char>(digits(0, 3, 8));
  } else if (c == 'x' || c == 'X') {
    token_.text += static_cast<char>(digits(1, 2, 16));
  } else if (c == 'u' || c == 'U') {
    append_utf8(digits(1, c == 'u' ? 4 : 8, 16), token_.text);
  } else {
    const std::size_t known = std::string_view("abfnrtv").find(c);
    token_.text += known == std::string_view::npos ? c : "\a\b\f\n\r\t\v"[known];
    ++position_;
  }
}

}  // namespace weft::ctf
