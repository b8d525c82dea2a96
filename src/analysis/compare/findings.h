#pragma once

#include "analysis/compare/specimens.h"

// Each thing that a comparison says, from the members of its two sides. Neither may be empty.
namespace weft::compare {

// Of each measure that there are enough spans for, the most telling first.
std::vector<Change> find_changes(const Both<Cohort>& sides);
// `changes` must be in that order.
Verdict verdict_of(const std::vector<Change>& changes);

enum class Contrast : std::uint8_t { tail, runs };
// `direction` is 1 to explain a loss of time, and -1 a gain.
std::vector<Trait> find_traits(const Both<Cohort>& sides, Contrast contrast, double direction);

std::vector<Growth> find_growths(const Both<Cohort>& sides);
std::optional<Mix> find_mix(const Both<Cohort>& sides);

// `probes` stand for the same spans as `sides`.
void find_pieces(const Both<Cohort>& sides, const Both<Cohort>& probes, double direction,
                 Comparison& comparison);

// `count` is that of all spans of the name.
Rhythm find_rhythm(const Cohort& slowest, std::uint64_t count, std::int64_t lasted_ns);

}  // namespace weft::compare
