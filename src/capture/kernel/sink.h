#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "capture/kernel/setup.h"

namespace weft {

// Takes a machine's kernel events as they are drained, in place of a spool. Calls come one at a
// time, and may block.
class KernelSink {
 public:
  virtual ~KernelSink() = default;

  // Comes first, and once.
  virtual void kernel_setup(const KernelSetup& setup) = 0;
  // Whole sub-buffers, as the kernel gave them.
  virtual void kernel_subbuffers(std::uint32_t buffer, std::uint32_t cpu, Bytes subbuffers) = 0;
  virtual void kernel_tasks(std::span<const dat::TaskName> tasks) = 0;
  // More whole lines of /proc/kallsyms and of printk_formats.
  virtual void kernel_symbols(std::string_view kallsyms, std::string_view printk_formats) = 0;
  // The buffers have been read to their ends: for a flight recorder's save, or for good.
  // It also comes, with nothing but the gaps, whenever those change.
  virtual void kernel_ending(const KernelEnding& ending) = 0;
};

}  // namespace weft
