#include "render/compare.h"

#include <algorithm>
#include <set>

#include "analysis/why/search.h"
#include "base/error.h"
#include "base/file.h"
#include "base/shell.h"
#include "cli/reading.h"
#include "cli/span_options.h"
#include "output/table.h"
#include "recording/manifest.h"

namespace weft::cli {
namespace {

using compare::Comparison;
using Paths = std::vector<std::string>;

constexpr int kRegressedStatus = 5;

// A directory of recordings stands for them all.
Paths runs_in(std::span<const std::string> paths) {
  Paths runs;
  for (const std::string& path : paths) {
    const std::size_t first = runs.size();
    for (const std::string& name : is_recording(path) ? Paths() : list_directory(path)) {
      const std::string inner = fmt::format("{}{}{}", path, path.ends_with('/') ? "" : "/", name);
      // A recording that a later one has replaced is of other code.
      const bool is_replaced = name.ends_with(".old") || name.find(".old.") != std::string::npos;
      if (is_recording(inner) && !is_replaced) runs.push_back(inner);
    }
    if (runs.size() == first) runs.push_back(path);
  }
  return runs;
}

compare::Both<Paths> sides_of(const Paths& operands) {
  const std::span<const std::string> all = operands;
  const std::size_t versus = std::ranges::find(all, "vs") - all.begin();
  if (all.size() == 2 && versus == 2) return {runs_in(all.first(1)), runs_in(all.last(1))};
  if (versus == 0 || versus + 1 >= all.size()) {
    fail_usage(
        "compare needs two traces, or --slowest\n"
        "As in `weft compare BEFORE AFTER`, `weft compare A1 A2 vs B1 B2` or `weft compare "
        "--slowest 1%`.");
  }
  return {runs_in(all.first(versus)), runs_in(all.subspan(versus + 1))};
}

class CompareCommand final : public ReadingCommand {
 public:
  CompareCommand() {
    summary = "Say what sets the slowest spans apart, or what changed between runs";
    example = "weft compare --fail-over 10% before.weft after.weft";
    operands = "BEFORE AFTER | BEFORE... vs AFTER... | --slowest N[%] [TRACE...]";
    options.push_back(
        {"--slowest", "N[%]", "Set the slowest spans of each name against the rest",
         [this](const std::string& text) { slowest_ = parse_portion(text, UINT32_MAX); }});
    options.push_back(
        {"--fail-over", "N%",
         "Exit with status 5 if a span is surely slower by more than this, or newly hangs",
         [this](const std::string& text) { limit_ = parse_percentage(text); }});
    options.push_back(span_option(span_globs_));
    options.push_back(choice_option("--format", "Default: text", {"text", "json"},
                                    [this](std::size_t choice) { as_json_ = choice == 1; }));
    add_selection_options();
  }

  int run(const std::vector<std::string>& arguments) override {
    if (slowest_ && limit_)
      fail_usage("--fail-over is for two runs, and --slowest looks within one");
    choice_.globs = span_globs_;
    setting_.is_of_tail = slowest_.has_value();
    const int status = slowest_ ? ReadingCommand::run(arguments) : read_runs(arguments);
    check_span_globs(choice_.globs, {names_.begin(), names_.end()});
    if (comparisons_.empty()) {
      fail("{}", names_.empty() ? "there are no spans to compare\nMark some with WEFT_SPAN."
                                : "no span matches the selection\n`weft stats` counts the spans.");
    }
    Console console;
    std::string text;
    for (const Comparison& comparison : comparisons_) {
      if (as_json_) text += comparison_as_json(comparison, setting_);
    }
    console.write(as_json_ ? text : comparisons_as_text(comparisons_, setting_));
    return limit_ && has_regressed(console) ? kRegressedStatus : status;
  }

 private:
  bool judges_spans_itself() const override { return true; }

  // Each run is opened by itself, since they share no clock and no threads.
  int read_runs(const Paths& arguments) {
    Paths paths;
    for (const Input& input : inputs_) paths.push_back(input.path);
    paths.insert(paths.end(), arguments.begin(), arguments.end());
    const compare::Both<Paths> sides = sides_of(paths);
    for (Filter& filter : selection_.filters) filter.input.reset();
    runs_.emplace(sides[0].size() + sides[1].size());
    int status = 0;
    for (const compare::Side side : compare::kSides) {
      side_ = side;
      for (const std::string& path : sides[side]) {
        inputs_.clear();
        status = std::max(status, ReadingCommand::run({path}));
      }
    }
    comparisons_ = runs_->compare();
    return status;
  }

  bool read(const Reading& reading) override {
    const Timeline& timeline = reading.timeline;
    if (!in_nanoseconds(timeline))
      reading.problems.warn(
          "the trace's clock has no known rate, so its ticks are shown as nanoseconds");
    for (std::string& name : why::span_names(timeline)) names_.insert(std::move(name));
    if (side_ == compare::kAfter) {
      std::string words;
      for (const Hook& hook : hooks_) words += "-H " + shell_word(hook.text) + " ";
      setting_.runs.push_back(words + joined(timeline.inputs, " ", [&](const Input& input) {
                                return shell_word(unpacker_.as_typed(input.path));
                              }));
    }
    choice_.lacks_spans = lost_spans_;
    if (runs_) return runs_->add(side_, timeline, reading.selection, choice_, reading.progress);
    compare::TailStudy study(timeline, reading.selection, choice_, reading.progress);
    for (const auto& [name, count] : study.counts())
      comparisons_.push_back(study.compare(name, slowest_->of(count)));
    compare::sort_comparisons(comparisons_);
    return study.saw_loss();
  }

  bool has_regressed(Console& console) const {
    std::string regressions;
    std::vector<std::string> unjudged;
    for (const Comparison& comparison : comparisons_) {
      if (comparison.is_slower_by(*limit_)) regressions += "\n" + regression_as_text(comparison);
      if (comparison.verdict == compare::Verdict::cannot_tell) unjudged.push_back(comparison.name);
    }
    if (!regressions.empty()) {
      console.tell(
          fmt::format("slower than --fail-over {:g}% allows:{}", *limit_ * 100, regressions));
      return true;
    }
    if (std::ranges::all_of(comparisons_, [](const Comparison& one) {
          return one.doubt == compare::Doubt::one_sided;
        }))
      fail("the two sides have no span in common, so --fail-over has nothing to judge");
    if (!unjudged.empty()) {
      console.tell(fmt::format("--fail-over cannot tell for {} of {}, such as {}", unjudged.size(),
                               counted(comparisons_.size(), "span name"), unjudged[0]));
    }
    return false;
  }

  std::optional<Portion> slowest_;
  std::optional<double> limit_;
  SpanReader::Options choice_;
  bool as_json_ = false;

  std::optional<compare::RunStudy> runs_;
  compare::Side side_ = compare::kAfter;  // of the run being read
  std::set<std::string> names_;
  ComparisonSetting setting_;
  std::vector<Comparison> comparisons_;
};

const Registration<CompareCommand> compare_command("compare", 24);

}  // namespace
}  // namespace weft::cli
