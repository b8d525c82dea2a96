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
#include "formats/chrome/reader.h"
#include "formats/ftrace_text/reader.h"
#include "formats/other_files.h"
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
    {"chrome", "Chrome JSON", chrome::is_trace, chrome::open_traces},
    {"ftrace", "ftrace's text", ftrace_text::is_trace, ftrace_text::open_traces},
};

}  // namespace

std::string start_of_file(const std::string& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string start(4096, '\0');
  start.resize(fd ? std::max<ssize_t>(::pread(fd.get(), start.data(), start.size(), 0), 0) : 0);
  return start;
}

const TraceFormat* find_format(const std::string& path) {
  const PathToOpen found{path, is_directory(path), start_of_file(path)};
  for (const TraceFormat& format : kFormats) {
    if (format.recognise(found)) return &format;
  }
  return nullptr;
}

bool is_trace_by_itself(const std::string& path) {
  const TraceFormat* format = find_format(path);
  if (format == nullptr || format->recognise != is_ctf) return format != nullptr;
  return path_exists(path + "/metadata") && !is_directory(path + "/metadata");
}

std::string what_weft_reads() {
  std::string known = "weft reads a recording's directory";
  for (const TraceFormat& format : kFormats) known.append(", ").append(format.what);
  return known + ", or an archive of one.";
}

const TraceFormat& format_of(const std::string& path) {
  if (const TraceFormat* format = find_format(path)) return *format;
  const File readable(path, O_RDONLY | O_NONBLOCK);
  const PathToOpen found{path, false, start_of_file(path)};
  if (const std::optional<OtherFile> other = recognise_other_file(found))
    fail("{} is {}, which weft does not read\n{}", path, other->what, other->advice);
  fail("{} is not a trace{}\n{}", path, found.start.empty() ? ": it is empty" : "",
       what_weft_reads());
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
