#pragma once

#include "analysis/why/inquirer.h"
#include "analysis/why/replies.h"

namespace weft::why {

// Explains subjects of one timeline, by following their breakdowns back from thread to thread.
class Explainer {
 public:
  Explainer(const Timeline& timeline, Progress& progress) : inquirer_(timeline, progress) {}

  // A shallow explanation has only the subject's own breakdown.
  enum class Depth : std::uint8_t { shallow, full };
  Explanation explain(const Subject& subject, Depth depth);
  std::uint64_t events_read() const { return inquirer_.events_read(); }

 private:
  // Items whose agents are followed in one reading, and the question for each.
  struct Leads {
    std::vector<Item*> items;
    std::vector<Question> questions;
  };

  std::vector<Leads> choose_leads(Answer& answer, std::int64_t least_ns, unsigned depth);
  void follow(Answer& answer, std::int64_t least_ns, unsigned depth);
  void read_main_fields(SpanTree& spans);

  Inquirer inquirer_;
  Replies replies_{inquirer_};
  std::vector<Who> followed_;  // the threads from the subject to the one being followed
  // What following may still cost in this explanation.
  unsigned breakdowns_left_ = 0;
  std::optional<std::int64_t> open_until_;  // of a subject that never ended
  std::uint64_t event_limit_ = 0;
};

}  // namespace weft::why
