#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

namespace weft::ring {

// Why a program does not get the helper library of --preload.
enum class Unserved : std::uint8_t {
  none,
  is_static,
  privileged,
  other_machine,  // 32-bit, say
  other_libc,
  sanitizer,
  go,
  unreadable,
  too_large,   // its environment or its shell command, for the stack
  no_library,  // that its user or its root directory lets it read
  confined,    // by a seccomp filter of its own or its parent's
};

// For the recorder's summary: how many programs were left alone for each reason, and the first.
struct UnservedPrograms {
  struct Kind {
    std::atomic<std::uint32_t> count;
    char first[44];
  } kinds[static_cast<int>(Unserved::confined) + 1];

  void add(Unserved why, const char* path) {
    Kind& kind = kinds[static_cast<int>(why)];
    const char* slash = std::strrchr(path, '/');
    const char* name = slash != nullptr ? slash + 1 : path;
    if (kind.count.fetch_add(1) == 0)
      std::memcpy(kind.first, name, strnlen(name, sizeof kind.first - 1));
  }
};

}  // namespace weft::ring
