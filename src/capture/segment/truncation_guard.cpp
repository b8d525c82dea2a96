#include "capture/segment/truncation_guard.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace weft {
namespace {

struct Guarded {
  std::atomic<std::uint8_t*> start;
  std::atomic<std::size_t> size;
};
Guarded guarded[64];

void on_bus_error(int, siginfo_t* info, void*) {
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  for (const Guarded& mapping : guarded) {
    // ThreadSanitizer would take libc's mmap for a write that races with the other threads.
    if (address - reinterpret_cast<std::uintptr_t>(mapping.start.load()) < mapping.size &&
        ::syscall(SYS_mmap, mapping.start.load(), mapping.size.load(), PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0L) != -1) {
      return;
    }
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

}  // namespace

TruncationGuard::TruncationGuard(std::uint8_t* mapping, std::size_t size) : mapping_(mapping) {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, nullptr);
  for (Guarded& slot : guarded) {
    if (std::uint8_t* none = nullptr; slot.start.compare_exchange_strong(none, mapping)) {
      slot.size = size;
      return;
    }
  }
  fail("too many segments are open");
}

TruncationGuard::~TruncationGuard() {
  for (Guarded& slot : guarded) {
    if (slot.start != mapping_) continue;
    slot.size = 0;
    slot.start = nullptr;
  }
}

}  // namespace weft
