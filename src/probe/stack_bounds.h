#pragma once

#include <cstdint>

namespace weft::probe {

// A thread's own stack. Empty if it is not known.
struct StackBounds {
  std::uintptr_t low;
  std::uintptr_t high;

  // How many bytes can be read at a stack pointer without a fault. Of a fiber's stack, only the
  // rest of the page is certain, and nothing at a page's start: an empty stack may end there.
  std::uintptr_t readable_from(std::uintptr_t sp) const {
    constexpr std::uintptr_t kSmallestPage = 4096;
    return sp >= low && sp < high ? high - sp : -sp % kSmallestPage;
  }
};

// Unlike pthread_getattr_np, it neither allocates nor takes a lock.
StackBounds own_stack_bounds();

}  // namespace weft::probe
