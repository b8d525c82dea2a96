#pragma once

#include <string_view>

#include "probe/judge.h"
#include "ring/filters.h"

namespace weft::probe {

// The session's conditions, as they apply to the fields of one site. What a field's name or type
// decides is decided here, so `entry` may be a verdict.
class SiteChecks {
 public:
  SiteChecks(const Session& session, const char* site_text, char kind, Pieces fields);

  std::string_view name;  // for a resume, that of its span
  Role role = Role::none;
  std::uint16_t entry = Check::accept;
  std::uint16_t count = Check::first;
  Check checks[Check::first + ring::Filters::kMostTests];

 private:
  using Target = std::uint16_t;

  Target add_filter(std::size_t index, Target if_fails, Target if_holds);
  Target add_test(ring::Filters::Test& shared, Target if_false, Target if_true);
  Target add(Check check, Target if_false, Target if_true);
  Target add_whole(Check check, int type, __int128 constant, Target if_false, Target if_true);
  const weft_piece_* find_field(std::string_view wanted) const;

  const ring::FilterTable table_;
  const char* const site_text_;
  const char kind_;
  const Pieces fields_;
};

}  // namespace weft::probe
