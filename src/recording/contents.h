#pragma once

#include <optional>
#include <string>
#include <vector>

// Which files in a recording's directory are weft's. All others are the user's, and stay.
namespace weft {

// For a name in user/.
bool is_stream_name(const std::string& name);
bool is_stream_draft_name(const std::string& name);

// The files that a reader could miss without noticing, relative to `directory`. A finished
// weft.json lists them.
std::vector<std::string> list_parts(const std::string& directory);

// That list, of a weft.json that can be read. The first release wrote none.
std::optional<std::vector<std::string>> read_listed_parts(const std::string& directory);

// The path of something in the recording, its saves or its peers that weft did not write.
std::optional<std::string> find_foreign_file(const std::string& directory);

// The paths of what weft wrote in the recording, its saves and its peers, and that readers use.
std::vector<std::string> list_readable_files(const std::string& directory);

// Removes all that weft wrote in `directory`, which itself stays.
void clear_recording(const std::string& directory);
// The same, and then the directory, if that has left it empty.
void remove_recording(const std::string& directory);

}  // namespace weft
