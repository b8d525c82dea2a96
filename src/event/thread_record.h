#pragma once

#include <cstdint>
#include <string>

#include "clock/scale.h"

namespace weft {

// Who a thread is, from a time on. It holds until the next record with the
// same key; a key's first record also covers the time before it.
struct ThreadRecord {
  Ticks from{};
  std::uint32_t key = 0;  // an event's pid_ns << 24 | vtid
  std::int32_t vpid = 0;
  // As the recorder's pid namespace numbers them; 0 if the thread ended before it could be asked.
  std::int32_t pid = 0;
  std::int32_t tid = 0;
  std::string comm;
  // If an earlier thread had this key: when this one was first seen. Otherwise 0.
  Ticks reused_at{};

  std::int32_t vtid() const { return static_cast<std::int32_t>(key & 0xffffff); }
  bool in_other_namespace() const { return key >> 24 != 0; }
};

}  // namespace weft
