#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/kernel/setup.h"

// An agent describes its kernel with the beginning of a trace.dat: all but the buffers.
namespace weft::remote::tracecmd {

struct Metadata {
  KernelSetup setup;
  std::string host;
  std::string kallsyms;
  std::string printk_formats;
  std::vector<dat::TaskName> tasks;
};

// Throws an Error if it is damaged, or is from a machine whose sub-buffers are unlike this one's.
Metadata decode_metadata(std::string_view bytes);

// Of this machine, as it is now. The recorder takes nothing later, so it has every symbol.
std::string describe_this_kernel(const KernelSetup& setup, std::uint64_t trace_id);

}  // namespace weft::remote::tracecmd
