#include "event/event.h"

namespace weft {

std::string_view name_of(Kind kind) {
  constexpr std::string_view kNames[] = {"instant", "begin", "end", "counter", "lost"};
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Domain domain) {
  return domain == Domain::user ? "user" : "kernel";
}

std::string_view name_of(LossReason reason) {
  constexpr std::string_view kNames[kLossReasons] = {"unknown", "full",    "overwritten", "too_big",
                                                     "no_ring", "damaged", "tracing_off"};
  return kNames[static_cast<int>(reason)];
}

}  // namespace weft
