#include "timeline/filter.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/units.h"
#include "base/word.h"

namespace weft {
namespace {

using Operator = Condition::Operator;

// People write `http:*` and `sched_*` as often as `http:.*`. As regular expressions those would
// match next to nothing, so a star that follows a plain character stands for any text.
std::string widen_stars(std::string_view name) {
  std::string pattern;
  for (const char c : name) {
    if (c == '*' && (pattern.empty() || is_word_character(pattern.back()))) pattern += '.';
    pattern += c;
  }
  return pattern;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {
    filter_.text = text;
    // Keeps the mark of point_at() under its place.
    std::replace_if(
        filter_.text.begin(), filter_.text.end(), [](char c) { return c == '\n' || c == '\t'; },
        ' ');
  }

  Filter parse() {
    do {
      filter_.selectors.push_back(parse_selector());
    } while (take(","));
    if (take(":")) {
      if (!at_end()) filter_.condition = parse_any(0);
      if (!at_end()) refuse(text_[at_] == ')' ? "this ) closes nothing" : "expected && or ||");
    } else if (!at_end()) {
      refuse("expected \",\" or \":\": a filter is EVENT or EVENT: CONDITION, and .* is any event");
    }
    return std::move(filter_);
  }

 private:
  [[noreturn]] void refuse_at(std::size_t place, std::string_view problem) const {
    throw UsageError(filter_.point_at(place, problem));
  }
  [[noreturn]] void refuse(std::string_view problem) const { refuse_at(at_, problem); }

  std::size_t after_space(std::size_t from) const {
    return std::min(text_.find_first_not_of(" \t\r\n", from), text_.size());
  }
  bool at_end() {
    at_ = after_space(at_);
    return at_ == text_.size();
  }
  bool take(std::string_view token) {
    if (at_end() || !text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  std::size_t end_of_name(std::size_t from) const {
    for (; from < text_.size(); ++from) {
      // \( \| \{ and the like belong to a regular expression.
      if (text_[from] == '\\' && from + 1 < text_.size()) {
        ++from;
      } else if (text_.substr(from).starts_with("::")) {
        // As in fn:Cache::get and fn:Cache::~Cache.
        from += text_.substr(from).starts_with("::~") ? 2 : 1;
      } else if (std::string_view(" \t\r\n,:/=!<>&|()~%+\"'").find(text_[from]) !=
                 std::string_view::npos) {
        break;
      }
    }
    return from;
  }

  // After a colon comes either more of the name or a condition, which has an operator.
  bool name_follows_colon() const {
    if (!text_.substr(at_).starts_with(':')) return false;
    const std::size_t end = end_of_name(at_ + 1);
    const std::size_t next = after_space(end);
    return end > at_ + 1 && (next == text_.size() || text_[next] == ',' || text_[next] == ':');
  }

  Pattern compile(std::size_t place, std::string_view pattern, Pattern::Extent extent) const {
    try {
      return {pattern, extent};
    } catch (const Error& error) {
      refuse_at(place, error.what());
    }
  }

  Pattern name_from(std::size_t begin) const {
    if (begin == at_) refuse("expected the name of an event or a group");
    return compile(begin, widen_stars(text_.substr(begin, at_ - begin)), Pattern::Extent::whole);
  }

  Selector parse_selector() {
    const std::size_t place = after_space(at_);
    at_ = end_of_name(place);
    std::size_t begin = place;
    std::optional<Pattern> group;
    if (name_follows_colon() || text_.substr(after_space(at_)).starts_with('/')) {
      group = name_from(place);
      begin = after_space(after_space(at_) + 1);
      at_ = end_of_name(begin);
      while (name_follows_colon()) at_ = end_of_name(at_ + 1);
    }
    return {place, std::string(text_.substr(place, at_ - place)), group, name_from(begin)};
  }

  template <class ParseOperand>
  Condition parse_list(Operator op, std::string_view separator, ParseOperand parse_operand) {
    Condition list{.op = op};
    do {
      list.operands.push_back(parse_operand());
    } while (take(separator));
    if (list.operands.size() == 1) return std::move(list.operands[0]);
    return list;
  }

  Condition parse_any(int depth) {
    return parse_list(Operator::any, "||", [&] {
      return parse_list(Operator::all, "&&", [&] { return parse_term(depth); });
    });
  }

  Condition parse_term(int depth) {
    if (depth > kDeepestCondition) refuse(fmt::format("nested over {} deep", kDeepestCondition));
    if (take("!")) {
      Condition negation{.op = Operator::negate};
      negation.operands.push_back(parse_term(depth + 1));
      return negation;
    }
    if (!take("(")) return parse_comparison();
    Condition inner = parse_any(depth + 1);
    if (!take(")")) refuse("expected )");
    return inner;
  }

  Condition parse_comparison() {
    const std::size_t begin = at_;
    if (!take(kOfParent)) take(kOfEnd);
    const std::size_t name = at_;
    while (at_ < text_.size() && is_word_character(text_[at_])) ++at_;
    if (at_ == name) refuse("expected the name of a field");
    Condition comparison{.field = std::string(text_.substr(begin, at_ - begin))};
    comparison.op = parse_operator();
    if (at_end()) refuse("expected a number or a quoted string");
    const std::size_t place = at_;
    if (text_[at_] == '"' || text_[at_] == '\'') {
      parse_string(comparison);
    } else if (comparison.field != kDurationField || !parse_time(comparison)) {
      parse_number(comparison);
    }
    check_constant(comparison, place);
    return comparison;
  }

  Operator parse_operator() {
    constexpr std::pair<std::string_view, Operator> kLongestFirst[] = {
        {"==", Operator::equal},
        {"!=", Operator::not_equal},
        {"<=", Operator::less_or_equal},
        {">=", Operator::greater_or_equal},
        {"=~", Operator::matches},
        {"!~", Operator::does_not_match},
        {"<<", Operator::shift_left},
        {">>", Operator::shift_right},
        {"<", Operator::less},
        {">", Operator::greater},
        {"~", Operator::glob},
        {"&", Operator::bit_and},
        {"|", Operator::bit_or},
        {"^", Operator::bit_xor},
        {"+", Operator::add},
        {"-", Operator::subtract},
        {"*", Operator::multiply},
        {"/", Operator::divide},
        {"%", Operator::remainder}};
    const std::string_view rest = text_.substr(at_ = after_space(at_));
    if (!rest.starts_with("&&") && !rest.starts_with("||")) {
      for (const auto& [token, op] : kLongestFirst) {
        if (take(token)) return op;
      }
    }
    refuse(rest.starts_with('=') ? "write == to compare" : "expected an operator such as ==");
  }

  // A backslash before the quote makes it part of the text; any other is kept, for patterns.
  void parse_string(Condition& comparison) {
    const std::size_t place = at_;
    const char quote = text_[at_++];
    for (; at_ < text_.size() && text_[at_] != quote; ++at_) {
      if (text_[at_] == '\\' && at_ + 1 < text_.size()) {
        if (text_[at_ + 1] != quote) comparison.text += '\\';
        ++at_;
      }
      comparison.text += text_[at_];
    }
    if (at_++ == text_.size()) refuse_at(place, "this string has no closing quote");
    comparison.constant = Condition::Constant::text;
  }

  // Returns false, having taken nothing, unless a number with a unit follows.
  bool parse_time(Condition& comparison) {
    const std::size_t digits = std::min(text_.find_first_not_of("0123456789.", at_), text_.size());
    const std::size_t unit = after_space(digits);
    const std::size_t end = std::min(text_.find_first_of(" \t\r\n&|)", unit), text_.size());
    if (digits == at_ || end == unit || std::strchr("xXeE", text_[unit]) != nullptr) return false;
    comparison.integer = parse_duration(text_.substr(at_, end - at_));
    comparison.real = static_cast<double>(comparison.integer);
    at_ = end;
    return true;
  }

  void parse_number(Condition& comparison) {
    if (const bool truth = take("true"); truth || take("false")) {
      comparison.real = static_cast<double>(comparison.integer = truth ? 1 : 0);
      return;
    }
    const std::size_t place = at_;
    const bool negative = take("-");
    if (!negative) take("+");
    const std::string_view rest = text_.substr(at_);
    const char* end = rest.data() + rest.size();
    if (rest.empty() ||
        (std::isdigit(static_cast<unsigned char>(rest[0])) == 0 && rest[0] != '.')) {
      refuse_at(place, "expected a number or a quoted string");
    }
    const bool hex = rest.starts_with("0x") || rest.starts_with("0X");
    const std::size_t stop = rest.find_first_not_of("0123456789");
    std::from_chars_result result{};
    if (stop < rest.size() && std::string_view(".eE").find(rest[stop]) != std::string_view::npos) {
      result = std::from_chars(rest.data(), end, comparison.real);
      comparison.constant = Condition::Constant::real;
      if (negative) comparison.real = -comparison.real;
    } else {
      std::uint64_t size = 0;
      result = std::from_chars(rest.data() + (hex ? 2 : 0), end, size,
                               hex ? 16 : (rest[0] == '0' ? 8 : 10));
      comparison.integer = negative ? -static_cast<__int128>(size) : size;
      comparison.real = static_cast<double>(comparison.integer);
    }
    if (result.ec == std::errc::result_out_of_range) refuse_at(place, "this number is too large");
    at_ = result.ptr - text_.data();
    if (result.ec != std::errc() || (result.ptr != end && is_word_character(*result.ptr))) {
      refuse("this is not part of a number");
    }
  }

  void check_constant(Condition& comparison, std::size_t place) const {
    const Operator op = comparison.op;
    const bool is_text = comparison.constant == Condition::Constant::text;
    if (op == Operator::matches || op == Operator::does_not_match || op == Operator::glob) {
      if (!is_text) refuse_at(place, "expected a quoted pattern");
      if (op == Operator::glob) return;
      comparison.pattern = compile(place, comparison.text, Pattern::Extent::anywhere);
    } else if (op >= Operator::bit_and) {
      if (comparison.constant != Condition::Constant::integer) {
        refuse_at(place, "expected a whole number");
      }
      if ((op == Operator::divide || op == Operator::remainder) && comparison.integer == 0) {
        refuse_at(place, "division by zero");
      }
      if (op >= Operator::shift_left && (comparison.integer < 0 || comparison.integer > 63)) {
        refuse_at(place, "a shift is 0 to 63");
      }
    } else if (is_text && op != Operator::equal && op != Operator::not_equal) {
      refuse_at(place, "a string is compared with ==, !=, =~, !~ or ~");
    }
  }

  std::string_view text_;
  std::size_t at_ = 0;
  Filter filter_;
};

}  // namespace

std::string_view bare_field(std::string_view field) {
  for (const std::string_view prefix : {kOfParent, kOfEnd}) {
    if (field.starts_with(prefix)) return field.substr(prefix.size());
  }
  return field;
}

bool Selector::matches(const std::string& full_name) const {
  const std::size_t colon = full_name.find(':');
  if (colon == std::string::npos) return !group && name.matches(full_name);
  const std::string own_group = full_name.substr(0, colon);
  if (name.matches(full_name.substr(colon + 1))) return !group || group->matches(own_group);
  return !group && (name.matches(own_group) || name.matches(full_name));
}

std::vector<std::string> Condition::fields() const {
  std::vector<std::string> names;
  if (!field.empty()) names.push_back(field);
  for (const Condition& operand : operands) {
    for (std::string& name : operand.fields()) names.push_back(std::move(name));
  }
  return names;
}

bool Filter::selects(const std::string& full_name) const {
  return std::any_of(selectors.begin(), selectors.end(),
                     [&](const Selector& selector) { return selector.matches(full_name); });
}

std::string Filter::point_at(std::size_t place, std::string_view message) const {
  const auto columns =
      std::count_if(text.data(), text.data() + place, [](char c) { return (c & 0xc0) != 0x80; });
  return fmt::format("{}\n{}\n{:>{}}", message, text, "^", columns + 1);
}

Filter parse_filter(std::string_view text) {
  return Parser(text).parse();
}

}  // namespace weft
