#include "formats/formats.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "ctf/reader.h"
#include "dat/encoder.h"
#include "dat/reader.h"
#include "formats/perf/reader.h"

namespace weft {
namespace {

bool is_ctf(const PathToOpen& found) {
  return found.is_directory || last_component(found.path) == "metadata";
}

bool is_dat(const PathToOpen& found) {
  return found.start.starts_with(dat::kMagic);
}

template <auto open>
Traces one_trace(const std::string& path, Problems& problems) {
  Traces traces;
  traces.push_back(open(path, problems));
  return traces;
}

constexpr TraceFormat kFormats[] = {
    {"perf", "a perf.data", perf::is_perf_data, one_trace<perf::open_trace>},
    {"ctf", "a directory of CTF traces", is_ctf, ctf::open_traces},
    {"dat", "a trace.dat file", is_dat, one_trace<dat::open_trace>},
};

std::string start_of(const std::string& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string start(4096, '\0');
  start.resize(fd ? std::max<ssize_t>(::pread(fd.get(), start.data(), start.size(), 0), 0) : 0);
  return start;
}

}  // namespace

const TraceFormat& format_of(const std::string& path) {
  const PathToOpen found{path, is_directory(path), start_of(path)};
  std::string known = "a recording's directory";
  for (const TraceFormat& format : kFormats) {
    if (format.recognise(found)) return format;
    known.append(&format + 1 == std::end(kFormats) ? ", or " : ", ").append(format.what);
  }
  const File readable(path, O_RDONLY | O_NONBLOCK);
  fail(
      "{} is not a trace\nweft reads {}.\n"
      "Unpack an archive first, and save a pipe's content to a file.",
      path, known);
}

const TraceFormat& format_named(std::string_view name) {
  const TraceFormat* format = std::ranges::find(kFormats, name, &TraceFormat::name);
  if (format == std::end(kFormats)) fail("weft reads no format named \"{}\"", name);
  return *format;
}

bool are_pieces(const Trace& a, const Trace& b) {
  return ctf::are_pieces(a, b);
}

std::unique_ptr<Trace> open_as_one(const std::vector<const Trace*>& pieces, Problems& problems) {
  return ctf::open_as_one(pieces, problems);
}

}  // namespace weft
