#pragma once

#include "probe/path.h"
#include "ring/door.h"

// The program's side of ring/door.h. `segment` is the path of a recording's main segment.
namespace weft::probe {

struct Reply {
  int fd = -1;  // of a segment; the caller closes it
  ring::Answer answer{};
};

// Whether the process has the mark of a recorder's command.
bool may_be_launched();

// Waits for the recorder's answer, but not for a recorder that is stopped. Rings are taken only
// from this user's recorder, or from root's.
Reply ask_for_rings(const char* segment, std::uint64_t room, bool is_sure);

// Does not wait. False if neither the recorder nor `recover` will hear of it.
bool report_absence(const char* segment, ring::Absence absence, bool is_sure);

}  // namespace weft::probe
