#pragma once

#include <memory>
#include <string>
#include <vector>

#include "event/problems.h"
#include "event/trace.h"

namespace weft::ctf {

// Opens every CTF 1.8 or CTF 2 trace in the tree at `path`, in the order that breaks ties between
// equal times. Directories with one trace UUID become one trace, and files with one stream id one
// stream. A trace that cannot be opened goes to `problems`, which must outlive the result; if none
// can, this throws an Error.
std::vector<std::unique_ptr<Trace>> open_traces(const std::string& path, Problems& problems);

// Whether both are CTF with one UUID, from different directories: snapshots or rotated chunks.
bool are_pieces(const Trace& a, const Trace& b);
// Opens such pieces again as one trace, as if they had been found in one tree.
std::unique_ptr<Trace> open_as_one(const std::vector<const Trace*>& pieces, Problems& problems);

}  // namespace weft::ctf
