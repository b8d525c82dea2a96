#include "event/problems.h"

#include "event/held_problems.h"

namespace weft {

void Problems::warn(const std::string& message) {
  constexpr std::size_t kMostMessages = 50;
  if (HeldProblems::hold(*this, message, false)) return;
  const std::lock_guard lock(mutex_);
  if (told_.size() > kMostMessages || !told_.insert(message).second) return;
  sink_(told_.size() > kMostMessages ? "further problems are not shown" : message);
}

void Problems::damaged(const std::string& message) {
  if (HeldProblems::hold(*this, message, true)) return;
  saw_damage_ = true;
  warn(message);
}

}  // namespace weft
