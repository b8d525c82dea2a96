#pragma once

#include <optional>

#include "analysis/why/explainer.h"

namespace weft {

// Explains many spans as `why` does, until that has taken too much reading.
class Diagnoser {
 public:
  Diagnoser(const Timeline& timeline, Progress& progress);

  // Without the scheduler's events or the watcher's samples, all of a span's time is unknown.
  bool has_evidence() const { return has_scheduler_ || has_samples_; }

  std::uint64_t events_read() const { return explainer_.events_read(); }
  bool is_spent() const;
  // Gives nothing if there is nothing to go by, or it is spent.
  std::optional<Explanation> explain(const Subject& subject);

 private:
  const Timeline& timeline_;
  Progress& progress_;
  why::Explainer explainer_;
  bool has_scheduler_ = false;
  bool has_samples_ = false;
};

// The function of the program that a stack is in, as its symbol table has it, and the innermost one
// that is inlined in that, if any. Code without a name is known by its module, since addresses
// differ between builds. The stack must not be empty.
std::pair<std::string, std::string> function_of(const Stack& stack);

// What the names of a pool's threads share: "worker-" for "worker-12".
inline std::string pool_of(const std::string& comm) {
  return comm.substr(0, comm.find_last_not_of("0123456789") + 1);
}

}  // namespace weft
