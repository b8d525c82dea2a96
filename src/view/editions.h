#pragma once

#include <future>

#include "analysis/compare.h"
#include "analysis/span_groups.h"
#include "view/cohort.h"
#include "view/memo.h"
#include "view/opened.h"
#include "view/search.h"

namespace weft::view {

// It may still be choosing its spans.
using Coming = std::shared_future<std::shared_ptr<const Opened>>;

// All that the server knows of one opening of the traces. Tracks and lanes have their ids within
// it.
struct Edition {
  struct Search {
    Selection wanted;
    std::vector<std::string> warnings;
  };

  const unsigned number;
  const bool is_draft;  // it lacks the turns, and another will follow
  const std::shared_ptr<const Opened> opened;
  const Coming before;  // to compare it with; may be invalid
  const std::string before_title;
  const std::string failure;  // why it lacks the turns for good
  const Builder builder{opened->timeline(), opened->selection()};

  Memo<Search> searches{4};
  Memo<Matches> matches{2};
  Memo<std::vector<Explanation>> open_spans{16};  // by name
  Memo<std::vector<GroupedSpans>> groups{4};      // by field
  Memo<SpanStudy> studies{1};                     // by name
  Memo<std::vector<compare::Comparison>> changes{1};
};

// Which edition is served. Safe to use from any thread.
class Editions {
 public:
  // `at_hand` is the recipe's inputs as the command has opened them, if they can be read just so.
  // `before` is a trace to compare them with.
  Editions(Recipe recipe, std::shared_ptr<const Opened> at_hand, std::optional<Recipe> before);
  ~Editions();

  // A request keeps its edition alive.
  std::shared_ptr<Edition> current();
  // Opens what is at the inputs' paths now, and compares it with what was there unless the user
  // chose something else. If it throws, nothing has changed.
  void reopen();
  // Ends all opening, for good. It does not wait.
  void cancel() { progress_.cancelled = true; }

 private:
  Coming finish_opening(std::shared_ptr<Opened> opened);
  void open(std::shared_ptr<const Opened> at_hand);
  void publish(std::shared_ptr<const Opened> opened, bool is_draft, std::string failure = "");

  Recipe recipe_;
  const bool has_chosen_before_;
  std::mutex mutex_;
  Progress progress_;  // of all opening
  Coming before_;
  std::string before_title_;
  Coming next_;  // what replaces a draft
  std::shared_ptr<Edition> current_;
};

}  // namespace weft::view
