#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ring/comparison.h"

// The conditions of -u and -x, as the recorder compiles them for its programs and its agents.
namespace weft::ring {

// Followed by the texts and automata that its Stretches point to.
struct Filters {
  static constexpr std::size_t kMostFilters = 32;
  static constexpr std::size_t kMostSelectors = 64;
  static constexpr std::size_t kMostTests = 64;
  static constexpr std::size_t kLargest = 128 << 10;  // with what follows

  // Where a condition goes on: to a verdict, or to a test that comes before the present one.
  enum Target : std::uint8_t { fails, holds, first_test };

  // What programs have found of a test's field in the events that its filter selects.
  enum Finding : std::uint8_t { fits = 1, misfits = 2, in_end = 4, not_in_begin = 8 };

  struct Stretch {
    std::uint32_t offset;  // from the start of this structure
    std::uint32_t size;
  };

  struct Filter {
    Stretch text;
    std::uint8_t excludes;
    std::uint8_t entry;    // a Target
    std::uint8_t matched;  // set by programs
    std::uint8_t unused;
  };

  // Two automata. Without the first, the second may match a group, a name or both together.
  struct Selector {
    Stretch group;
    Stretch name;
    std::uint32_t filter;
  };

  struct Test {
    std::uint64_t magnitude;  // of a whole constant
    double real;
    Stretch field;
    Stretch text;  // for == and != the constant, and else an automaton
    Operator op;
    Constant constant;
    std::uint8_t is_negative;
    std::uint8_t filter;
    std::uint8_t if_false;  // Targets
    std::uint8_t if_true;
    std::uint8_t findings;  // set by programs
    std::uint8_t unused;

    __int128 whole() const { return is_negative != 0 ? -__int128{magnitude} : __int128{magnitude}; }
  };

  std::uint32_t filter_count;
  std::uint32_t selector_count;
  std::uint64_t test_count;
  Filter filters[kMostFilters];
  Selector selectors[kMostSelectors];
  Test tests[kMostTests];
};
static_assert(sizeof(Filters) == 4240, "shared layout: bump kLayoutVersion");

// An automaton is a column number for each byte, the number of columns less one, and then a row of
// next states for each state. A NUL ends the text, and leads to a verdict.
enum AutomatonState : std::uint8_t { kNoMatch, kMatch, kFirstState };
inline constexpr std::size_t kAutomatonHead = 257;

inline bool automaton_matches(std::string_view automaton, std::string_view text) {
  if (automaton.size() < kAutomatonHead) return false;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(automaton.data());
  const std::size_t columns = bytes[kAutomatonHead - 1] + 1;
  std::size_t state = kFirstState;
  for (std::size_t i = 0; i <= text.size() && state >= kFirstState; ++i) {
    const std::uint8_t byte = i < text.size() ? text[i] : 0;
    const std::size_t at = kAutomatonHead + (state - kFirstState) * columns + bytes[byte];
    if (at >= automaton.size()) return false;
    state = bytes[at];
  }
  return state == kMatch;
}

// Reads a Filters, and trusts nothing in it.
class FilterTable {
 public:
  // `size` is at least that of a Filters.
  FilterTable(std::uint8_t* start, std::size_t size)
      : table_(*reinterpret_cast<Filters*>(start)), size_(size) {}

  std::span<Filters::Filter> filters() const { return first(table_.filters, table_.filter_count); }
  std::span<Filters::Test> tests() const { return first(table_.tests, table_.test_count); }

  // Empty if it lies outside.
  std::string_view at(const Filters::Stretch& stretch) const {
    const std::size_t offset = __atomic_load_n(&stretch.offset, __ATOMIC_RELAXED);
    const std::size_t size = __atomic_load_n(&stretch.size, __ATOMIC_RELAXED);
    if (offset + size > size_) return "";
    return {reinterpret_cast<const char*>(&table_) + offset, size};
  }

  // A bit for each filter that excludes, or for each that includes.
  std::uint32_t those_that(bool exclude) const {
    std::uint32_t bits = 0;
    const std::span<const Filters::Filter> all = filters();
    for (std::size_t i = 0; i < all.size(); ++i)
      bits |= (all[i].excludes != 0) == exclude ? 1U << i : 0;
    return bits;
  }

  // A bit for each filter that selects the event, as Selector::matches() has it.
  std::uint32_t selecting(std::string_view full_name) const {
    const std::size_t colon = std::min(full_name.find(':'), full_name.size());
    const bool has_group = colon != full_name.size();
    const std::string_view group(full_name.data(), colon);
    const std::string_view name =
        has_group ? std::string_view(&full_name[colon] + 1, full_name.size() - colon - 1) : group;
    std::uint32_t bits = 0;
    for (const Filters::Selector& selector : first(table_.selectors, table_.selector_count)) {
      const std::string_view of_group = at(selector.group);
      const std::string_view of_name = at(selector.name);
      const bool selects =
          automaton_matches(of_name, name)
              ? of_group.empty() || (has_group && automaton_matches(of_group, group))
              : of_group.empty() &&
                    (automaton_matches(of_name, group) || automaton_matches(of_name, full_name));
      if (selects) bits |= 1U << selector.filter % Filters::kMostFilters;
    }
    return bits;
  }

 private:
  template <class Item, std::size_t kMost, class Count>
  static std::span<Item> first(Item (&items)[kMost], const Count& count) {
    return {items, std::min<std::size_t>(__atomic_load_n(&count, __ATOMIC_RELAXED), kMost)};
  }

  Filters& table_;
  std::size_t size_;
};

}  // namespace weft::ring
