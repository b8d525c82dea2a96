#pragma once

namespace weft {

// Takes the pages of every MappedFile out of the resident set. Their bytes stay readable, from the
// page cache, so any thread may call it at any time.
void release_mapped_pages();

}  // namespace weft
