#include "view/opened.h"

#include "analysis/span_choice.h"
#include "model/call_turns.h"
#include "output/table.h"
#include "timeline/helper_events.h"
#include "timeline/saves.h"

namespace weft::view {

Opened::Opened(const Recipe& recipe)
    : snapshot_(recipe.inputs, recipe.scratch),
      selection_(recipe.selection),
      hooks_(recipe.hooks),
      own_problems_([this, recipe](const std::string& found) { tell(recipe, found); }),
      was_damaged_(recipe.known.is_damaged) {
  for (const std::string& message : recipe.known.messages) own_log_.add(message);
  try {
    own_timeline_ = open_timeline(snapshot_.inputs(), {}, own_problems_);
  } catch (const Error& error) {
    throw Error(snapshot_.as_given(error.what()));
  }
  for (std::size_t i = 0; i < recipe.inputs.size(); ++i)
    own_timeline_.inputs[i].name = recipe.inputs[i].name;
  snapshot_.note_manifests(own_timeline_.inputs);
  join_saves(own_timeline_, own_problems_);
}

Opened::Opened(const Recipe& recipe, const Timeline& timeline, const ProblemLog& log,
               bool has_all_spans, bool has_lost_spans)
    : snapshot_(recipe.inputs, ""),
      selection_(recipe.selection),
      own_problems_(nullptr),
      log_(&log),
      problems_(recipe.problems),
      timeline_(&timeline),
      has_all_spans_(has_all_spans),
      has_lost_spans_(has_lost_spans) {}

void Opened::tell(const Recipe& recipe, const std::string& found) {
  const std::string message = snapshot_.as_given(found);
  own_log_.add(recipe.as_typed(message));
  own_problems_.saw_damage() ? recipe.problems->damaged(message) : recipe.problems->warn(message);
}

bool Opened::may_have_turns() const {
  const std::vector<Part>& parts = timeline().parts;
  return !has_all_spans_ &&
         HelperWishes{selection_, true, !hooks_.empty()}.uses_turns(timeline()) &&
         may_select_turns(selection_) &&
         std::ranges::none_of(parts,
                              [](const Part& part) {
                                return is_derived(*part.trace) && has_event_type(part, kTurnSpan);
                              }) &&
         std::ranges::any_of(parts, [](const Part& part) {
           return !part.samples.empty() || has_system_calls(part);
         });
}

void Opened::choose_spans(Spans which, Progress& progress) {
  const SpanChoice choice{.hooks = hooks_,
                          .finds_turns = which != Spans::without_turns,
                          .checks_filters = which == Spans::all_checked};
  has_lost_spans_ = choice.apply(own_timeline_, selection_, own_problems_, progress);
  has_all_spans_ = choice.finds_turns;
}

std::string Opened::title() const {
  return joined(timeline().inputs, ", ", [](const Input& input) { return input.name; });
}

}  // namespace weft::view
