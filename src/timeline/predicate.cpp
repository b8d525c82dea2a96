#include "timeline/predicate.h"

#include <fnmatch.h>

namespace weft {
namespace {

using Operator = Condition::Operator;

using ring::compare;

bool holds_for_integer(const Condition& condition, const Value& value) {
  return ring::holds_for_integer(
      condition.op, value.bits, value.type == Value::Type::signed_integer,
      condition.constant != Condition::Constant::real, condition.integer, condition.real);
}

}  // namespace

Predicate::Predicate(const Condition& condition, const EventType& type) : condition_(&condition) {
  for (const Condition& operand : condition.operands) operands_.emplace_back(operand, type);
  if (condition.field.empty()) return;
  field_ = type.find_field(condition.field);
  origin_ = field_ != nullptr                 ? Origin::field
            : condition.field == kCpuField    ? Origin::cpu
            : condition.field == kCommField   ? Origin::comm
            : condition.field == kThreadField ? Origin::thread
                                              : Origin::none;
}

Predicate::Predicate(const Condition& condition) : condition_(&condition) {
  for (const Condition& operand : condition.operands) operands_.emplace_back(operand);
}

Value Predicate::read(const Event& event, const Thread* author) {
  const auto unless_unknown = [](std::int32_t id) {
    return id < 0 ? Value{} : Value{Value::Type::signed_integer, static_cast<std::uint64_t>(id)};
  };
  if (origin_ == Origin::field) return event.type->read(event, *field_, scratch_);
  if (origin_ == Origin::cpu) return unless_unknown(event.stream().cpu);
  if (origin_ == Origin::none || author == nullptr) return {};
  if (origin_ == Origin::thread) return unless_unknown(author->shown_tid());
  return {Value::Type::text, 0, author->comm.empty() ? "<...>" : std::string_view(author->comm)};
}

bool Predicate::holds_for_text(std::string_view text) {
  constexpr std::size_t kMostRemembered = 1024;
  constexpr std::size_t kLongestRemembered = 256;
  const Condition& condition = *condition_;
  if (condition.op <= Operator::not_equal)
    return compare<std::string_view>(condition.op, text, condition.text);
  key_ = text;
  if (const auto known = matched_.find(key_); known != matched_.end()) return known->second;
  const bool result = condition.pattern
                          ? condition.pattern->matches(key_) == (condition.op == Operator::matches)
                          : ::fnmatch(condition.text.c_str(), key_.c_str(), 0) == 0;
  if (matched_.size() == kMostRemembered) matched_.clear();
  if (text.size() <= kLongestRemembered) matched_.emplace(key_, result);
  return result;
}

template <class Read>
bool Predicate::evaluate(const Read& read_field, const Trace& trace) {
  const Condition& condition = *condition_;
  if (condition.op == Operator::negate) return !operands_[0].evaluate(read_field, trace);
  if (condition.op <= Operator::all) {
    const bool decisive = condition.op == Operator::any;
    for (Predicate& operand : operands_) {
      if (operand.evaluate(read_field, trace) == decisive) return decisive;
    }
    return !decisive;
  }
  const Value value = read_field(*this);
  const bool wants_text = condition.constant == Condition::Constant::text;
  switch (value.type) {
    case Value::Type::boolean:
    case Value::Type::signed_integer:
    case Value::Type::unsigned_integer:
    case Value::Type::pointer:
      if (!wants_text) return holds_for_integer(condition, value);
      if (const auto symbol = trace.symbol_at(value.bits); !symbol.empty()) {
        return holds_for_text(symbol);
      }
      return ring::asks_for_difference(condition.op);
    case Value::Type::real32:
      return !wants_text && compare(condition.op, static_cast<float>(value.as_real()),
                                    static_cast<float>(condition.real));
    case Value::Type::real64:
      return !wants_text && compare(condition.op, value.as_real(), condition.real);
    case Value::Type::text:
      return wants_text && holds_for_text(value.text);
    default:
      return false;
  }
}

bool Predicate::holds(const Event& event, const Thread* author) {
  return evaluate([&](Predicate& leaf) { return leaf.read(event, author); }, *event.stream().trace);
}

bool Predicate::holds(const std::function<Value(const std::string&)>& value_of,
                      const Trace& trace) {
  return evaluate([&](Predicate& leaf) { return value_of(leaf.condition_->field); }, trace);
}

}  // namespace weft
