#include "probe/stack_bounds.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

extern "C" void* __libc_stack_end;

namespace weft::probe {

StackBounds own_stack_bounds() {
  // glibc's description of a thread lies at the top of its stack, and has the stack's address, size
  // and guard side by side. It is larger than this, and the main thread's has no such address.
#if defined(__x86_64__)
  constexpr std::size_t kWordsInThread = 256;
#else
  constexpr std::size_t kWordsInThread = 192;
#endif
  constexpr std::uintptr_t kMostAbove = 16 << 20;
  const auto self = static_cast<std::uintptr_t>(pthread_self());
  const auto* words = reinterpret_cast<const std::uintptr_t*>(self);
  for (std::size_t i = 0; i + 2 < kWordsInThread; ++i) {
    const std::uintptr_t start = words[i];
    const std::uintptr_t size = words[i + 1];
    const std::uintptr_t guard = words[i + 2];
    if (start < self && size < start && start + size - self < kMostAbove && guard < self - start &&
        guard % 4096 == 0) {
      return {start + guard, self};
    }
  }
  rlimit limit{};
  if (syscall(SYS_gettid) != getpid() || getrlimit(RLIMIT_STACK, &limit) != 0) return {};
  const auto top = reinterpret_cast<std::uintptr_t>(__libc_stack_end);
  return {top - std::min<std::uintptr_t>(limit.rlim_cur, 64 << 20), top + sizeof(void*)};
}

}  // namespace weft::probe
