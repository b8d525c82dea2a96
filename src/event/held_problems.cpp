#include "event/held_problems.h"

#include <algorithm>
#include <utility>

namespace weft {
namespace {

thread_local HeldProblems* holder = nullptr;

}  // namespace

HeldProblems::Scope::Scope(HeldProblems& held) : outer_(std::exchange(holder, &held)) {}

HeldProblems::Scope::~Scope() {
  holder = outer_;
}

bool HeldProblems::hold(Problems& problems, const std::string& message, bool is_damage) {
  // More than Problems ever shows. One read may pass over any amount of damage.
  constexpr std::size_t kMostHeld = 64;
  if (holder == nullptr) return false;
  std::vector<Found>& found = holder->found_;
  if (found.size() == kMostHeld) {
    found.back().is_damage |= is_damage;
  } else if (std::ranges::find(found, message, &Found::message) == found.end()) {
    found.push_back({&problems, message, is_damage});
  }
  return true;
}

void HeldProblems::tell() {
  for (const Found& it : std::exchange(found_, {}))
    it.is_damage ? it.problems->damaged(it.message) : it.problems->warn(it.message);
}

}  // namespace weft
