#pragma once

#include "dat/container.h"
#include "dat/writer.h"

namespace weft::dat {

// A save holds only the formats, symbols and tasks that its own events need. This adds those of an
// earlier save of the same recorder. Where both name a task, `contents` has the last word.
void add_earlier_save(const Container& save, Contents& contents);

}  // namespace weft::dat
