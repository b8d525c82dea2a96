#pragma once

#include <memory>
#include <string>

#include "formats/formats.h"

// perf.data, as `perf record` writes it: to a file, to a pipe, or with --threads to a directory.
//
// Opening takes two passes. A PerfFile finds the records and checks their sizes. build_index() then
// takes them in time order, follows threads and mappings, and lists each CPU's events with their
// stacks. Addresses get their names only when the first is asked for.
namespace weft::perf {

bool is_perf_data(const PathToOpen& found);
std::unique_ptr<Trace> open_trace(const std::string& path, Problems& problems);

}  // namespace weft::perf
