#pragma once

namespace weft::cli {

// Which parts to print. With more than one, each has a heading.
struct KernelListing {
  bool events = true;
  bool tracers = true;
  bool clocks = true;
};

// Prints what this kernel can trace on stdout. Throws if tracefs is absent or closed to the user.
void print_kernel_list(KernelListing parts = {});

}  // namespace weft::cli
