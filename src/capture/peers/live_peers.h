#pragma once

#include <memory>

#include "capture/source.h"

namespace weft {

// The peers of a live session. Each has a thread that only receives; all else is the session's.
std::unique_ptr<ActiveSource> show_peers(const Stage& stage, ToReader& reader);

}  // namespace weft
