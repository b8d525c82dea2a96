#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kevent/evaluator.h"

namespace weft::kevent {

// Literal text, and then perhaps a substitution.
struct Piece {
  std::string literal;
  std::optional<Substitution> substitution;
};

// Pairs a format's conversions with its arguments. Throws an Error if they do not match.
std::vector<Piece> split_into_pieces(const PrintFormat& print);

// " name=value" for each field, as `report -R` shows them. It writes a field as `pieces`, which may
// be empty, would.
std::vector<Piece> raw_pieces(const Format& format, const std::vector<Piece>& pieces);

}  // namespace weft::kevent
