#include "kevent/evaluator.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "kevent/byte_texts.h"

namespace weft::kevent {
namespace {

bool is_printable(std::string_view text) {
  return std::all_of(text.begin(), text.end(),
                     [](char c) { return (c >= ' ' && c <= '~') || (c >= '\t' && c <= '\r'); });
}

}  // namespace

std::uint64_t calculate(Op op, std::uint64_t left, std::uint64_t right) {
  // clang-format off
  switch (op) {
    case Op::negate: return 0 - left;
    case Op::logical_not: return left == 0;
    case Op::complement: return ~left;
    case Op::swap_bytes: return swap_bytes(left) >> (64 - 8 * right);
    case Op::multiply: return left * right;
    case Op::divide: return right == 0 ? 0 : left / right;
    case Op::remainder: return right == 0 ? 0 : left % right;
    case Op::add: return left + right;
    case Op::subtract: return left - right;
    case Op::shift_left: return left << (right & 63);
    case Op::shift_right: return left >> (right & 63);
    case Op::less: return left < right;
    case Op::less_or_equal: return left <= right;
    case Op::greater: return left > right;
    case Op::greater_or_equal: return left >= right;
    case Op::equal: return left == right;
    case Op::not_equal: return left != right;
    case Op::bit_and: return left & right;
    case Op::bit_xor: return left ^ right;
    case Op::bit_or: return left | right;
    case Op::logical_and: return left != 0 && right != 0;
    case Op::logical_or: return left != 0 || right != 0;
    default: return 0;
  }
  // clang-format on
}

std::uint64_t Evaluator::number(const Expression& expression) const {
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.op) {
    case Op::constant:
    case Op::name:
      return expression.number;
    case Op::field:
      return expression.field->bits(record_, order_);
    case Op::dynamic_length:
      return expression.field->bytes(record_, order_).size();
    case Op::cast:
      return number(operands[0]) & expression.number;
    case Op::element:
      return element(operands[0], number(operands[1]));
    case Op::choose:
      return number(operands[number(operands[0]) != 0 ? 1 : 2]);
    case Op::little_endian16: {
      const Bytes bytes = pointed(operands[0]);
      return bytes.size() < 2 ? 0 : load<std::uint16_t>(bytes.data(), std::endian::little);
    }
    default:
      if (!is_arithmetic(expression.op)) return 0;
      return calculate(expression.op, number(operands[0]),
                       operands.size() > 1 ? number(operands[1]) : 0);
  }
}

std::uint64_t Evaluator::element(const Expression& array, std::uint64_t index) const {
  const FormatField* field = array.without_casts().field;
  if (field == nullptr) return 0;
  const std::uint32_t size =
      array.op == Op::cast && array.pointee_size != 0 ? array.pointee_size : field->element_size;
  const Bytes bytes = pointed(array);
  return size != 0 && index < bytes.size() / size
             ? FormatField::load_bits(&bytes[index * size], size, order_)
             : 0;
}

Bytes Evaluator::pointed(const Expression& expression) const {
  const Expression& array = expression.without_casts();
  if (array.op == Op::choose)
    return pointed(array.operands[number(array.operands[0]) != 0 ? 1 : 2]);
  if (array.field == nullptr) return {};
  const Bytes content = array.field->bytes(record_, order_);
  return content.empty() ? content : record_.subspan(content.data() - record_.data());
}

Bytes Evaluator::pointed(const Expression& expression, std::uint64_t size) const {
  const Bytes bytes = pointed(expression);
  return bytes.first(std::min<std::uint64_t>(bytes.size(), size));
}

void Evaluator::write(const Substitution& substitution, TextBuffer& out) const {
  Conversion conversion = substitution.conversion;
  if (substitution.width) conversion.set_width(number(*substitution.width));
  if (substitution.precision) conversion.set_precision(number(*substitution.precision));
  if (conversion.letter == 's') return write_string(conversion, substitution.value, out);
  if (conversion.shows_bytes())
    return write_pointed_bytes(conversion, pointed(substitution.value), order_, out);
  write_number(conversion, number(substitution.value), kernel_, out);
}

