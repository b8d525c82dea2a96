#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::ctf {

struct Token {
  // `bad` is text that is no token; `text` then says why.
  enum class Kind : std::uint8_t { end, word, number, string, symbol, bad };

  Kind kind = Kind::end;
  std::string text;  // a string's escapes are resolved
  std::uint64_t number = 0;
};

// A cursor over TSDL's tokens. Copy it to come back to a place.
class TsdlLexer {
 public:
  explicit TsdlLexer(std::string_view text) : text_(text) { advance(); }

  const Token& peek() const { return token_; }
  bool at_end() const { return token_.kind == Token::Kind::end; }
  bool at_word() const { return token_.kind == Token::Kind::word; }
  // Whether the next token is this word or symbol.
  bool at(std::string_view text) const {
    return (at_word() || token_.kind == Token::Kind::symbol) && token_.text == text;
  }
  std::size_t line() const { return line_; }

  Token next();
  bool accept(std::string_view text);

  // These throw an Error, without the place, if the next tokens are something else.
  void expect(std::string_view text);
  std::string word();
  std::string dotted_name();
  __int128 integer();
  [[noreturn]] void fail_expecting(std::string_view wanted) const;

 private:
  void advance();
  void skip_space_and_comments();
  void read_number();
  void read_quoted(char quote);
  void read_escape();
  char current() const { return position_ < text_.size() ? text_[position_] : '\0'; }

  std::string_view text_;
  std::size_t position_ = 0;
  std::size_t line_ = 1;
  Token token_;
};

}  // namespace weft::ctf
