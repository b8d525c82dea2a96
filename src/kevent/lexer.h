#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::kevent {

struct Token {
  enum class Kind : std::uint8_t { end, word, number, string, character, punctuation };

  Kind kind = Kind::end;
  std::string_view text;  // without quotes

  bool is(std::string_view punctuation) const {
    return kind == Kind::punctuation && text == punctuation;
  }
};

// The C tokens of `text`, and then one of Kind::end. Throws an Error if a quote is not closed.
std::vector<Token> tokenize(std::string_view text);

}  // namespace weft::kevent
