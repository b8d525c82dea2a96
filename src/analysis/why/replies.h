#pragma once

#include <memory>

#include "analysis/why/exchange.h"

namespace weft::why {

// Beyond this many, only a breakdown's large steps are kept.
inline constexpr std::size_t kMostSteps = 256;

// Divides a thread's waits for replies among the network, the server's queue and the server.
class Replies {
 public:
  explicit Replies(Inquirer& inquirer)
      : inquirer_(inquirer), has_traffic_(has_traffic(inquirer.timeline())) {}

  // `answer` is the inquirer's to `question`.
  void add_to(Answer& answer, const Question& question);

  // For a request that is suspended between two ranges. All lie within `whole`.
  std::optional<Exchange> find_between(const Question& whole, const Question& before,
                                       const Question& after);
  // Adds the exchanges' steps, and items for their waits within some ranges. Returns the time that
  // those take. `waiter` is null unless a thread did the waiting.
  Ranges add_legs(Answer& answer, std::span<const Exchange> exchanges, const Ranges& within,
                  const Question* waiter);

 private:
  const Traffic& traffic_for(const Question& question);
  std::vector<Exchange> exchanges_of(const Answer& answer, const Question& question);

  Inquirer& inquirer_;
  const bool has_traffic_;
  std::unique_ptr<Traffic> traffic_;  // of the last question
  std::tuple<std::size_t, std::int32_t, std::int64_t, std::int64_t> read_for_;
};

// `replies` may be null.
Answer answer_with_replies(Inquirer& inquirer, Replies* replies, const Question& question);

}  // namespace weft::why
