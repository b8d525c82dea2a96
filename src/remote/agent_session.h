#pragma once

#include "remote/link.h"

namespace weft::remote {

// Serves one recorder in weft's own protocol, from the greeting to the end. Call it before any
// thread exists. Returns false if it failed and told the recorder why, and throws an Error if there
// was no recorder left to tell.
bool serve_recorder(Link link);

}  // namespace weft::remote
