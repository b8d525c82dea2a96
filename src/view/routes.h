#pragma once

#include "view/editions.h"
#include "view/http.h"

namespace weft::view {

// All that is served: the page's files, and under api/ what it asks about the trace.
Response route(Editions& editions, const Request& request, Progress& progress);

}  // namespace weft::view
