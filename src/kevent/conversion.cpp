#include "kevent/conversion.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace weft::kevent {
namespace {

// Takes the first character if it is one of `characters`, and else returns 0.
char take_any(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text[0]) == std::string_view::npos) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

int take_count(std::string_view& text) {
  int count = 0;
  while (const char digit = take_any(text, "0123456789")) {
    count = std::min(10 * count + digit - '0', Conversion::kWidest);
  }
  return count;
}

// trace-cmd prints an extension that it does not know as plain text after the address.
std::string_view take_extension(std::string_view& text) {
  const std::string_view start = text;
  const char kind = take_any(text, "FfSsMmIiUh");
  if (kind == 'M' || kind == 'm') take_any(text, "RF");
  if (kind == 'U') take_any(text, "LlBb");
  if (kind == 'h') take_any(text, "CDN");
  if (kind == 'I' || kind == 'i') {
    const char family = take_any(text, "46S");
    while (family == 'S' && take_any(text, "pfs") != 0) continue;
    if (family == 'S' || family == '4') take_any(text, "hnlb");
    if (family == 'S' || family == '6') take_any(text, "c");
  }
  return start.substr(0, start.size() - text.size());
}

Conversion take_conversion(std::string_view& text) {
  Conversion conversion;
  while (const char flag = take_any(text, "-0#+ ")) {
    conversion.left |= flag == '-';
    conversion.zero |= flag == '0';
    conversion.alternate |= flag == '#';
    if (flag == '+' || (flag == ' ' && conversion.sign == 0)) conversion.sign = flag;
  }
  conversion.width_is_argument = take_any(text, "*") != 0;
  conversion.width = take_count(text);
  if (take_any(text, ".") != 0) {
    conversion.precision_is_argument = take_any(text, "*") != 0;
    conversion.precision = take_count(text);
  }
  while (const char length = take_any(text, "hlLzZtj")) {
    conversion.is_long = conversion.size == 4 && length != 'h' && length != 'L' && length != 'j';
    conversion.size = length != 'h' ? 8 : conversion.size == 4 ? 2 : 1;
  }
  if (text.empty()) return conversion;
  conversion.letter = text[0];
  text.remove_prefix(1);
  if (conversion.letter == 'p') conversion.extension = take_extension(text);
  return conversion;
}

char unescaped(char c) {
  return c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c;
}

void write_integer(const Conversion& conversion, std::uint64_t value, TextBuffer& out) {
  const int unused = 64 - 8 * conversion.size;
  const bool is_negative = conversion.is_signed() && static_cast<std::int64_t>(value << unused) < 0;
  value = (is_negative ? 0 - value : value) << unused >> unused;

  const char letter = conversion.letter;
  const bool is_hex = letter == 'x' || letter == 'X';
  char digits[kNumberRoom];
  const char* end = is_hex          ? put_hex(digits, value, 1, letter == 'X')
                    : letter == 'o' ? std::to_chars(digits, std::end(digits), value, 8).ptr
                                    : put_unsigned(digits, value);
  const int count = value == 0 && conversion.precision == 0 ? 0 : static_cast<int>(end - digits);

  std::string_view prefix = is_negative ? "-" : "";
  if (conversion.is_signed() && !is_negative && conversion.sign != 0)
    prefix = {&conversion.sign, 1};
  if (conversion.alternate && is_hex && value != 0) prefix = letter == 'x' ? "0x" : "0X";
  int zeros = std::max(conversion.precision - count, 0);
  if (conversion.alternate && letter == 'o' && zeros == 0 && (value != 0 || count == 0)) zeros = 1;
  int spaces = std::max(conversion.width - static_cast<int>(prefix.size()) - zeros - count, 0);
  if (conversion.zero && !conversion.left && conversion.precision < 0)
    zeros += std::exchange(spaces, 0);

  if (!conversion.left) out.append(spaces, ' ');
  out.append(prefix);
  out.append(zeros, '0');
  out.commit(std::copy_n(digits, count, out.reserve(count)));
  if (conversion.left) out.append(spaces, ' ');
}

void write_pointer(std::string_view extension, std::uint64_t address, const Kernel& kernel,
                   TextBuffer& out) {
  if (extension == "s" || extension == "f") return write_symbol(address, kernel, out);
  if (extension != "S" && extension != "F")
    return address == 0 ? out.append("(nil)") : write_hex(address, out);
  const Symbol* symbol = kernel.symbols().find(address);
  if (symbol == nullptr) return write_hex(address, out);
  out.append(symbol->name);
  out.append('+');
  write_hex(address - symbol->address, out);
}

}  // namespace

void Conversion::set_width(std::int32_t argument) {
  left |= argument < 0;
  width = std::abs(std::clamp(argument, -kWidest, kWidest));
}

void Conversion::set_precision(std::int32_t argument) {
  // A precision only cuts a string, so it needs no limit there.
  precision = std::clamp(argument, -1, letter == 's' ? INT32_MAX : kWidest);
}

std::optional<Conversion> next_conversion(std::string_view& format, TextBuffer& literal) {
  for (;;) {
    const auto special =
        std::find_if(format.begin(), format.end(), [](char c) { return c == '%' || c == '\\'; });
    literal.append(format.substr(0, special - format.begin()));
    format.remove_prefix(special - format.begin());
    if (format.size() < 2) return std::nullopt;
    if (format[0] == '%' && format[1] != '%') {
      format.remove_prefix(1);
      return take_conversion(format);
    }
    literal.append(unescaped(format[1]));
    format.remove_prefix(2);
  }
}

void write_text(const Conversion& conversion, std::string_view text, TextBuffer& out) {
  if (conversion.precision >= 0) text = text.substr(0, conversion.precision);
  const std::size_t spaces = std::max<std::size_t>(conversion.width, text.size()) - text.size();
  if (!conversion.left) out.append(spaces, ' ');
  out.append(text);
  if (conversion.left) out.append(spaces, ' ');
}

void write_number(const Conversion& conversion, std::uint64_t value, const Kernel& kernel,
                  TextBuffer& out) {
  if (conversion.letter == 'p') return write_pointer(conversion.extension, value, kernel, out);
  if (conversion.letter != 'c') return write_integer(conversion, value, out);
  const auto character = static_cast<char>(value);
  write_text(conversion, {&character, character != 0}, out);
}

void write_symbol(std::uint64_t address, const Kernel& kernel, TextBuffer& out) {
  const Symbol* symbol = kernel.symbols().find(address);
  if (symbol == nullptr) return write_hex(address, out);
  out.append(symbol->name);
}

void write_hex_bytes(Bytes bytes, std::string_view separator, TextBuffer& out, bool upper) {
  char* at = out.reserve(bytes.size() * (2 + separator.size()) + kNumberRoom);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i != 0) at = put_text(at, separator);
    at = put_hex(at, bytes[i], 2, upper);
  }
  out.commit(at);
}

}  // namespace weft::kevent
