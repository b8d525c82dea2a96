#pragma once

#include <span>
#include <string>
#include <vector>

#include "event/thread_record.h"

namespace weft {

// Ordered by time; of two with equal times the later written comes last. A line that cannot be
// read is skipped and counted in `bad_lines`.
std::vector<ThreadRecord> read_threads(const std::string& directory, std::size_t& bad_lines);

void append_threads(const std::string& directory, std::span<const ThreadRecord> records);
void replace_threads(const std::string& directory, std::span<const ThreadRecord> records);

}  // namespace weft
