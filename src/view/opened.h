#pragma once

#include <memory>
#include <mutex>

#include "analysis/profile_hook.h"
#include "timeline/selected_source.h"
#include "view/snapshot.h"

namespace weft::view {

// What was found wrong with the inputs, kept for the page. Safe to use from any thread.
class ProblemLog {
 public:
  void add(const std::string& message) {
    const std::lock_guard lock(mutex_);
    messages_.push_back(message);
  }
  std::vector<std::string> messages() const {
    const std::lock_guard lock(mutex_);
    return messages_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;
};

// How to open what the user asked for, as often as that is needed.
struct Recipe {
  std::vector<Input> inputs;
  Selection selection;
  std::vector<Hook> hooks;
  std::string scratch;                               // a private directory for snapshots
  Problems* problems;                                // is told of those of every opening
  std::function<std::string(std::string)> as_typed;  // spells the inputs' paths in a message
};

// Traces that are ready to be read, and stay so whatever happens to their paths.
class Opened {
 public:
  // Throws if they cannot be read. choose_spans() must follow.
  explicit Opened(const Recipe& recipe);
  // For files that the command has opened already. The arguments must outlive it.
  Opened(const Recipe& recipe, const Timeline& timeline, const ProblemLog& log);

  // Whether choose_spans() has turns to find, which takes a reading of the whole trace.
  bool may_have_turns() const;
  // Leaves the timeline with the spans that `why` and `stats` have, or with all but the turns.
  void choose_spans(bool with_turns, Progress& progress);

  const Timeline& timeline() const { return *timeline_; }
  const Selection& selection() const { return selection_; }
  const Snapshot& snapshot() const { return snapshot_; }
  std::string title() const;
  std::vector<std::string> problems() const { return log_->messages(); }
  bool is_damaged() const { return problems_->saw_damage(); }
  bool has_lost_spans() const { return has_lost_spans_; }

 private:
  void tell(const Recipe& recipe, const std::string& found);

  Snapshot snapshot_;
  Selection selection_;
  const std::vector<Hook> hooks_;
  ProblemLog own_log_;
  Problems own_problems_;
  Timeline own_timeline_;
  const ProblemLog* log_ = &own_log_;
  const Problems* problems_ = &own_problems_;
  const Timeline* timeline_ = &own_timeline_;
  bool has_lost_spans_ = false;
};

}  // namespace weft::view
