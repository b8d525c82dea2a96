#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "event/problems.h"
#include "event/trace.h"

// The table of the formats that weft reads. Code above it knows a trace only as a Trace.
namespace weft {

// A path that may hold traces.
struct PathToOpen {
  std::string path;
  bool is_directory = false;
  std::string start;  // a file's first 4 KiB; empty for a pipe, and if it cannot be read
};

using Traces = std::vector<std::unique_ptr<Trace>>;

struct TraceFormat {
  std::string_view name;
  std::string_view what;  // for people: "a trace.dat file"
  bool (*recognise)(const PathToOpen& found);
  // Gives the traces in the order that breaks ties between equal times. Damage goes to `problems`,
  // which must outlive them. Throws an Error if nothing can be read.
  Traces (*open)(const std::string& path, Problems& problems);
};

// No format looks further into a file to recognise it.
inline constexpr std::size_t kMostBytesToRecognise = 16 << 20;

// What PathToOpen::start holds.
std::string start_of_file(const std::string& path);
// The first that recognises `path`, or null.
const TraceFormat* find_format(const std::string& path);
// Whether it is a trace, and not just a directory that may have some below it.
bool is_trace_by_itself(const std::string& path);
// A sentence for messages.
std::string what_weft_reads();
// As find_format(), but throws an Error that says what the file is instead.
const TraceFormat& format_of(const std::string& path);
// For a part of a recording, whose format is known even if its first bytes are damaged.
const TraceFormat& format_named(std::string_view name);

// Whether two traces are parts of one, which may overlap, and which open_as_one() can put together.
bool are_pieces(const Trace& a, const Trace& b);
std::unique_ptr<Trace> open_as_one(const std::vector<const Trace*>& pieces, Problems& problems);

}  // namespace weft
