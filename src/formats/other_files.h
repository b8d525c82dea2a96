#pragma once

#include <optional>
#include <string_view>

#include "formats/formats.h"

namespace weft {

// A kind of file that people take for a trace that weft reads.
struct OtherFile {
  std::string_view what;
  std::string_view advice;
};

std::optional<OtherFile> recognise_other_file(const PathToOpen& found);

}  // namespace weft
