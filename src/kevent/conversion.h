#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text_buffer.h"
#include "kevent/symbols.h"

// The kernel's printf: its format strings, and each kind of value as text.
namespace weft::kevent {

// One "%..." of a format string.
struct Conversion {
  static constexpr int kWidest = 4096;

  char letter = 0;
  std::uint8_t size = 4;  // of an integer, by its length modifier; `l` counts as 8
  bool is_long = false;   // the modifier was `l` or `z`: the kernel's word
  bool left = false;
  bool zero = false;
  bool alternate = false;
  char sign = 0;  // '+' or ' ', for positive numbers
  bool width_is_argument = false;
  bool precision_is_argument = false;
  int width = 0;
  int precision = -1;
  std::string extension;  // what follows %p, as in "%pISpc"

  bool is_signed() const { return letter == 'd' || letter == 'i'; }
  bool is_integer() const {
    return is_signed() || std::string_view("uxXo").find(letter) != std::string_view::npos;
  }
  // %pM, %pI4 and the like, which show what the pointer points to.
  bool shows_bytes() const {
    return !extension.empty() &&
           std::string_view("MmIiUh").find(extension[0]) != std::string_view::npos;
  }
  void set_width(std::int32_t argument);
  void set_precision(std::int32_t argument);
};

// Appends the text at the start of `format`, with its escapes resolved, and takes the conversion
// after it. There is none at the end.
std::optional<Conversion> next_conversion(std::string_view& format, TextBuffer& literal);

void write_text(const Conversion& conversion, std::string_view text, TextBuffer& out);
// For integers, %c, and pointers that do not show bytes.
void write_number(const Conversion& conversion, std::uint64_t value, const Kernel& kernel,
                  TextBuffer& out);
inline void write_hex(std::uint64_t number, TextBuffer& out) {
  out.append("0x");
  out.append_hex(number);
}
// The name, or else the address in hex.
void write_symbol(std::uint64_t address, const Kernel& kernel, TextBuffer& out);
// Two digits a byte.
void write_hex_bytes(Bytes bytes, std::string_view separator, TextBuffer& out, bool upper = false);

}  // namespace weft::kevent
