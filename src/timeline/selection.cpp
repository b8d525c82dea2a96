#include "timeline/selection.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/scramble.h"
#include "base/text.h"
#include "timeline/derived_spans.h"
#include "timeline/predicate.h"

namespace weft {
namespace {

std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  const auto nearest = nearest_name(typed, names);
  return nearest ? fmt::format("; did you mean {}?", *nearest) : "";
}

bool is_of_span(const EventType& type) {
  return type.kind == Kind::begin || type.kind == Kind::end;
}

// Whether the type may be where the filter finds this field.
bool may_supply(const EventType& type, const Filter& filter, const std::string& field) {
  const bool is_outer =
      field.starts_with(kOfParent) || std::ranges::count(filter.inherited, field) != 0;
  return is_outer ? type.kind == Kind::begin : filter.selects(type.name);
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
                         condition.field == kThreadField || condition.field == kDurationField;
  const Field* misfit = nullptr;
  for (const Part& part : timeline.parts) {
    if (filter.input && filter.input != part.input) continue;
    for (const EventType* type : part.trace->types()) {
      const Field* field = type->find_field(bare_field(condition.field));
      if (field == nullptr && is_common) field = &common;
      if (field == nullptr || !may_supply(*type, filter, condition.field)) continue;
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
      const bool is_selected = filter.selects(type->name);
      for (const Field& field : type->fields) {
        if (is_selected) fields.push_back(field.name);
        if (!filter.is_of_spans) continue;
        if (is_selected && type->kind == Kind::end)
          fields.push_back(std::string(kOfEnd) + field.name);
        if (type->kind == Kind::begin) fields.push_back(std::string(kOfParent) + field.name);
      }
    }
  }
  if (filter.is_of_spans) fields.emplace_back(kDurationField);
  fields.insert(fields.end(), filter.inherited.begin(), filter.inherited.end());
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

void find_whether_of_spans(Filter& filter, const Timeline& timeline, bool for_spans) {
  using Names = std::set<std::string_view>;
  Names selected = {kCpuField, kCommField, kThreadField};
  Names of_any_begin;
  std::set<std::pair<std::string_view, std::string_view>> of_begins, of_ends;  // by span
  bool selects_spans = false;
  for (const Part& part : timeline.parts) {
    if (filter.input && filter.input != part.input) continue;
    for (const EventType* type : part.trace->types()) {
      const bool is_selected = filter.selects(type->name);
      selects_spans |= is_selected && is_of_span(*type);
      for (const Field& field : type->fields) {
        if (type->kind == Kind::begin) of_any_begin.insert(field.name);
        if (!is_selected) continue;
        selected.insert(field.name);
        if (is_of_span(*type))
          (type->kind == Kind::end ? of_ends : of_begins).emplace(type->name, field.name);
      }
    }
  }
  filter.is_of_spans = false;
  filter.inherited.clear();
  if (!selects_spans) return;
  for (const std::string& field : filter.condition.fields()) {
    const auto is_only_of_end = [&](const auto& of_end) {
      return of_end.second == field && !of_begins.contains(of_end);
    };
    if (selected.contains(field)) {
      filter.is_of_spans |= for_spans && std::ranges::any_of(of_ends, is_only_of_end);
    } else if (field == kDurationField || bare_field(field) != field) {
      filter.is_of_spans = true;
    } else if (of_any_begin.contains(field)) {
      filter.is_of_spans = true;
      filter.inherited.push_back(field);
    }
  }
}

void check_cpus(const CpuList& cpus, const Timeline& timeline, Problems& problems) {
  if (cpus.ranges.empty()) return;
  std::uint32_t count = 0;
  for (const Part& part : timeline.parts) {
    // Only its events say which CPUs it has.
    if (part.trace->traits.mixes_cpus && !is_derived(*part.trace)) return;
    count = std::max(count, part.trace->cpu_count);
  }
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

// Types are left out, since readers of one trace need not share them.
std::uint64_t SpanVerdicts::key_of(const Event& event) {
  const std::uint64_t writer =
      std::uint64_t{event.stream().trace->index} << 32 | static_cast<std::uint32_t>(event.tid);
  const std::uint64_t what =
      std::hash<std::string>()(event.type->name) + static_cast<int>(event.type->kind);
  return scrambled(scrambled(scrambled(what) ^ writer) ^ static_cast<std::uint64_t>(event.ts));
}

bool SpanVerdicts::passes(const Event& event) const {
  return std::ranges::binary_search(keys, key_of(event)) == lists_passed;
}

bool Selection::find_span_filters(const Timeline& timeline, bool for_spans) {
  for (Filter& filter : filters) find_whether_of_spans(filter, timeline, for_spans);
  return std::ranges::any_of(filters, &Filter::is_of_spans);
}

bool Selection::judges_whole(const std::string& name) const {
  return std::ranges::any_of(
      filters, [&](const Filter& filter) { return filter.is_of_spans && filter.selects(name); });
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
