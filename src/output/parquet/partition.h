#pragma once

#include <string>
#include <string_view>

#include "timeline/timeline.h"

// Where rows go in a data set: TABLE/host=HOST/date=DATE/RECORDING.parquet.
namespace weft::parquet {

// What stays the same whenever an input is exported: from any path, with any selection, and with
// any other inputs.
struct Identity {
  std::string recording;  // 16 hexadecimal digits
  std::string date;       // of its start, in UTC; empty if unknown
};

Identity identify(const Timeline& timeline, std::size_t input);

// A directory's name, from which engines read `value` back; an empty value is written NULL. It is a
// single short path component with nothing that a shell, a glob or SQL would take as its own.
std::string partition_name(std::string_view key, std::string_view value);

// Relative to a table's directory.
std::string file_of(const Identity& identity, std::string_view host);
// Where release 0.1.0 put it.
std::string former_file_of(const Identity& identity, std::string_view host);

}  // namespace weft::parquet
