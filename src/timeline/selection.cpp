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
  const bool has_ctf = std::any_of(timeline.parts.begin(), timeline.parts.end(), [](auto& part) {
    return part.trace->format == Trace::Format::ctf;
  });
  for (const Filter& filter : filters) {
    for (const std::string& field : filter.condition.fields()) {
      if (field == kCommField || (has_ctf && field == kThreadField)) return true;
    }
  }
  return false;
}

void Selection::check(const Timeline& timeline, Problems& problems) const {
  for (const Filter& filter : filters) check_filter(filter, timeline, problems);
}

}  // namespace weft