void Evaluator::write_string(const Conversion& conversion, const Expression& expression,
                             TextBuffer& out) const {
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.op) {
    case Op::constant:
    case Op::name:
    case Op::string:
      return write_text(conversion, expression.text, out);
    case Op::field:
      return write_field(conversion, *expression.field, out);
    case Op::dynamic_string:
    case Op::dynamic_array:
      if (expression.field->bytes(record_, order_).empty()) return;
      return write_text(conversion, expression.field->text(record_, order_), out);
    case Op::cast:
      // A null pointer shows as nothing.
      if (expression.without_casts().op == Op::constant) return;
      return write_string(conversion, operands[0], out);
    case Op::choose:
      return write_string(conversion, operands[number(operands[0]) != 0 ? 1 : 2], out);
    case Op::flags:
      return write_flags(conversion, expression, out);
    case Op::symbolic:
      return write_symbolic(conversion, expression, out);
    default:
      return write_helper(expression, out);
  }
}

void Evaluator::write_field(const Conversion& conversion, const FormatField& field,
                            TextBuffer& out) const {
  if (field.shape != FormatField::Shape::scalar || field.size != kernel_.abi.long_size) {
    return write_text(conversion, field.text(record_, order_), out);
  }
  const std::uint64_t address = field.bits(record_, order_);
  if (const auto text = kernel_.strings().find(address)) return out.append(*text);
  out.append_hex(address);
}

void Evaluator::write_flags(const Conversion& conversion, const Expression& flags,
                            TextBuffer& out) const {
  std::uint64_t left = number(flags.operands[0]);
  std::string_view separator;
  for (const Label& label : flags.labels) {
    const bool is_none = static_cast<std::int64_t>(label.value) < 0;
    if (is_none && left == 0) return write_text(conversion, label.text, out);
    if (is_none || label.value == 0 || (left & label.value) != label.value) continue;
    out.append(std::exchange(separator, flags.text));
    write_text(conversion, label.text, out);
    left &= ~label.value;
  }
  if (left == 0) return;
  out.append(separator);
  write_hex(left, out);
}

void Evaluator::write_symbolic(const Conversion& conversion, const Expression& symbolic,
                               TextBuffer& out) const {
  const std::uint64_t value = number(symbolic.operands[0]);
  for (const Label& label : symbolic.labels) {
    if (label.value == value) return write_text(conversion, label.text, out);
  }
  write_hex(value, out);
}

void Evaluator::write_helper(const Expression& call, TextBuffer& out) const {
  const std::vector<Expression>& operands = call.operands;
  switch (call.op) {
    case Op::hex:
    case Op::hex_string: {
      const auto size = static_cast<std::int32_t>(number(operands[1]));
      return write_hex_bytes(pointed(operands[0], std::max(size, 0)), call.op == Op::hex ? " " : "",
                             out);
    }
    case Op::array: {
      const auto count = static_cast<std::int32_t>(number(operands[1]));
      const std::uint64_t size = number(operands[2]);
      if (!std::has_single_bit(size) || size > 8) return;
      return write_array(pointed(operands[0], std::max(count, 0) * size), size, order_, out);
    }
    case Op::bitmask:
      return write_bitmask(call.field->bytes(record_, order_), order_, out);
    case Op::cpumask:
      return write_cpumask(call.field->bytes(record_, order_), kernel_.abi, out);
    case Op::device_name: {
      const auto device = static_cast<std::uint32_t>(number(operands[0]));
      return out.append(fmt::format("{}:{}", device >> 20, device & 0xfffff));
    }
    case Op::scsi_command:
      return write_scsi_command(pointed(operands[1]), out);
    case Op::xen_hypercall:
      return write_xen_hypercall(number(operands[0]), out);
    case Op::raw_array:
      return write_raw_array(*call.field, out);
    default:
      return;
  }
}

void Evaluator::write_raw_array(const FormatField& field, TextBuffer& out) const {
  const std::string_view text = field.text(record_, order_);
  const auto says = [&](std::string_view word) {
    return field.type.find(word) != std::string::npos;
  };
  // trace-cmd takes an array without a size to be empty, and so printable.
  const bool is_binary = !field.is_text && says("__data_loc char[");
  if ((says("char") || says("u8") || says("s8")) && !is_binary &&
      (field.size == 0 || is_printable(text))) {
    return out.append(text);
  }
  out.append("ARRAY[");
  if (field.size != 0) write_hex_bytes(field.bytes(record_, order_), ", ", out);
  out.append(']');
}

}  // namespace weft::kevent
