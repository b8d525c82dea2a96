#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "cli/command.h"
#include "ftrace/instance.h"

namespace weft::cli {

// A command that acts on buffers that `weft start` set up.
class KernelStep : public Command {
 protected:
  // `refused` are trace-cmd's other options for the same command.
  explicit KernelStep(std::initializer_list<const char*> refused);

  // Those that -B named, or else the main one. Throws if one does not exist.
  std::vector<ftrace::Instance> buffers() const;
  bool names_a_buffer() const { return !names_.empty(); }

 private:
  std::vector<std::string> names_;
};

}  // namespace weft::cli
