#pragma once

#include <algorithm>
#include <vector>

#include "analysis/hook_spans.h"
#include "model/span_reader.h"
#include "model/turns.h"
#include "timeline/helper_events.h"

// Which spans an opened timeline has for a command: those of hooks, turns, or only its own.
namespace weft {

// Finding them takes a pass over the whole trace.
inline bool may_select_turns(const Selection& selection) {
  const auto& filters = selection.filters;
  return std::ranges::all_of(filters, &Filter::excludes) ||
         std::ranges::any_of(filters, [](const Filter& it) { return it.selects(kTurnSpan); });
}

struct SpanChoice {
  const std::vector<Hook>& hooks;
  std::vector<std::string> globs;  // that choose spans by name, beside the filters
  bool reads_spans = true;
  bool pairs_hooks = true;
  bool finds_turns = true;
  bool checks_filters = true;
  bool hides_helpers = true;
  bool judges_spans = true;

  // Returns whether a loss cost any of the spans that were derived.
  bool apply(Timeline& timeline, Selection& selection, Problems& problems,
             Progress& progress) const {
    const HelperWishes wishes{selection, reads_spans, !hooks.empty(), globs};
    bool has_lost = false;
    if (pairs_hooks && !hooks.empty())
      has_lost = derive_hook_spans(timeline, hooks, problems, progress);
    if (finds_turns && wishes.uses_turns(timeline) && may_select_turns(selection))
      has_lost |= derive_turns(timeline, problems, progress);
    const bool has_span_filters = selection.find_span_filters(timeline, reads_spans);
    if (checks_filters) selection.check(timeline, problems);
    if (hides_helpers) hide_helper_events(timeline, wishes);
    selection.verdicts = nullptr;
    if (judges_spans && has_span_filters)
      selection.verdicts = judge_spans(timeline, selection, progress);
    return has_lost;
  }
};

}  // namespace weft
