#pragma once

#include <chrono>

#include "base/file.h"

namespace weft {

// A flag that poll can wait for: fd() is readable while it is raised. Any thread may use it.
class Flag {
 public:
  Flag();
  int fd() const { return event_.get(); }
  void raise() const;
  // Returns whether it was raised.
  bool lower() const;
  bool is_raised(std::chrono::milliseconds within = {}) const;

 private:
  Fd event_;
};

}  // namespace weft
