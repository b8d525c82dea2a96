#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/imported/table.h"

namespace weft::ftrace_text {

// How the text of one kind of event gives its fields.
struct Syntax {
  enum class Style : std::uint8_t {
    assignments,  // a=1 b=text
    arguments,    // a: 1f, b: 0x20
    message,
    function,
    stack,
  };
  // A literal and the value after it.
  struct Step {
    std::string_view literal;
    char conversion;
    std::string_view name;
  };

  explicit Syntax(std::string_view label);

  Style style = Style::assignments;
  std::vector<std::vector<Step>> forms;  // tried first
  std::vector<std::string_view> needed;  // integers without which the line is broken
};

// Gives events the fields that a trace.dat would, as far as their text shows them.
class BodyParser {
 public:
  // The table gets the symbols.
  explicit BodyParser(imported::Table& table) : table_(table) {}

  // Appends to `fields`, which last until the next call. Returns false if the body is broken.
  bool parse(const Syntax& syntax, std::string_view body,
             std::vector<imported::NamedValue>& fields);

 private:
  bool match(std::span<const Syntax::Step> steps, std::string_view text);
  std::optional<Value> convert(char conversion, std::string_view& text);
  void parse_assignments(std::string_view text);
  void parse_arguments(std::string_view text);
  void parse_message(std::string_view text);
  void parse_function(std::string_view text);
  void parse_stack(std::string_view text);
  Value symbol_value(std::string_view name, std::uint64_t address = 0);
  Value array_value(Value::Type element) const;

  imported::Table& table_;
  std::vector<imported::NamedValue>* fields_ = nullptr;
  std::vector<std::uint64_t> elements_;
  std::unordered_map<std::string_view, std::uint64_t> addresses_;  // that were made up
};

}  // namespace weft::ftrace_text
