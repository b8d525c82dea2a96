#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kevent/format.h"
#include "kevent/symbols.h"

// The C expressions of a `print fmt`.
//
// So that reports match trace-cmd's, values follow its rules and not C's: all are unsigned and 64
// bits wide, fields are not sign-extended, a cast only drops high bits, and a name is the address
// of that symbol, or 0.
namespace weft::kevent {

enum class Op : std::uint8_t {
  constant,  // `number`; `text` is how it was written
  name,      // an identifier that the kernel did not resolve
  string,
  field,
  dynamic_array,  // the content of `field`
  dynamic_length,
  dynamic_string,
  cast,  // `number` is the mask
  element,
  choose,
  // Arithmetic, which is folded if its operands are constant.
  negate,
  logical_not,
  complement,
  swap_bytes,
  multiply,
  divide,
  remainder,
  add,
  subtract,
  shift_left,
  shift_right,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  equal,
  not_equal,
  bit_and,
  bit_xor,
  bit_or,
  logical_and,
  logical_or,
  // The kernel's helpers.
  flags,  // `text` is the separator
  symbolic,
  hex,
  hex_string,
  array,
  bitmask,
  cpumask,
  little_endian16,
  device_name,
  scsi_command,
  xen_hypercall,
  raw_array,  // `field` as `report -R` shows an array
};

inline bool is_arithmetic(Op op) {
  return op >= Op::negate && op <= Op::logical_or;
}

struct Label {
  std::uint64_t value = 0;
  std::string text;
};

struct Expression {
  Op op = Op::constant;
  std::uint64_t number = 0;
  std::string text;
  const FormatField* field = nullptr;
  std::vector<Expression> operands;
  std::vector<Label> labels;  // of flags and symbolic
  int depth = 0;
  std::uint32_t pointee_size = 0;  // of a cast to a pointer, if it is known

  const Expression& without_casts() const {
    return op == Op::cast ? operands[0].without_casts() : *this;
  }
};

// A label whose value is negative or unknown. It stands for "no flag is set".
inline constexpr std::uint64_t kNoValue = ~std::uint64_t{0};

struct PrintFormat {
  std::string format;  // with its escapes
  std::vector<Expression> arguments;
  // False if it has something that trace-cmd cannot parse. Then its -R text ignores the format.
  bool is_known_to_trace_cmd = true;
};

// The result points into `format`. Throws an Error for C that only a compiler could follow.
PrintFormat parse_print_format(std::string_view text, const Format& format, const Kernel& kernel);

// An arithmetic operation; `right` is unused in a unary one, but is the size for swap_bytes.
std::uint64_t calculate(Op op, std::uint64_t left, std::uint64_t right);

}  // namespace weft::kevent
