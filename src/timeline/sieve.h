#pragma once

#include <vector>

#include "base/flat_map.h"
#include "timeline/predicate.h"
#include "timeline/selection.h"

namespace weft {

// Applies a selection's filters, flags and folding. It takes each stream's events in order, on one
// thread at a time. Losses always pass.
class Sieve {
 public:
  Sieve(const Timeline& timeline, const Selection& selection)
      : timeline_(timeline), selection_(selection) {}

  // `author` may be null unless the selection needs authors.
  bool passes(const Event& event, const Thread* author);

  // Removes from one stream's events those that do not pass.
  void sift(std::vector<Event>& events);

 private:
  struct Rule {
    enum class Verdict : std::uint8_t { never, always, as_previous, as_its_span, ask };
    Verdict verdict = Verdict::ask;
    bool included = false;            // whatever its fields
    std::vector<Predicate> includes;  // else if any of these holds
    std::vector<Predicate> excludes;
    const Field* flags = nullptr;
  };

  Rule make_rule(const Event& event) const;
  bool ask(Rule& rule, const Event& event, const Thread* author);
  bool decide(const Event& event, const Thread* author, bool& previous_passed);
  bool& previous_passed_in(const Stream& stream);

  const Timeline& timeline_;
  const Selection& selection_;
  FlatMap<Rule> rules_;
  FlatMap<bool> previous_passed_;
  std::string scratch_;
};

}  // namespace weft
