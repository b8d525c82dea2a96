#include "probe/printf_arguments.h"

#include <cerrno>
#include <cstring>

#include "ring/segment.h"

namespace weft::probe {
namespace {

// The other two fields are the format's byte and errno.
constexpr int kMostArguments = ring::Descriptions::kMostFields - 2;

enum class Class : std::uint8_t { integer, long_integer, real, long_real, pointer, text };

struct Argument {
  Class type;
  std::int8_t precision_from;  // the argument that holds a string's precision, or -1
  int precision;               // or -1
};

// Finds the class of each argument, which a positional format may name in any order.
class FormatScanner {
 public:
  explicit FormatScanner(const char* format) : at_(format) {
    while ((at_ = std::strchr(at_, '%')) != nullptr) {
      ++at_;
      if (!scan_conversion()) return;
    }
  }

  Argument arguments[kMostArguments + 1];  // the last takes all that are too many
  int count = 0;
  bool uses_errno = false;

 private:
  int scan_number() {
    int number = 0;
    for (; *at_ >= '0' && *at_ <= '9'; ++at_)
      number = number < 1'000'000 ? number * 10 + (*at_ - '0') : number;
    return number;
  }

  // The index that an "N$" here names, or -1.
  int scan_position() {
    const char* start = at_;
    const int number = scan_number();
    if (number > 0 && *at_ == '$') {
      ++at_;
      return number - 1;
    }
    at_ = start;
    return -1;
  }

  int declare(int position, Argument argument) {
    int index = position >= 0 ? position : next_++;
    if (index > kMostArguments) index = kMostArguments;
    // A string that is printed twice keeps the reach of its first use, unless the second has no
    // limit.
    if (index < count && arguments[index].type == Class::text && argument.type == Class::text &&
        (argument.precision >= 0 || argument.precision_from >= 0)) {
      int& known = arguments[index].precision;
      if (known >= 0 && argument.precision > known) known = argument.precision;
      return index;
    }
    for (; count <= index; ++count) arguments[count] = {Class::integer, -1, -1};
    arguments[index] = argument;
    return index;
  }

  // The argument that a "*" here names, or -1.
  int scan_star() {
    if (*at_ != '*') return -1;
    ++at_;
    return declare(scan_position(), {Class::integer, -1, -1});
  }

  bool scan_conversion() {
    const int position = scan_position();
    while (*at_ == '-' || *at_ == '+' || *at_ == ' ' || *at_ == '#' || *at_ == '0' ||
           *at_ == '\'' || *at_ == 'I')
      ++at_;
    if (scan_star() < 0) scan_number();
    Argument argument{Class::integer, -1, -1};
    if (*at_ == '.') {
      ++at_;
      argument.precision_from = static_cast<std::int8_t>(scan_star());
      if (argument.precision_from < 0) argument.precision = scan_number();
    }
    int longs = 0;
    for (;; ++at_) {
      if (*at_ == 'L' || *at_ == 'q') {
        longs += 2;
      } else if (*at_ == 'l' || *at_ == 'j' || *at_ == 'z' || *at_ == 'Z' || *at_ == 't') {
        ++longs;
      } else if (*at_ != 'h') {
        break;
      }
    }
    switch (*at_++) {
      case 'd':
      case 'i':
      case 'u':
      case 'o':
      case 'x':
      case 'X':
      case 'b':
      case 'B':
        argument.type = longs > 0 ? Class::long_integer : Class::integer;
        break;
      case 'c':
      case 'C':
        break;
      case 'e':
      case 'E':
      case 'f':
      case 'F':
      case 'g':
      case 'G':
      case 'a':
      case 'A':
        argument.type = longs > 1 ? Class::long_real : Class::real;
        break;
      case 's':
        argument.type = longs > 0 ? Class::pointer : Class::text;
        break;
      case 'p':
      case 'n':
      case 'S':
        argument.type = Class::pointer;
        break;
      case 'm':
        uses_errno = true;
        return true;
      case '%':
        return true;
      default:  // What an unknown conversion takes is unknown, so nothing after it can be read.
        return false;
    }
    declare(position, argument);
    return true;
  }

  const char* at_;
  int next_ = 0;
};

void add_word(weft_draft_& draft, int type, std::uint64_t word) {
  weft_add_piece_(&draft, type, word, weft_size_of_(type), nullptr, 0);
}

void add_real(weft_draft_& draft, double value) {
  add_word(draft, WEFT_F64_, __builtin_bit_cast(std::uint64_t, value));
}

}  // namespace

bool capture_printf(const char* format, va_list arguments, weft_draft_& draft) {
  const FormatScanner scanner(format);
  add_word(draft, WEFT_U8_, 0);
  if (scanner.count > kMostArguments) return false;

  weft_piece_* const pieces = draft.pieces + draft.count;
  for (int i = 0; i < scanner.count; ++i) {
    switch (scanner.arguments[i].type) {
      case Class::integer:
        add_word(draft, WEFT_I32_, va_arg(arguments, unsigned));
        break;
      case Class::long_integer:
        add_word(draft, WEFT_I64_, va_arg(arguments, unsigned long long));
        break;
      case Class::real:
        add_real(draft, va_arg(arguments, double));
        break;
      case Class::long_real:
        add_real(draft, static_cast<double>(va_arg(arguments, long double)));
        break;
      case Class::pointer:
        add_word(draft, WEFT_POINTER_, reinterpret_cast<std::uintptr_t>(va_arg(arguments, void*)));
        break;
      case Class::text:
        weft_add_piece_(&draft, WEFT_CSTRING_, 0, 2, va_arg(arguments, const char*), 0);
        break;
    }
  }
  // Strings are measured last, because a positional precision may come after its string.
  for (int i = 0; i < scanner.count; ++i) {
    const Argument& argument = scanner.arguments[i];
    if (argument.type != Class::text) continue;
    const int precision = argument.precision_from >= 0
                              ? static_cast<int>(pieces[argument.precision_from].word)
                              : argument.precision;
    const std::size_t limit = precision >= 0 && precision < 0x10000 ? precision : 0x10000;
    weft_piece_& piece = pieces[i];
    piece.word = piece.data != nullptr ? strnlen(static_cast<const char*>(piece.data), limit)
                                       : sizeof WEFT_NULL_TEXT_;
    if (piece.data == nullptr) piece.data = WEFT_NULL_TEXT_;
    piece.data_size = static_cast<std::uint32_t>(piece.word);
    draft.size += piece.data_size;
    draft.empties |= static_cast<std::uint32_t>(piece.word == 0) << (1 + i);
  }
  if (scanner.uses_errno) add_word(draft, WEFT_I32_, errno);
  return true;
}

}  // namespace weft::probe
