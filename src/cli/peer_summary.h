#pragma once

#include <string>
#include <vector>

#include "timeline/selected_source.h"
#include "timeline/timeline.h"

// What summaries say of peers. All of it is safe for a terminal.
namespace weft::cli {

// How each peer's clock was corrected, and how well. These read every event of a guest and its
// host.
std::string peers_as_text(const Timeline& timeline, Progress& progress);
std::string peers_as_json(const Timeline& timeline, Progress& progress);

}  // namespace weft::cli
