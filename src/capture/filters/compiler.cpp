#include "capture/filters/compiler.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "capture/filters/automaton.h"
#include "ring/filters.h"
#include "ring/helper_events.h"
#include "timeline/predicate.h"

namespace weft {
namespace {

using ring::Filters;

[[noreturn]] void refuse_filter(const Filter& filter, std::string_view problem) {
  fail_usage("{} '{}': {}\nRecord without it, and give it to -F when you read the recording.",
             filter.excludes ? "-x" : "-u", filter.text, problem);
}

void check_field(const Filter& filter, const std::string& field) {
  const auto refuse = [&](std::string_view why) {
    refuse_filter(filter,
                  fmt::format("{} cannot be judged while recording, because {}", field, why));
  };
  if (field == kDurationField || field.starts_with(kOfEnd))
    refuse("a span is recorded or left out when it begins");
  if (field.starts_with(kOfParent))
    refuse("a program keeps no fields of the spans around an event");
  if (field == kCommField || field == kCpuField || field == kThreadField)
    refuse("it is the recorder that works it out");
  if (field == "msg" && filter.selects("weft:printf"))
    refuse("that of weft:printf is formatted only when it is read");
}

class FilterCompiler {
 public:
  void add(const Filter& filter) {
    for (const std::string& field : filter.condition.fields()) check_field(filter, field);
    if (table_.filter_count == Filters::kMostFilters)
      fail_usage("-u and -x take {} filters in all", Filters::kMostFilters);
    try {
      for (const Selector& selector : filter.selectors) add(selector);
      table_.filters[table_.filter_count] = {
          .text = store(filter.text),
          .excludes = filter.excludes,
          .entry = add(filter.condition, Filters::fails, Filters::holds)};
    } catch (const Error& error) {
      refuse_filter(filter, error.what());
    }
    ++table_.filter_count;
  }

  std::string finish() {
    std::memcpy(bytes_.data(), &table_, sizeof table_);
    return std::move(bytes_);
  }

 private:
  Filters::Stretch store(std::string_view bytes) {
    if (bytes_.size() + bytes.size() > Filters::kLargest)
      fail("the filters' patterns take more than {} KiB", Filters::kLargest >> 10);
    bytes_ += bytes;
    return {static_cast<std::uint32_t>(bytes_.size() - bytes.size()),
            static_cast<std::uint32_t>(bytes.size())};
  }
  Filters::Stretch store(const Pattern& pattern) {
    return store(automaton_of_expression(pattern.text()));
  }

  void add(const Selector& selector) {
    if (ring::is_helper_event(selector.text)) fail("weft's own events take no condition");
    if (table_.selector_count == Filters::kMostSelectors)
      fail("the filters can have {} selectors in all", Filters::kMostSelectors);
    table_.selectors[table_.selector_count++] = {
        selector.group ? store(*selector.group) : Filters::Stretch{}, store(selector.name),
        table_.filter_count};
  }

  // Adds the tests from the last to the first, and returns where to start.
  std::uint8_t add(const Condition& condition, std::uint8_t if_false, std::uint8_t if_true) {
    using Operator = Condition::Operator;
    if (condition.op == Operator::negate)
      return add(condition.operands[0], if_true, if_false);  // NOLINT(*-suspicious-call-argument)
    if (condition.op <= Operator::all) {
      std::uint8_t& rest = condition.op == Operator::all ? if_true : if_false;
      for (std::size_t i = condition.operands.size(); i-- > 0;)
        rest = add(condition.operands[i], if_false, if_true);
      return rest;
    }
    if (table_.test_count == Filters::kMostTests)
      fail("the filters can have {} comparisons in all", Filters::kMostTests);
    const bool is_negative = condition.integer < 0;
    table_.tests[table_.test_count] = {
        .magnitude =
            static_cast<std::uint64_t>(is_negative ? -condition.integer : condition.integer),
        .real = condition.real,
        .field = store(condition.field),
        .text = condition.pattern                ? store(*condition.pattern)
                : condition.op == Operator::glob ? store(automaton_of_glob(condition.text))
                                                 : store(condition.text),
        .op = condition.op,
        .constant = condition.constant,
        .is_negative = is_negative,
        .filter = static_cast<std::uint8_t>(table_.filter_count),
        .if_false = if_false,
        .if_true = if_true};
    return static_cast<std::uint8_t>(Filters::first_test + table_.test_count++);
  }

  Filters table_{};
  std::string bytes_ = std::string(sizeof(Filters), 0);
};

void check_with_sites(const Filter& filter, const std::string& field,
                      std::span<const SiteNote> sites) {
  const auto has_it = [&](const SiteNote& site) {
    return std::ranges::count(site.fields, field) != 0;
  };
  const auto begins = [](const SiteNote& site) {
    return site.kind == "span" || site.kind == "begin";
  };
  bool selects_spans = false;
  bool is_own = field == "span_id" || field == "vtid";
  for (const SiteNote& site : sites) {
    if (!filter.selects(site.name)) continue;
    selects_spans |= begins(site);
    is_own |= has_it(site);
    const auto is_begin_with_it = [&](const SiteNote& other) {
      return other.name == site.name && begins(other) && has_it(other);
    };
    if (site.kind == "end" && has_it(site) && std::ranges::none_of(sites, is_begin_with_it)) {
      refuse_filter(filter, fmt::format("{} is a field of the end of {}, and a span is recorded or "
                                        "left out when it begins",
                                        field, site.name));
    }
  }
  const auto outer = std::ranges::find_if(
      sites, [&](const SiteNote& site) { return begins(site) && has_it(site); });
  if (selects_spans && !is_own && outer != sites.end()) {
    refuse_filter(filter, fmt::format("{} is a field of {}, and while recording a span is judged "
                                      "by its own fields alone",
                                      field, outer->name));
  }
}

}  // namespace

bool is_filter(std::string_view value) {
  // Only the name of a function can hold an operator.
  const auto names_function = [](std::string_view glob) { return trim(glob).starts_with("fn:"); };
  return trim(value).find(": ") != std::string_view::npos ||
         (value.find_first_of("<>=~&|%+()\"'") != std::string_view::npos &&
          std::ranges::none_of(split(value, ','), names_function));
}

std::string compile_filters(std::span<const Filter> filters) {
  if (filters.empty()) return "";
  FilterCompiler compiler;
  for (const Filter& filter : filters) compiler.add(filter);
  return compiler.finish();
}

void check_filters(std::span<const Filter> filters, std::span<const SiteNote> sites) {
  for (const Filter& filter : filters) {
    for (const std::string& field : filter.condition.fields())
      check_with_sites(filter, field, sites);
  }
}

}  // namespace weft
