#include "ctf/printf_format.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/digits.h"
#include "ctf/decoder.h"
#include "ctf/unicode.h"

namespace weft::ctf {
namespace {

// Past this, widths and precisions of numbers are dropped, so that a format cannot fill the memory.
constexpr std::size_t kMostPaddedBytes = std::size_t{1} << 20;

bool is_in(char c, std::string_view set) {
  return set.find(c) != std::string_view::npos;
}

bool take(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::optional<int> take_number(std::string_view& rest) {
  std::optional<int> number;
  for (; !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; rest.remove_prefix(1)) {
    number = std::min(number.value_or(0) * 10 + (rest[0] - '0'), kMostPrintfWidth);
  }
  return number;
}

// The argument that `N$` names.
std::optional<std::size_t> take_position(std::string_view& rest) {
  std::string_view after = rest;
  const int number = take_number(after).value_or(0);
  if (number == 0 || !take(after, "$")) return std::nullopt;
  rest = after;
  return number - 1;
}

int take_size(std::string_view& rest) {
  if (take(rest, "hh")) return 8;
  if (take(rest, "h")) return 16;
  for (const std::string_view wide : {"ll", "l", "L", "q", "j", "z", "Z", "t"}) {
    if (take(rest, wide)) return 64;
  }
  return 32;
}

// How one conversion is to be padded.
struct Style {
  std::string_view flags;
  int width = 0;  // negative pads on the right
  int precision = -1;

  bool is_plain() const { return flags.empty() && width == 0 && precision < 0; }

  // `ending` is a conversion that takes an Argument, so the format that is built is always safe.
  template <class Argument>
  void print(std::string_view ending, Argument argument, std::string& out, int error = 0) const {
    const std::string format = std::string("%").append(flags).append("*.*").append(ending);
    const std::size_t start = out.size();
    for (std::size_t room = 64;;) {
      out.resize(start + room);
      errno = error;
      const std::size_t size =
          std::max(std::snprintf(&out[start], room, format.c_str(), width, precision, argument), 0);
      if (size < room) return out.resize(start + size);
      room = size + 1;
    }
  }

  void pad(std::string_view text, std::string& out) const {
    const std::size_t padding = std::max<std::size_t>(std::abs(width), text.size()) - text.size();
    const bool left = width < 0 || is_in('-', flags);
    out.append(left ? 0 : padding, ' ').append(text).append(left ? padding : 0, ' ');
  }
};

void print_integer(const Style& style, char letter, int bits, std::uint64_t value,
                   std::string& out) {
  const bool is_signed = letter == 'd' || letter == 'i';
  const auto extended = static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
  value = is_signed ? extended : value & low_bits(bits);
  if (style.is_plain() && (is_signed || letter == 'u')) {
    char digits[2 * kNumberRoom];
    out.append(digits, is_signed ? put_signed(digits, extended) : put_unsigned(digits, value));
  } else {
    style.print(std::string("ll") + letter, static_cast<unsigned long long>(value), out);
  }
}

void print_string(const Style& style, const Value& value, std::string& out) {
  constexpr std::string_view kNull = "(null)";
  const auto most = static_cast<std::size_t>(style.precision);
  if (value.type == Value::Type::text) return style.pad(value.text.substr(0, most), out);
  // The text of a wide string is not stored.
  if (value.bits != 0)
    return Style{"", style.width}.print("p", reinterpret_cast<void*>(value.bits), out);
  style.pad(most >= kNull.size() ? kNull : "", out);
}

void print_character(const Style& style, bool wide, std::uint64_t value, std::string& out) {
  std::string character;
  if (wide) {
    append_utf8(static_cast<std::uint32_t>(value), character);
  } else {
    character = static_cast<char>(value);
  }
  style.pad(character, out);
}

}  // namespace

PrintfFormat::PrintfFormat(std::string_view format) {
  while (!format.empty()) {
    const std::string_view start = format;
    Conversion conversion;
    format.remove_prefix(1);
    const bool converts = start[0] == '%' && parse(format, conversion);
    conversion.written = start.substr(0, start.size() - format.size());
    if (!converts) {
      tail_ += conversion.written;
    } else if (conversion.letter == '%') {
      tail_ += '%';
    } else {
      conversion.before = std::exchange(tail_, {});
      conversions_.push_back(std::move(conversion));
    }
  }
}

PrintfFormat::Amount PrintfFormat::parse_amount(std::string_view& rest) {
  if (!take(rest, "*")) return {.value = take_number(rest)};
  const std::optional<std::size_t> position = take_position(rest);
  return {.argument = position ? *position : next_argument_++};
}

bool PrintfFormat::parse(std::string_view& rest, Conversion& conversion) {
  const std::optional<std::size_t> position = take_position(rest);
  for (; !rest.empty() && is_in(rest[0], "-+ #0'I"); rest.remove_prefix(1)) {
    // The last two depend on the locale, which is not stored.
    if (!is_in(rest[0], "'I") && !is_in(rest[0], conversion.flags)) conversion.flags += rest[0];
  }
  conversion.width = parse_amount(rest);
  if (take(rest, ".")) {
    conversion.precision = parse_amount(rest);
    conversion.precision.value = conversion.precision.value.value_or(0);
  }
  conversion.bits = take_size(rest);
  if (rest.empty() || !is_in(rest[0], "diouxXbBeEfFgGaAcCsSpnm%")) return false;
  conversion.letter = rest[0];
  rest.remove_prefix(1);
  if (!is_in(conversion.letter, "m%"))
    conversion.argument = position ? *position : next_argument_++;
  return true;
}

bool PrintfFormat::convert(const Conversion& conversion, std::span<const Value> arguments,
                           std::string& out) {
  const auto amount = [&](const Amount& given, int fallback) {
    if (!given.argument) return given.value.value_or(fallback);
    if (*given.argument >= arguments.size()) return fallback;
    return std::clamp(static_cast<int>(arguments[*given.argument].bits), -kMostPrintfWidth,
                      kMostPrintfWidth);
  };
  if (conversion.argument >= arguments.size()) return false;
  const Value& value = arguments[conversion.argument];
  const char letter = conversion.letter;
  Style style{conversion.flags, amount(conversion.width, 0),
              std::max(amount(conversion.precision, -1), -1)};
  if (out.size() > kMostPaddedBytes) style = {"", 0, is_in(letter, "sS") ? 0 : -1};
  if (is_in(letter, "diouxXbB")) {
    print_integer(style, letter, conversion.bits, value.bits, out);
  } else if (is_in(letter, "sS")) {
    print_string(style, value, out);
  } else if (is_in(letter, "eEfFgGaA")) {
    style.print({&letter, 1}, value.as_real(), out);
  } else if (is_in(letter, "cC")) {
    print_character(style, letter == 'C' || conversion.bits == 64, value.bits, out);
  } else if (letter == 'p') {
    style.print("p", reinterpret_cast<void*>(value.bits), out);
  } else if (letter == 'm') {
    style.print("m", 0, out, static_cast<int>(arguments.back().bits));
  }
  return true;
}

void PrintfFormat::append(std::span<const Value> arguments, std::string& out) const {
  for (const Conversion& conversion : conversions_) {
    out += conversion.before;
    if (!convert(conversion, arguments, out)) out += conversion.written;
  }
  out += tail_;
}

}  // namespace weft::ctf
