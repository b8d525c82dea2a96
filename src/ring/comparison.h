#pragma once

#include <cstdint>

// What a filter's operators mean for numbers. Readers and traced programs both judge by this.
namespace weft::ring {

// The numbers are shared with programs.
enum class Operator : std::uint8_t {
  any,  // of a condition's operands
  all,
  negate,
  equal,
  not_equal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  matches,
  does_not_match,
  glob,
  bit_and,  // these are true when the result is not 0
  bit_or,
  bit_xor,
  add,
  subtract,
  multiply,
  divide,
  remainder,
  shift_left,
  shift_right,
};
enum class Constant : std::uint8_t { integer, real, text };

template <class Number>
bool compare(Operator op, Number value, Number constant) {
  switch (op) {
    case Operator::equal:
      return value == constant;
    case Operator::not_equal:
      return value != constant;
    case Operator::less:
      return value < constant;
    case Operator::less_or_equal:
      return value <= constant;
    case Operator::greater:
      return value > constant;
    case Operator::greater_or_equal:
      return value >= constant;
    default:
      return false;
  }
}

// Numbers have a sign and 64 bits. Dividing or converting them as 128 bits would have every program
// with libweft.a load libgcc_s.
inline std::uint64_t magnitude_of(__int128 number) {
  return static_cast<std::uint64_t>(number < 0 ? -number : number);
}

// The result's low 64 bits. The parser refuses a division by zero, but shared memory may hold one.
inline std::uint64_t calculate(Operator op, __int128 value, __int128 constant) {
  const auto a = static_cast<std::uint64_t>(value);
  const auto b = static_cast<std::uint64_t>(constant);
  switch (op) {
    case Operator::bit_and:
      return a & b;
    case Operator::bit_or:
      return a | b;
    case Operator::bit_xor:
      return a ^ b;
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
    case Operator::remainder: {
      const std::uint64_t divisor = magnitude_of(constant);
      if (divisor == 0) return 0;
      const bool divides = op == Operator::divide;
      const std::uint64_t result =
          divides ? magnitude_of(value) / divisor : magnitude_of(value) % divisor;
      return (value < 0) != (divides && constant < 0) ? -result : result;
    }
    case Operator::shift_left:
      return a << b % 64;
    default:
      return a >> b % 64;
  }
}

// Scripts for trace-cmd, which has no negative constants, write -1 as 0xffffffffffffffff.
inline __int128 constant_for(Operator op, bool is_signed, __int128 constant) {
  return is_signed && constant > INT64_MAX && op <= Operator::not_equal
             ? static_cast<std::int64_t>(constant)
             : constant;
}

// `real` is the constant unless that `is_whole`.
inline bool holds_for_integer(Operator op, std::uint64_t bits, bool is_signed, bool is_whole,
                              __int128 whole, double real) {
  const __int128 number = is_signed ? __int128{static_cast<std::int64_t>(bits)} : __int128{bits};
  if (!is_whole) {
    const auto size = static_cast<double>(magnitude_of(number));
    return compare(op, number < 0 ? -size : size, real);
  }
  if (op >= Operator::bit_and) return calculate(op, number, whole) != 0;
  return compare(op, number, constant_for(op, is_signed, whole));
}

// Whether the operator holds for a value that is not the text, or does not match it.
inline bool asks_for_difference(Operator op) {
  return op == Operator::not_equal || op == Operator::does_not_match;
}

}  // namespace weft::ring
