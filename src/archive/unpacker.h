#pragma once

#include <optional>
#include <string>
#include <vector>

#include "archive/scratch.h"
#include "event/problems.h"

namespace weft::archive {

bool needs_unpacking(const std::string& typed);

// Turns inputs that are archives, compressed files or pipes into plain files, which last as long
// as this does.
class Unpacker {
 public:
  // The path of the trace that `typed` stands for: "-", a pipe, a packed file, or a path that goes
  // on inside an archive. Any other is returned as it is. Throws if an archive has no trace or
  // several.
  std::string locate(const std::string& typed, Problems& problems);

  // `text`, with the paths that locate() made spelled as a user can type them.
  std::string as_typed(std::string text) const;

  // The files that were unpacked.
  std::vector<std::string> sources() const;

  // Removes all that was unpacked.
  void clear();

 private:
  struct Unpacked {
    std::string source;
    std::string path;
    std::vector<std::string> traces;
  };

  const Unpacked& unpack(const std::string& source, Problems& problems);

  std::optional<Scratch> scratch_;
  std::vector<Unpacked> unpacked_;
};

}  // namespace weft::archive
