#pragma once

#include <cstdint>
#include <optional>

namespace weft {

// Raises the calling thread's priority while it is behind with the rings, if the user may do that
// and has not chosen one. Among many busy threads, its fair share of a CPU can be too little.
class Urgency {
 public:
  Urgency() = default;
  Urgency(const Urgency&) = delete;
  ~Urgency() { relax(); }

  void update(bool is_behind);
  void relax();

 private:
  std::optional<bool> is_allowed_;
  std::optional<std::int64_t> raised_until_;
};

}  // namespace weft
