#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/profile_hook.h"
#include "archive/unpacker.h"
#include "cli/command.h"
#include "output/console.h"
#include "timeline/selection.h"
#include "timeline/typed_time.h"

namespace weft::cli {

// An option whose value is one of `choices`; `apply` gets its place among them.
Option choice_option(std::string names, const std::string& help, std::vector<std::string> choices,
                     std::function<void(std::size_t choice)> apply);

// A command that reads traces: their options, opening them, and the exit status.
class ReadingCommand : public Command {
 public:
  int run(const std::vector<std::string>& arguments) override;

 protected:
  // What read() works with.
  struct Reading {
    Console& console;
    Problems& problems;
    const Timeline& timeline;
    Selection& selection;
    Progress& progress;
  };

  ReadingCommand();

  // Declares --filter, -v, --cpu, --from, --to, --strict and -H.
  void add_selection_options();

  // Called when the options are parsed, before anything is opened.
  virtual void prepare() {}
  // What it makes of weft's own events, such as turns. See timeline/helper_events.h.
  enum class Reads : std::uint8_t {
    spans,      // they stand in where the traces have no spans of their own
    pairs,      // likewise, and it pairs the hooks' events itself
    events,     // they are hidden unless a filter names them
    as_stored,  // all are there
  };
  virtual Reads reads() const { return Reads::spans; }
  // Whether a filter that names the watcher's samples gets them as events.
  virtual bool shows_samples() const { return false; }
  // Whether it reads only with a SpanReader, which needs no verdicts from an earlier reading.
  virtual bool judges_spans_itself() const { return false; }
  // Whether it opens these inputs anew, and derives their spans and checks the filters there.
  virtual bool chooses_spans_itself(const Timeline& /*timeline*/) const { return false; }
  bool selects_a_part() const;
  // For a command that has found no event.
  void tell_of_empty_selection(const Reading& reading) const;
  // Sees each warning and each report of damage, on any thread.
  virtual void note_problem(const std::string& /*message*/) {}
  // Does the work, and returns whether it met a loss.
  virtual bool read(const Reading& reading) = 0;

  std::vector<Input> inputs_;  // as they were typed
  archive::Unpacker unpacker_;
  TimelineOptions timeline_options_;
  Selection selection_;
  std::vector<Hook> hooks_;
  std::vector<std::string> span_globs_;  // that choose spans by name, beside the filters
  // Times are printed in microseconds, so a time typed like that means all that print like it.
  bool prints_rounded_times_ = false;
  bool lost_spans_ = false;  // a loss cost some of those that were derived

 private:
  int open_and_read();
  Timeline open_inputs(Problems& problems);
  void select_times(const Timeline& timeline);
  bool choose_spans(Timeline& timeline, Problems& problems, Progress& progress);

  std::optional<TypedTime> from_;
  std::optional<TypedTime> to_;
  bool excluding_ = false;
  bool strict_ = false;
};

}  // namespace weft::cli
