#include "kevent/expression.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/error.h"
#include "kevent/lexer.h"

namespace weft::kevent {
namespace {

constexpr std::size_t kLongestFormat = 256 << 10;
constexpr int kDeepest = 200;

struct Infix {
  std::string_view text;
  int precedence;
  Op op;
};

// clang-format off
constexpr Infix kInfixes[] = {
    {"*", 10, Op::multiply}, {"/", 10, Op::divide}, {"%", 10, Op::remainder},
    {"+", 9, Op::add}, {"-", 9, Op::subtract},
    {"<<", 8, Op::shift_left}, {">>", 8, Op::shift_right},
    {"<", 7, Op::less}, {"<=", 7, Op::less_or_equal},
    {">", 7, Op::greater}, {">=", 7, Op::greater_or_equal},
    {"==", 6, Op::equal}, {"!=", 6, Op::not_equal},
    {"&", 5, Op::bit_and}, {"^", 4, Op::bit_xor}, {"|", 3, Op::bit_or},
    {"&&", 2, Op::logical_and}, {"||", 1, Op::logical_or},
};

// The names that old kernels left unresolved, and that trace-cmd knows.
constexpr std::pair<std::string_view, std::uint64_t> kKnownNames[] = {
    {"HI_SOFTIRQ", 0}, {"TIMER_SOFTIRQ", 1}, {"NET_TX_SOFTIRQ", 2}, {"NET_RX_SOFTIRQ", 3},
    {"BLOCK_SOFTIRQ", 4}, {"IRQ_POLL_SOFTIRQ", 5}, {"TASKLET_SOFTIRQ", 6}, {"SCHED_SOFTIRQ", 7},
    {"HRTIMER_SOFTIRQ", 8}, {"RCU_SOFTIRQ", 9}, {"HRTIMER_NORESTART", 0}, {"HRTIMER_RESTART", 1},
};
// clang-format on

struct Helper {
  std::string_view name;
  Op op;
  std::size_t operands;  // 0 if it takes the bare name of a field
  bool is_known_to_trace_cmd = true;
  std::uint64_t constant = 0;  // a further operand, if not 0
};

constexpr Helper kHelpers[] = {
    {"__get_str", Op::dynamic_string, 0},
    {"__get_rel_str", Op::dynamic_string, 0},
    {"__get_dynamic_array", Op::dynamic_array, 0},
    {"__get_rel_dynamic_array", Op::dynamic_array, 0},
    {"__get_sockaddr", Op::dynamic_array, 0, false},
    {"__get_rel_sockaddr", Op::dynamic_array, 0, false},
    {"__get_dynamic_array_len", Op::dynamic_length, 0},
    {"__get_rel_dynamic_array_len", Op::dynamic_length, 0},
    {"__get_bitmask", Op::bitmask, 0},
    {"__get_rel_bitmask", Op::bitmask, 0},
    {"__get_cpumask", Op::cpumask, 0},
    {"__get_rel_cpumask", Op::cpumask, 0},
    {"__print_hex", Op::hex, 2},
    {"__print_hex_str", Op::hex_string, 2},
    {"__print_array", Op::array, 3},
    {"__print_ns_to_secs", Op::divide, 1, false, 1'000'000'000},
    {"__print_ns_without_secs", Op::remainder, 1, false, 1'000'000'000},
    {"__builtin_constant_p", Op::bit_and, 1, false},
    {"__builtin_expect", Op::multiply, 2, true, 1},
    {"jiffies_to_msecs", Op::multiply, 1, true, 1},  // the file does not say what HZ was
    {"__fswab16", Op::swap_bytes, 1, false, 2},
    {"__fswab32", Op::swap_bytes, 1, false, 4},
    {"__fswab64", Op::swap_bytes, 1, false, 8},
    {"__builtin_bswap16", Op::swap_bytes, 1, false, 2},
    {"__builtin_bswap32", Op::swap_bytes, 1, false, 4},
    {"__builtin_bswap64", Op::swap_bytes, 1, false, 8},
    {"__le16_to_cpup", Op::little_endian16, 1},
    {"jbd2_dev_to_name", Op::device_name, 1},
    {"xen_hypercall_name", Op::xen_hypercall, 1},
    {"scsi_trace_parse_cdb", Op::scsi_command, 3},
};

Expression constant(std::uint64_t number) {
  return {Op::constant, number, std::to_string(static_cast<std::int64_t>(number))};
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// In bytes; 0 for a type that a cast leaves alone.
std::uint32_t narrow_size_of(std::string_view type) {
  if (type.starts_with("unsigned ")) type.remove_prefix(9);
  if (is_one_of(type, {"u8", "s8", "char"})) return 1;
  if (is_one_of(type, {"u16", "s16", "short"})) return 2;
  return is_one_of(type, {"u32", "s32", "int"}) ? 4 : 0;
}

// The value of an expression that needs no record.
std::optional<std::uint64_t> value_of(const Expression& expression) {
  if (expression.op == Op::constant || expression.op == Op::name) return expression.number;
  if (expression.op != Op::cast) return std::nullopt;
  const auto value = value_of(expression.operands[0]);
  return value ? std::optional(*value & expression.number) : std::nullopt;
}

Expression combine(Op op, std::vector<Expression> operands) {
  const auto first = value_of(operands.front());
  const auto last = value_of(operands.back());
  if (is_arithmetic(op) && first && last) return constant(calculate(op, *first, *last));
  Expression result{op};
  for (const Expression& operand : operands)
    result.depth = std::max(result.depth, operand.depth + 1);
  if (result.depth > kDeepest) fail("it is nested more than {} deep", kDeepest);
  result.operands = std::move(operands);
  return result;
}

// An initializer list would copy them.
template <class... Operands>
Expression combine(Op op, Expression first, Operands... rest) {
  std::vector<Expression> operands;
  operands.push_back(std::move(first));
  (operands.push_back(std::move(rest)), ...);
  return combine(op, std::move(operands));
}

class Parser {
 public:
  Parser(std::string_view text, const Format& format, const Kernel& kernel)
      : tokens_(tokenize(text)), format_(format), kernel_(kernel) {}

  PrintFormat parse() && {
    if (peek().kind != Kind::string) fail("it does not start with a string");
    result_.format = strings().text;
    result_.is_known_to_trace_cmd = result_.format.find('\t') == std::string::npos;
    while (accept(",")) result_.arguments.push_back(expression());
    if (peek().kind != Kind::end) unexpected();
    return std::move(result_);
  }

 private:
  using Kind = Token::Kind;

  // Counts how deep the parser has recursed.
  struct Level {
    explicit Level(int& depth) : depth_(++depth) {
      if (depth > kDeepest) fail("it is nested more than {} deep", kDeepest);
    }
    ~Level() { --depth_; }
    int& depth_;
  };

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  std::string_view take() { return tokens_[std::min(at_++, tokens_.size() - 1)].text; }
  bool accept(std::string_view punctuation) { return peek().is(punctuation) && (++at_, true); }
  void expect(std::string_view punctuation) {
    if (!accept(punctuation)) unexpected();
  }
  [[noreturn]] void unexpected() const { fail("\"{}\" is not expected", peek().text); }

  Expression expression() {
    const Level level(depth_);
    Expression condition = infix(1);
    if (!accept("?")) return condition;
    Expression if_true = peek().is(":") && condition.depth < 4 ? condition : expression();
    expect(":");
    return combine(Op::choose, std::move(condition), std::move(if_true), expression());
  }

  Expression infix(int lowest) {
    Expression left = prefixed();
    for (;;) {
      const Infix* found = std::find_if(std::begin(kInfixes), std::end(kInfixes),
                                        [&](const Infix& infix) { return peek().is(infix.text); });
      if (found == std::end(kInfixes) || found->precedence < lowest) return left;
      take();
      left = combine(found->op, std::move(left), infix(found->precedence + 1));
    }
  }

  Expression prefixed() {
    const Level level(depth_);
    if (accept("-")) return combine(Op::negate, prefixed());
    if (accept("!")) return combine(Op::logical_not, prefixed());
    if (accept("~")) return combine(Op::complement, prefixed());
    if (accept("+")) return prefixed();
    if (accept("&")) {
      result_.is_known_to_trace_cmd = false;
      return prefixed();  // a field stands for its address, as an array does
    }
    if (is_cast()) {
      const std::string type = parenthesized_type();
      const std::uint32_t size = narrow_size_of(type);
      Expression cast = combine(Op::cast, prefixed());
      if (type.ends_with(" *")) cast.pointee_size = narrow_size_of(type.substr(0, type.size() - 2));
      cast.number = size == 0 ? ~std::uint64_t{0} : (std::uint64_t{1} << 8 * size) - 1;
      return cast;
    }
    Expression operand = primary();
    while (accept("[")) {
      operand = combine(Op::element, std::move(operand), expression());
      expect("]");
    }
    return operand;
  }

  // The number of tokens in "(words *)", or 0 if that is not what comes next.
  std::size_t type_length() const {
    if (!peek().is("(") || peek(1).kind != Kind::word || peek(1).text == "REC") return 0;
    std::size_t length = 2;
    while (peek(length).kind == Kind::word) ++length;
    while (peek(length).is("*")) ++length;
    return peek(length).is(")") ? length + 1 : 0;
  }

  bool is_cast() const {
    const std::size_t length = type_length();
    if (length == 0) return false;
    const Token& next = peek(length);
    if (next.kind != Kind::punctuation) return next.kind != Kind::end;
    if (next.is("(") || next.is("~") || next.is("!")) return true;
    // "(name) - 1" is a cast only if the name is a type's.
    const std::string_view word = peek(1).text;
    return (next.is("-") || next.is("&")) &&
           (length > 3 || narrow_size_of(word) != 0 || word.ends_with("_t") ||
            is_one_of(word, {"long", "unsigned", "u64", "s64"}));
  }

  std::string parenthesized_type() {
    std::string type;
    expect("(");
    while (!accept(")")) type.append(type.empty() ? "" : " ").append(take());
    return type;
  }

  Expression primary() {
    const Token token = peek();
    if (token.kind == Kind::string) return strings();
    if (token.is("(") && peek(1).text == "REC" && peek(2).is(")")) {
      at_ += 3;
      return member();
    }
    if (accept("(")) {
      Expression inner = expression();
      expect(")");
      return inner;
    }
    if (token.kind == Kind::punctuation || token.kind == Kind::end) unexpected();
    std::string text(take());
    if (token.kind == Kind::number)
      return {Op::constant, std::strtoull(text.c_str(), nullptr, 0), text};
    if (token.kind == Kind::character)
      return {Op::constant, static_cast<std::uint8_t>(text.empty() ? 0 : text.back()), text};
    if (text == "REC") return member();
    if (text == "sizeof") return size_of();
    if (accept("(")) return call(text);
    const bool looks_up = !in_label_ && lookups_left_-- > 0;
    return {Op::name, looks_up ? kernel_.symbols().address_of(text) : 0, text};
  }

  Expression strings() {
    Expression joined{Op::string};
    while (peek().kind == Kind::string) joined.text += take();
    return joined;
  }

  Expression member() {
    expect("->");
    return named_field(Op::field);
  }

  Expression named_field(Op op) {
    const std::string_view name = take();
    const FormatField* field = format_.find(name);
    if (field == nullptr) fail("there is no field \"{}\"", name);
    return {.op = op, .field = field};
  }

  Expression size_of() {
    if (type_length() == 0) {
      const Expression operand = prefixed();
      if (operand.op != Op::field) fail("a size is not known");
      return constant(operand.field->size);
    }
    std::string type = parenthesized_type();
    result_.is_known_to_trace_cmd &=
        type.ends_with("int") || type.ends_with("long") || type.ends_with('*');
    if (type.starts_with("__")) type.erase(0, 2);
    if (type.ends_with("long long") || is_one_of(type, {"u64", "s64", "uint64_t"}))
      return constant(8);
    if (type.ends_with("long") || type.ends_with('*')) return constant(kernel_.abi.long_size);
    if (narrow_size_of(type) == 0) fail("the size of {} is not known", type);
    return constant(narrow_size_of(type));
  }

  Expression call(std::string_view name) {
    if (name == "__print_flags" || name == "__print_flags_u64") return labelled(Op::flags, name);
    if (name == "__print_symbolic" || name == "__print_symbolic_u64")
      return labelled(Op::symbolic, name);
    if (name == "__print_dynamic_array") return dynamic_array();
    const Helper* helper = std::find_if(std::begin(kHelpers), std::end(kHelpers),
                                        [&](const Helper& known) { return known.name == name; });
    if (helper == std::end(kHelpers)) fail("the function {} is not known", name);
    result_.is_known_to_trace_cmd &= helper->is_known_to_trace_cmd;
    if (helper->operands == 0) {
      Expression access = named_field(helper->op);
      expect(")");
      return access;
    }
    std::vector<Expression> operands;
    for (std::size_t i = 0; i < helper->operands; ++i) {
      operands.push_back(expression());
      expect(i + 1 < helper->operands ? "," : ")");
    }
    if (!is_arithmetic(helper->op)) return combine(helper->op, std::move(operands));
    return combine(helper->op, std::move(operands[0]), constant(helper->constant));
  }

  // As __print_array, for all of a field.
  Expression dynamic_array() {
    result_.is_known_to_trace_cmd = false;
    Expression array = named_field(Op::dynamic_array);
    expect(",");
    Expression size = expression();
    expect(")");
    Expression count = combine(Op::divide, {.op = Op::dynamic_length, .field = array.field}, size);
    return combine(Op::array, std::move(array), std::move(count), std::move(size));
  }

  Expression labelled(Op op, std::string_view name) {
    result_.is_known_to_trace_cmd &= !name.ends_with("_u64");
    Expression result = combine(op, expression());
    if (op == Op::flags) {
      expect(",");
      result.text = expression().text;
    }
    while (accept(",") && accept("{")) {
      if (accept("}")) continue;
      in_label_ = true;
      const std::uint64_t value = label_value(expression());
      expect(",");
      result.labels.push_back({value, expression().without_casts().text});
      in_label_ = false;
      expect("}");
    }
    expect(")");
    return result;
  }

  static std::uint64_t label_value(const Expression& expression) {
    const Expression& value = expression.without_casts();
    if (value.op == Op::constant) return value.text.starts_with('-') ? kNoValue : value.number;
    for (const auto& [name, number] : kKnownNames) {
      if (name == value.text) return number;
    }
    return kNoValue;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
  const Format& format_;
  const Kernel& kernel_;
  int lookups_left_ = 32;
  bool in_label_ = false;
  PrintFormat result_;
};

}  // namespace

PrintFormat parse_print_format(std::string_view text, const Format& format, const Kernel& kernel) {
  if (text.size() > kLongestFormat) fail("it is longer than {} bytes", kLongestFormat);
  return Parser(text, format, kernel).parse();
}

}  // namespace weft::kevent
