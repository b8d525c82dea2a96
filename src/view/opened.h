#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "analysis/profile_hook.h"
#include "timeline/selected_source.h"
#include "view/snapshot.h"

namespace weft::view {

// What was found wrong with the inputs, kept for the page. Safe to use from any thread.
class ProblemLog {
 public:
  void add(const std::string& message) {
    const std::lock_guard lock(mutex_);
    if (seen_.insert(message).second) messages_.push_back(message);
  }
  std::vector<std::string> messages() const {
    const std::lock_guard lock(mutex_);
    return messages_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;
  std::set<std::string> seen_;
};

// How to open what the user asked for, as often as that is needed.
struct Recipe {
  // What an opening cannot find again, such as damage in the archive that the inputs came from.
  struct Known {
    std::vector<std::string> messages;
    bool is_damaged = false;
  };

  std::vector<Input> inputs;
  Selection selection;
  std::vector<Hook> hooks;
  std::string scratch;                               // a private directory for snapshots
  Problems* problems;                                // is told of those of every opening
  std::function<std::string(std::string)> as_typed;  // spells the inputs' paths in a message
  Known known{};
};

// Traces that are ready to be read, and stay so whatever happens to their paths.
class Opened {
 public:
  enum class Spans : std::uint8_t {
    all,          // those that `why` and `stats` have
    all_checked,  // likewise, and a filter that can match nothing is refused
    without_turns,
  };

  // Throws if they cannot be read. choose_spans() must follow.
  explicit Opened(const Recipe& recipe);
  // For files that the command has opened already. The arguments must outlive it.
  Opened(const Recipe& recipe, const Timeline& timeline, const ProblemLog& log, bool has_all_spans,
         bool has_lost_spans);

  // Whether choose_spans() has turns to find, which takes a reading of the whole trace.
  bool may_have_turns() const;
  void choose_spans(Spans which, Progress& progress);

  const Timeline& timeline() const { return *timeline_; }
  const Selection& selection() const { return selection_; }
  const Snapshot& snapshot() const { return snapshot_; }
  std::string title() const;
  std::vector<std::string> problems() const { return log_->messages(); }
  bool is_damaged() const { return was_damaged_ || problems_->saw_damage(); }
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
  bool was_damaged_ = false;
  bool has_all_spans_ = false;
  bool has_lost_spans_ = false;
};

}  // namespace weft::view
