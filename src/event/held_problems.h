#pragma once

#include <string>
#include <vector>

#include "event/problems.h"

namespace weft {

// The problems that were found while reading ahead. They are told when their events are used, so
// what a command says does not depend on how far its other threads had come.
class HeldProblems {
 public:
  // While it exists, what this thread reports goes to `held`.
  class Scope {
   public:
    explicit Scope(HeldProblems& held);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    HeldProblems* const outer_;
  };

  void tell();

 private:
  friend Problems;
  struct Found {
    Problems* problems;
    std::string message;
    bool is_damage;
  };

  // Returns false if this thread is in no scope.
  static bool hold(Problems& problems, const std::string& message, bool is_damage);

  std::vector<Found> found_;
};

}  // namespace weft
