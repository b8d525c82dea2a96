#pragma once

#include <atomic>
#include <string>

namespace weft::archive {

// Writes the trace at `path` as a .tar.zst. Files of the user's that lie among its own are left
// out, and so is who owns them all.
void pack(const std::string& path, const std::string& output, const std::atomic<bool>& cancelled);

}  // namespace weft::archive
