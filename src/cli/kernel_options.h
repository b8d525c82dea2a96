#pragma once

#include "capture/kernel/options.h"
#include "cli/command.h"

namespace weft::cli {

// Throws UsageError unless it is a whole number in that range.
std::uint64_t parse_number(std::string_view text, std::uint64_t least, std::uint64_t most);

// Appends the kernel options of `record`, and refuses trace-cmd's other ones.
// `options` must live as long as `command`.
void add_kernel_options(Command& command, KernelOptions& options);

// Only --date, --file-version and --compression.
void add_kernel_file_options(Command& command, KernelFileOptions& options);

// Throws a UsageError if the options contradict each other. Touches no tracefs.
void check_kernel_options(const KernelOptions& options, bool has_command);

}  // namespace weft::cli
