#include "kevent/program.h"

#include <algorithm>

namespace weft::kevent {
namespace {

constexpr std::size_t kShortText = 16;
// A lookup has the texts of the numbers below this: task states, soft interrupts, exit reasons.
constexpr std::uint32_t kLookupSize = 260;
constexpr std::size_t kMostLookups = 8;
constexpr std::size_t kLongestLookup = 256;

// Collects into `only` the one field that the expression depends on; false if it needs more.
bool depends_on_one_number(const Expression& expression, const FormatField*& only) {
  if (expression.field != nullptr) {
    if (expression.op != Op::field || !expression.field->is_number()) return false;
    if (only != nullptr && only != expression.field) return false;
    only = expression.field;
  }
  const Op op = expression.op;
  if (op == Op::element || op > Op::symbolic) return false;
  return std::all_of(
      expression.operands.begin(), expression.operands.end(),
      [&](const Expression& operand) { return depends_on_one_number(operand, only); });
}

// The number of bytes before the first zero, of 8 in little-endian order.
unsigned length_in(std::uint64_t bytes) {
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  return std::countr_zero((bytes - kOnes) & ~bytes & kOnes << 7) / 8;
}

char* put_short_text(char* at, const std::uint8_t* text) {
  std::memcpy(at, text, kShortText);
  const unsigned first = length_in(load<std::uint64_t>(text, std::endian::little));
  const unsigned second = length_in(load<std::uint64_t>(text + 8, std::endian::little));
  return at + first + (first == 8 ? second : 0);
}

}  // namespace

Program::Program(std::vector<Piece> pieces, const Kernel& kernel)
    : pieces_(std::move(pieces)), kernel_(&kernel) {
  for (const Piece& piece : pieces_) {
    Step step{Snippet(piece.literal), Action::nothing};
    step.piece = steps_.size();
    if (piece.substitution) plan(*piece.substitution, step);
    room_ += step.literal.room() + kNumberRoom;
    steps_.push_back(std::move(step));
  }
}

void Program::plan(const Substitution& substitution, Step& step) {
  step.action = Action::evaluate;
  const Conversion& conversion = substitution.conversion;
  if (substitution.width || substitution.precision || conversion.precision >= 0) return;
  const Expression* value = &substitution.value;
  while (value->op == Op::cast && value->number == ~std::uint64_t{0}) value = &value->operands[0];
  const FormatField* field = value->op == Op::field ? value->field : nullptr;

  if (conversion.is_integer()) {
    if (field != nullptr && plan_load(*field, step)) plan_number(conversion, step);
  } else if (conversion.letter == 's' && field != nullptr) {
    if (field->shape != FormatField::Shape::array || field->size != kShortText ||
        conversion.width != 0)
      return;
    step.action = Action::short_text;
    step.offset = field->offset;
    least_size_ = std::max(least_size_, field->offset + kShortText);
  } else if (conversion.letter == 's' && texts_.size() < kMostLookups * kLookupSize &&
             depends_on_one_number(*value, field) && field != nullptr && plan_load(*field, step)) {
    plan_lookup(substitution, *field, step);
  }
}

bool Program::plan_load(const FormatField& field, Step& step) {
  const std::size_t end = field.offset + field.size;
  if (!field.is_number() || end < 8 || kernel_->abi.order != std::endian::little) return false;
  step.offset = end - 8;
  step.before = 64 - 8 * field.size;
  least_size_ = std::max(least_size_, end);
  return true;
}

void Program::plan_number(const Conversion& conversion, Step& step) {
  if (conversion.left || conversion.alternate || conversion.sign != 0) return;
  if (conversion.width > 1 && !conversion.zero) return;
  step.unused = 64 - 8 * conversion.size;
  step.digits = std::clamp(conversion.width, 1, 16);
  if (conversion.letter == 'x') {
    if (conversion.width <= 16) step.action = Action::hex;
  } else if (conversion.letter == 'u' || conversion.is_signed()) {
    if (conversion.width <= 1) {
      step.action = conversion.is_signed() ? Action::signed_decimal : Action::unsigned_decimal;
    } else if (conversion.width == 3 && conversion.size >= 2) {
      step.action = Action::padded_decimal;
    }
  }
}

void Program::plan_lookup(const Substitution& substitution, const FormatField& field, Step& step) {
  step.first_text = texts_.size();
  std::vector<std::uint8_t> record(field.offset + 8);
  TextBuffer text;
  std::size_t room = 0;
  for (std::uint64_t value = 0; value < kLookupSize; ++value) {
    store(&record[field.offset], value, std::endian::little);
    text.clear();
    Evaluator(record, *kernel_).write(substitution, text);
    if (text.size() > kLongestLookup) return texts_.resize(step.first_text);
    room = std::max(room, texts_.emplace_back(text.view()).room());
  }
  step.action = Action::lookup;
  room_ += room;
}

[[gnu::flatten]] void Program::run(Bytes record, TextBuffer& out) const {
  if (record.size() < least_size_) [[unlikely]]
    return run_slowly(record, out);
  char* at = out.reserve(room_);
  for (const Step& step : steps_) {
    at = step.literal.put(at);
    const std::uint8_t* from = record.data() + step.offset;
    const auto bits = [&] { return load<std::uint64_t>(from, std::endian::little) >> step.before; };
    const auto converted = [&] { return bits() << step.unused >> step.unused; };
    switch (step.action) {
      case Action::nothing:
        break;
      case Action::signed_decimal:
        at = put_signed(at, static_cast<std::int64_t>(bits() << step.unused) >> step.unused);
        break;
      case Action::unsigned_decimal:
        at = put_unsigned(at, converted());
        break;
      case Action::padded_decimal:
        at = bits() < 1000 ? put_digits(at, bits(), 3) : evaluate(step, record, at, out);
        break;
      case Action::hex:
        at = put_hex(at, converted(), step.digits);
        break;
      case Action::short_text:
        at = put_short_text(at, from);
        break;
      case Action::lookup:
        at = bits() < kLookupSize ? texts_[step.first_text + bits()].put(at)
                                  : evaluate(step, record, at, out);
        break;
      case Action::evaluate:
        at = evaluate(step, record, at, out);
        break;
    }
  }
  out.commit(at);
}

[[gnu::noinline]] char* Program::evaluate(const Step& step, Bytes record, char* at,
                                          TextBuffer& out) const {
  out.commit(at);
  if (const auto& substitution = pieces_[step.piece].substitution)
    Evaluator(record, *kernel_).write(*substitution, out);
  return out.reserve(room_);
}

[[gnu::noinline]] void Program::run_slowly(Bytes record, TextBuffer& out) const {
  for (const Piece& piece : pieces_) {
    out.append(piece.literal);
    if (piece.substitution) Evaluator(record, *kernel_).write(*piece.substitution, out);
  }
}

}  // namespace weft::kevent
