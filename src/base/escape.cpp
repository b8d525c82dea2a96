#include "base/escape.h"

#include "base/bytes.h"
#include "base/control_characters.h"
#include "base/text.h"

namespace weft {
namespace {

template <bool kInQuotes>
bool is_plain(char c) {
  return c >= ' ' && c < 0x7f && (!kInQuotes || (c != '"' && c != '\\'));
}

// Whether all eight bytes are plain.
template <bool kInQuotes>
bool is_plain_word(std::uint64_t word) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  std::uint64_t marks = word | (word - kOnes * ' ') | (word + kOnes);
  if (kInQuotes) marks |= ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes);
  return (marks & kOnes * 0x80) == 0;
}

template <bool kInQuotes>
std::size_t plain_length(std::string_view text) {
  const std::size_t size = text.size();
  const auto plain_at = [&](std::size_t at) {
    return is_plain_word<kInQuotes>(load<std::uint64_t>(text.data() + at));
  };
  std::size_t at = 0;
  if (size >= 8) {
    while (at + 8 <= size && plain_at(at)) at += 8;
    if (at + 8 > size && plain_at(size - 8)) return size;
  }
  while (at < size && is_plain<kInQuotes>(text[at])) ++at;
  return at;
}

// The length of the printable character beyond ASCII that `text` starts with, or 0.
std::size_t wide_length(std::string_view text) {
  const std::size_t length = utf8_length(text);
  return length < 2 || is_control(code_point(text.substr(0, length))) ? 0 : length;
}

// `escape` gets the text from a character that cannot stay, and returns how much it took.
template <bool kInQuotes, class Escape>
void append_with(TextBuffer& out, std::string_view text, Escape escape) {
  for (;;) {
    const std::size_t plain = plain_length<kInQuotes>(text);
    out.append(text.substr(0, plain));
    if (plain == text.size()) return;
    text.remove_prefix(plain);
    const std::size_t wide = wide_length(text);
    out.append(text.substr(0, wide));
    text.remove_prefix(wide != 0 ? wide : escape(text));
  }
}

void append_escape(TextBuffer& out, char c, std::string_view before_code) {
  if (c == '\n' || c == '\t' || c == '\r') {
    return out.append(c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\r");
  }
  out.append(before_code);
  out.commit(put_hex(out.reserve(kNumberRoom), static_cast<std::uint8_t>(c), 2));
}

}  // namespace

void append_escaped(TextBuffer& out, std::string_view text) {
  append_with<false>(out, text, [&](std::string_view rest) {
    append_escape(out, rest[0], "\\x");
    return 1U;
  });
}

std::string escaped(std::string_view text) {
  TextBuffer out;
  append_escaped(out, text);
  return std::string(out.view());
}

void make_safe_for_terminal(TextBuffer& out, std::size_t begin) {
  begin += plain_length<false>(out.view().substr(begin));
  if (begin == out.size()) return;
  const std::string text(out.view().substr(begin));
  out.truncate(begin);
  append_with<false>(out, text, [&](std::string_view rest) {
    if (rest[0] == '\n' || rest[0] == '\t') {
      out.append(rest[0]);
    } else {
      append_escape(out, rest[0], "\\x");
    }
    return 1U;
  });
}

void append_json_string(TextBuffer& out, std::string_view text) {
  out.append('"');
  append_with<true>(out, text, [&](std::string_view rest) -> std::size_t {
    const std::size_t length = utf8_length(rest);
    if (length == 0) {
      out.append("\xef\xbf\xbd");
      return 1;
    }
    if (rest[0] == '"' || rest[0] == '\\') {
      out.append('\\');
      out.append(rest[0]);
    } else if (length == 1) {
      append_escape(out, rest[0], "\\u00");
    } else {
      out.append("\\u");
      out.commit(put_hex(out.reserve(kNumberRoom), code_point(rest.substr(0, length)), 4));
    }
    return length;
  });
  out.append('"');
}

std::string json_string(std::string_view text) {
  TextBuffer out;
  append_json_string(out, text);
  return std::string(out.view());
}

std::string_view valid_utf8(std::string_view text, std::string& scratch) {
  std::size_t at = plain_length<false>(text);
  if (at == text.size()) return text;
  scratch.assign(text, 0, at);
  while (at < text.size()) {
    const std::size_t length = utf8_length(text.substr(at));
    scratch += length != 0 ? text.substr(at, length) : "\xef\xbf\xbd";
    at += length != 0 ? length : 1;
  }
  return scratch;
}

}  // namespace weft
