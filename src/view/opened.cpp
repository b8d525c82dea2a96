#include "view/opened.h"

#include "analysis/hook_spans.h"
#include "model/call_turns.h"
#include "model/span_reader.h"
#include "model/turns.h"
#include "output/table.h"
#include "timeline/helper_events.h"
#include "timeline/saves.h"

namespace weft::view {

Opened::Opened(const Recipe& recipe)
    : snapshot_(recipe.inputs, recipe.scratch),
      selection_(recipe.selection),
      hooks_(recipe.hooks),
      own_problems_([this, recipe](const std::string& found) { tell(recipe, found); }) {
  try {
    own_timeline_ = open_timeline(snapshot_.inputs(), {}, own_problems_);
  } catch (const Error& error) {
    throw Error(snapshot_.as_given(error.what()));
  }
  for (std::size_t i = 0; i < recipe.inputs.size(); ++i)
    own_timeline_.inputs[i].name = recipe.inputs[i].name;
  join_saves(own_timeline_, own_problems_);
}

Opened::Opened(const Recipe& recipe, const Timeline& timeline, const ProblemLog& log)
    : snapshot_(recipe.inputs, ""),
      selection_(recipe.selection),
      own_problems_(nullptr),
      log_(&log),
      problems_(recipe.problems),
      timeline_(&timeline) {}

void Opened::tell(const Recipe& recipe, const std::string& found) {
  const std::string message = snapshot_.as_given(found);
  own_log_.add(recipe.as_typed(message));
  own_problems_.saw_damage() ? recipe.problems->damaged(message) : recipe.problems->warn(message);
}

bool Opened::may_have_turns() const {
  const auto& filters = selection_.filters;
  const std::vector<Part>& parts = timeline().parts;
  const auto selects_turns = [](const Filter& it) { return it.selects(kTurnSpan); };
  return HelperWishes{selection_, true, !hooks_.empty()}.uses_turns(timeline()) &&
         (std::ranges::all_of(filters, &Filter::excludes) ||
          std::ranges::any_of(filters, selects_turns)) &&
         std::ranges::none_of(parts,
                              [](const Part& part) {
                                return is_derived(*part.trace) && has_event_type(part, kTurnSpan);
                              }) &&
         std::ranges::any_of(parts, [](const Part& part) {
           return !part.samples.empty() || has_system_calls(part);
         });
}

void Opened::choose_spans(bool with_turns, Progress& progress) {
  Timeline& timeline = own_timeline_;
  if (!hooks_.empty())
    has_lost_spans_ = derive_hook_spans(timeline, hooks_, own_problems_, progress);
  if (with_turns && may_have_turns())
    has_lost_spans_ |= derive_turns(timeline, own_problems_, progress);
  const bool judges_spans = selection_.find_span_filters(timeline, true);
  hide_helper_events(timeline, {selection_, true, !hooks_.empty()});
  selection_.verdicts = nullptr;
  if (judges_spans) selection_.verdicts = judge_spans(timeline, selection_, progress);
}

std::string Opened::title() const {
  return joined(timeline().inputs, ", ", [](const Input& input) { return input.name; });
}

}  // namespace weft::view
