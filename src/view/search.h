#pragma once

#include "view/builder.h"
#include "view/inspect.h"

// Finding the events that pass a filter. A span is found once, by its begin.
namespace weft::view {

// Where an event is among those that pass.
struct Cursor {
  Time time = 0;
  std::int64_t rank = 0;  // among those at that time

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const Cursor&) const = default;
};
struct Hit {
  Cursor cursor;
  std::string event;
  std::optional<Found> found;
};
struct Matches {
  std::uint64_t count = 0;
  std::vector<Time> times;  // of the first million or so

  // From 1 on, if it is among those.
  std::optional<std::uint64_t> ordinal_of(Cursor cursor) const;
};

// Throws a UsageError for a bad filter. One that judges whole spans takes a reading of them all.
Selection prepare_search(const Timeline& timeline, const std::string& filter, Problems& problems,
                         Progress& progress);

// The nearest event after or before `start`. It waits for the builder where it must.
std::optional<Hit> search(const Builder& builder, const Selection& wanted, Cursor start,
                          bool forwards, Progress& progress);

// It uses only the survey's constants, and so needs no lease.
Matches count_matches(const Survey& survey, const Selection& wanted, Progress& progress);

}  // namespace weft::view
