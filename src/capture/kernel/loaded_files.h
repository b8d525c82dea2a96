#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

// The programs and libraries whose code a process runs. A path may repeat, or be no ELF file.
namespace weft {

// As far as can be told before it runs: each word that names a program, since the first may be only
// env or taskset; the interpreter of a script; and the libraries that those need.
std::vector<std::string> files_of_command(const std::vector<std::string>& words);

// The paths are in /proc, so they lead to the right file in a container or after an upgrade.
std::vector<std::string> files_of_process(pid_t pid);

}  // namespace weft
