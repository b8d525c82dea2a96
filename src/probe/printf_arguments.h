#pragma once

#include <weft/detail/draft.h>

#include <cstdarg>

namespace weft::probe {

// Adds a printf's arguments to `draft`, as docs/internals/format.md lays them out. It goes by the
// format and not by the arguments' types, because only the format says how much of a string may be
// read. Returns false if there are more than 31.
bool capture_printf(const char* format, va_list arguments, weft_draft_& draft);

}  // namespace weft::probe
