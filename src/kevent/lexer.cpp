#include "kevent/lexer.h"

#include <cctype>

#include "base/error.h"
#include "base/word.h"

namespace weft::kevent {
namespace {

std::size_t quoted_length(std::string_view text) {
  for (std::size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == text[0]) return at + 1;
  }
  fail("a quote is not closed");
}

std::size_t punctuation_length(std::string_view text) {
  for (const std::string_view pair : {"->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) {
    if (text.starts_with(pair)) return 2;
  }
  return 1;
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  using Kind = Token::Kind;
  std::vector<Token> tokens;
  while (!text.empty()) {
    const char first = text[0];
    std::size_t length = 1;
    if (first == '"' || first == '\'') {
      length = quoted_length(text);
      tokens.push_back({first == '"' ? Kind::string : Kind::character, text.substr(1, length - 2)});
    } else if (is_word_character(first)) {
      while (length < text.size() && is_word_character(text[length])) ++length;
      tokens.push_back({first <= '9' ? Kind::number : Kind::word, text.substr(0, length)});
    } else if (std::isspace(static_cast<unsigned char>(first)) == 0) {
      length = punctuation_length(text);
      tokens.push_back({Kind::punctuation, text.substr(0, length)});
    }
    text.remove_prefix(length);
  }
  tokens.emplace_back();
  return tokens;
}

}  // namespace weft::kevent
