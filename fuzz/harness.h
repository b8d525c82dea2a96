#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "timeline/selection.h"

// What the fuzz targets share. An Error is a proper answer to bad input; anything else is a fault.
namespace weft::fuzz {

// Between the files of an input that holds several.
inline constexpr std::string_view kSeparator = "\n--next file--\n";

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// This process's own directory, emptied.
const std::string& fresh_directory();

void write_file(const std::string& path, std::string_view content);

// Writes the files of `input` under these names, and returns their directory.
const std::string& unpack(std::string_view input, std::initializer_list<std::string_view> names);

// Reads a trace as one of the reading commands does; `way` picks which. Returns false if the trace
// was refused or damaged.
bool read_trace(const std::string& path, std::size_t way, const Selection& selection = {});

// Parses CTF metadata and, if it is sound, decodes a stream of small numbers by it.
void read_with_metadata(std::string_view metadata);

}  // namespace weft::fuzz
