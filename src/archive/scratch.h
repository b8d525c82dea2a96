#pragma once

#include <optional>
#include <string>

#include "base/process.h"

namespace weft::archive {

// A private directory in $TMPDIR. It is removed in the end, even if weft is killed.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  Pipe lifeline_;
  std::optional<Process> janitor_;  // removes the directory when the lifeline closes
};

}  // namespace weft::archive
