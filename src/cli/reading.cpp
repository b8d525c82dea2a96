#include "cli/reading.h"

#include <algorithm>

#include "analysis/span_choice.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/profile_options.h"
#include "timeline/helper_events.h"
#include "timeline/picking.h"
#include "timeline/saves.h"

namespace weft::cli {
namespace {

constexpr int kDamagedStatus = 3;
constexpr int kLostStatus = 4;

}  // namespace

ReadingCommand::ReadingCommand() {
  operands = "[TRACE...]";
  options.push_back({"-i", "TRACE", "A trace, an archive, or - for standard input; may be repeated",
                     [this](const std::string& path) { inputs_.push_back({.path = path}); }});
}

void ReadingCommand::add_selection_options() {
  options.push_back({"-F,--filter", "FILTER",
                     "Only these events, as in 'cache:miss: size > 512'; may be repeated",
                     [this](const std::string& text) {
                       Filter& filter = selection_.filters.emplace_back(parse_filter(text));
                       filter.excludes = excluding_;
                       if (!inputs_.empty()) filter.input = inputs_.size() - 1;
                     }});
  add_flag("-v", "The filters after this leave their events out", excluding_);
  options.push_back({"--cpu", "LIST", "Only these CPUs, as in 0,2-4",
                     [this](const std::string& list) { selection_.cpus.add(list); }});
  options.push_back({"--from", "TIME", "Start at this time: as printed, or with ns, us, ms or s",
                     [this](const std::string& time) { from_.emplace(time); }});
  options.push_back(
      {"--to", "TIME", "End at this time", [this](const std::string& time) { to_.emplace(time); }});
  add_flag("--strict", "Exit with status 4 if any event was lost", strict_);
  options.push_back(hook_option(hooks_));
}

Option choice_option(std::string names, const std::string& help, std::vector<std::string> choices,
                     std::function<void(std::size_t)> apply) {
  std::string list = choices[0];
  for (std::size_t i = 1; i < choices.size(); ++i) list += "|" + choices[i];
  return {std::move(names), list, help,
          [list, choices = std::move(choices), apply = std::move(apply)](const std::string& value) {
            const auto found = std::find(choices.begin(), choices.end(), value);
            if (found != choices.end()) return apply(found - choices.begin());
            const auto nearest = nearest_name(value, choices);
            fail_usage("\"{}\" is not one of {}{}", value, list,
                       nearest ? fmt::format("\nDid you mean {}?", *nearest) : "");
          }};
}

void ReadingCommand::select_times(const Timeline& timeline) {
  const auto is_rounded = [&](const TypedTime& time) {
    return prints_rounded_times_ && time.looks_rounded();
  };
  if (from_) selection_.from = from_->on(timeline);
  if (to_) selection_.to = to_->on(timeline);
  if (selection_.from > selection_.to) fail_usage("--from is later than --to");
  if (from_ && is_rounded(*from_)) selection_.from -= 500;
  if (to_ && is_rounded(*to_)) selection_.to += 499;
}

// Returns whether a loss cost any of the spans that were derived.
bool ReadingCommand::choose_spans(Timeline& timeline, Problems& problems, Progress& progress) {
  const SpanChoice choice{.hooks = hooks_,
                          .globs = span_globs_,
                          .reads_spans = reads() == Reads::spans || reads() == Reads::pairs,
                          .pairs_hooks = reads() == Reads::spans,
                          .finds_turns = reads() != Reads::as_stored,
                          .hides_helpers = reads() != Reads::as_stored,
                          .judges_spans = !judges_spans_itself()};
  return choice.apply(timeline, selection_, problems, progress);
}

bool ReadingCommand::selects_a_part() const {
  return picks_events(selection_) || from_ || to_;
}

void ReadingCommand::tell_of_empty_selection(const Reading& reading) const {
  if (selects_a_part() && !reading.progress.cancelled) {
    reading.console.tell(
        "no event matches the selection\n`weft stats` without it shows the trace's events and "
        "times.");
  }
}

Timeline ReadingCommand::open_inputs(Problems& problems) {
  std::vector<Input> located = inputs_;
  for (Input& input : located) input.path = unpacker_.locate(input.path, problems);
  Timeline timeline = open_timeline(located, timeline_options_, problems);
  for (std::size_t i = 0; i < located.size(); ++i)
    timeline.inputs[i].name = last_component(without_final_slashes(inputs_[i].path));
  return timeline;
}

int ReadingCommand::run(const std::vector<std::string>& arguments) {
  for (const std::string& path : arguments) inputs_.push_back({.path = path});
  prepare();
  unpacker_.clear();
  try {
    return open_and_read();
  } catch (const UsageError& error) {
    throw UsageError(unpacker_.as_typed(error.what()));
  } catch (const Error& error) {
    throw Error(unpacker_.as_typed(error.what()));
  }
}

int ReadingCommand::open_and_read() {
  Progress progress;
  Console console;
  Problems problems([&](const std::string& found) {
    const std::string message = unpacker_.as_typed(found);
    console.tell(message);
    note_problem(message);
  });
  Timeline timeline = open_inputs(problems);
  join_saves(timeline, problems);
  if (shows_samples() && names_event(selection_, kSampleEvent)) add_sample_events(timeline);
  select_times(timeline);
  console.show_progress(progress);
  lost_spans_ = !chooses_spans_itself(timeline) && choose_spans(timeline, problems, progress);
  const bool saw_loss = read({console, problems, timeline, selection_, progress}) || lost_spans_;
  if (strict_ && saw_loss) {
    console.tell("events were lost, which --strict makes an error\n`weft stats` shows where.");
    return kLostStatus;
  }
  return problems.saw_damage() ? kDamagedStatus : 0;
}

}  // namespace weft::cli
