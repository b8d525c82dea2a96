#include "timeline/selection.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "timeline/predicate.h"

namespace weft {
namespace {

std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  const auto nearest = nearest_name(typed, names);
  return nearest ? fmt::format("; did you mean {}?", *nearest) : "";
}

// Whether Predicate can tell one value of `field` from another by such a constant.
bool fits(const Field& field, bool is_text, const Trace& trace) {
  switch (field.type) {
    case Value::Type::text:
      return is_text;
    case Value::Type::pointer:
    case Value::Type::unsigned_integer:
      // An address is compared by its symbol.
      return !is_text || (trace.traits.has_symbols && field.width >= 4);
    case Value::Type::boolean:
    case Value::Type::signed_integer:
    case Value::Type::real32:
    case Value::Type::real64:
      return !is_text;
    default:
      return false;
  }
}

// trace-cmd's filters take basic expressions, where the usual operators stand for themselves.
void check_pattern(const Condition& condition, Problems& problems) {
  const std::string& text = condition.text;
  std::string meant;
  bool looks_extended = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\' || c == '[') {
      const std::size_t last = c == '[' ? std::min(text.find(']', at + 2), text.size()) : at + 1;
      meant += text.substr(at, last + 1 - at);
      at = last;
      continue;
    }
    const auto is_among = [](char one, std::string_view some) {
      return some.find(one) != std::string_view::npos;
    };
    looks_extended |= c == '|' || (at != 0 && is_among(c, "+?{") && is_among(text[at - 1], ".])"));
    if (is_among(c, "|+?(){}")) meant += '\\';
    meant += c;
  }
  if (!looks_extended) return;
  problems.warn(fmt::format(
      "in \"{}\", each of | + ? ( ) {{ }} matches only itself\n"
      "To make them operators, write \"{}\". To mean the character, put it in brackets: [|].",
      text, meant));
}

// A comparison of a number with a string would hide every event without a word.
void check_types(const Condition& condition, const Filter& filter, const Timeline& timeline,
                 Problems& problems) {
  for (const Condition& operand : condition.operands) {
    check_types(operand, filter, timeline, problems);
  }
  if (condition.field.empty()) return;
  if (condition.pattern) check_pattern(condition, problems);
  const bool is_text = condition.constant == Condition::Constant::text;
  const Field common{.type = condition.field == kCommField ? Value::Type::text
                                                           : Value::Type::signed_integer};
  const bool is_common = condition.field == kCommField || condition.field == kCpuField ||
                         condition.field == kThreadField;
  const Field* misfit = nullptr;
  for (const Part& part : timeline.parts) {
    if (filter.input && filter.input != part.input) continue;
    for (const EventType* type : part.trace->types()) {
      const Field* field = type->find_field(condition.field);
      if (field == nullptr && is_common) field = &common;
      if (field == nullptr || !filter.selects(type->name)) continue;
      if (fits(*field, is_text, *part.trace)) return;
      misfit = field;
    }
  }
  if (misfit == nullptr) return;
  const bool is_whole = misfit->type != Value::Type::compound &&
                        misfit->type != Value::Type::bytes && misfit->type != Value::Type::null;
  problems.warn(fmt::format("in \"{}\", the field \"{}\" is {}", filter.text, condition.field,
                            !is_whole ? "neither a number nor text, so no comparison with it holds"
                            : is_text ? "a number and equals no string\nLeave out the quotes."
                                      : "text and equals no number\nPut the value in quotes."));
}

void check_filter(const Filter& filter, const Timeline& timeline, Problems& problems) {
  std::vector<std::string> names = {loss_type().name};
  std::vector<std::string> fields = {std::string(kCpuField), std::string(kCommField),
                                     std::string(kThreadField)};
  for (const Part& part : timeline.parts) {
    if (filter.input && filter.input != part.input) continue;
    for (const EventType* type : part.trace->types()) {
      names.push_back(type->name);
      if (!filter.selects(type->name)) continue;
      for (const Field& field : type->fields) fields.push_back(field.name);
    }
  }
  for (const Selector& selector : filter.selectors) {
    const auto matches = [&](const std::string& name) { return selector.matches(name); };
    if (std::any_of(names.begin(), names.end(), matches)) continue;
    throw UsageError(filter.point_at(
        selector.place,
        fmt::format("no event matches \"{}\"{}", selector.text, suggestion(selector.text, names))));
  }
  for (const std::string& field : filter.condition.fields()) {
    if (std::find(fields.begin(), fields.end(), field) != fields.end()) continue;
    problems.warn(fmt::format("no event that \"{}\" selects has a field \"{}\"{}", filter.text,
                              field, suggestion(field, fields)));
  }
  check_types(filter.condition, filter, timeline, problems);
}

void check_cpus(const CpuList& cpus, const Timeline& timeline, Problems& problems) {
  if (cpus.ranges.empty()) return;
  std::uint32_t count = 0;
  for (const Part& part : timeline.parts) count = std::max(count, part.trace->cpu_count);
  if (count == 0) {
    return problems.warn(
        "--cpu selects nothing: no event in the trace says which CPU it was on\nLeave it out.");
  }
  // A machine also has the CPUs on which nothing happened.
  for (const Input& input : timeline.inputs) count = std::max(count, input.cpu_count);
  for (const Machine& machine : timeline.machines) {
    if (machine.manifest) count = std::max(count, machine.manifest->cpu_count);
  }
  const std::int32_t lowest = std::min_element(cpus.ranges.begin(), cpus.ranges.end())->first;
  if (static_cast<std::uint32_t>(lowest) < count) return;
  problems.warn(fmt::format("--cpu selects nothing: the trace has no CPU {}\nIts highest is {}.",
                            lowest, count - 1));
}

}  // namespace

void CpuList::add(std::string_view text) {
  std::size_t at = 0;
  const auto refuse = [&](std::string_view problem) {
    fail_usage("{}: expected CPUs such as 0,2-4\n{}\n{:>{}}", problem, text, "^", at + 1);
  };
  const auto skip_space = [&] { at = std::min(text.find_first_not_of(' ', at), text.size()); };
  const auto number = [&] {
    skip_space();
    std::int32_t value = 0;
    const auto result = std::from_chars(text.data() + at, text.data() + text.size(), value);
    if (result.ec != std::errc() || value < 0) refuse("not a CPU's number");
    at = result.ptr - text.data();
    skip_space();
    return value;
  };
  for (;; ++at) {
    auto& [first, last] = ranges.emplace_back();
    first = last = number();
    if (text.substr(at).starts_with('-')) {
      ++at;
      last = number();
      if (last < first) refuse("the range runs backwards");
    }
    if (at == text.size()) return;
    if (text[at] != ',' && text[at] != ':') refuse("no comma");
  }
}

bool CpuList::contains(std::int32_t cpu) const {
  return ranges.empty() || std::any_of(ranges.begin(), ranges.end(), [&](const auto& range) {
           return range.first <= cpu && cpu <= range.second;
         });
}

bool Selection::needs_authors(const Timeline& timeline) const {
  const bool has_contexts =
      std::any_of(timeline.parts.begin(), timeline.parts.end(),
                  [](auto& part) { return !part.trace->traits.has_kernel_tasks(); });
  for (const Filter& filter : filters) {
    for (const std::string& field : filter.condition.fields()) {
      if (field == kCommField || (has_contexts && field == kThreadField)) return true;
    }
  }
  return false;
}

void Selection::check(const Timeline& timeline, Problems& problems) const {
  for (const Filter& filter : filters) check_filter(filter, timeline, problems);
  check_cpus(cpus, timeline, problems);
}

}  // namespace weft
