#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ring/comparison.h"
#include "timeline/pattern.h"

// The syntax of a filter:
//
//   filter    = selector { "," selector } [ ":" condition ]
//   selector  = name | group ( "/" | ":" ) name
//   condition = all { "||" all }
//   all       = term { "&&" term }
//   term      = "!" term | "(" condition ")" | field operator constant
namespace weft {

inline constexpr int kDeepestCondition = 64;

// What a condition may ask of a whole span.
inline constexpr std::string_view kDurationField = "DURATION";
inline constexpr std::string_view kOfParent = "parent.";
inline constexpr std::string_view kOfEnd = "end.";

// The name without either of those prefixes.
std::string_view bare_field(std::string_view field);

struct Selector {
  std::size_t place = 0;  // in the filter's text
  std::string text;
  std::optional<Pattern> group;
  Pattern name;

  // `full_name` is an EventType::name.
  bool matches(const std::string& full_name) const;
};

struct Condition {
  using Operator = ring::Operator;
  using Constant = ring::Constant;

  Operator op = Operator::all;  // with no operands, always true
  std::vector<Condition> operands;

  std::string field;
  Constant constant = Constant::integer;
  __int128 integer = 0;
  double real = 0;  // set for an integer too
  std::string text;
  std::optional<Pattern> pattern;

  // The fields that it names, at any depth.
  std::vector<std::string> fields() const;
};

struct Filter {
  std::string text;
  std::vector<Selector> selectors;
  Condition condition;
  bool excludes = false;             // it came after -v
  std::optional<std::size_t> input;  // it applies to this input only

  // Set by Selection::find_span_filters().
  bool is_of_spans = false;            // it judges a span as a whole, and not its two events
  std::vector<std::string> inherited;  // fields that only the spans around the selected ones have

  bool selects(const std::string& full_name) const;

  // The message, then the filter with a mark under `place`.
  std::string point_at(std::size_t place, std::string_view message) const;
};

// Throws a UsageError that shows the place of the mistake.
Filter parse_filter(std::string_view text);

}  // namespace weft
