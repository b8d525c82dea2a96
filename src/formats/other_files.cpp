#include "formats/other_files.h"

#include <regex.h>

#include <algorithm>
#include <string>

namespace weft {
namespace {

using namespace std::string_view_literals;

constexpr OtherFile kTracy{"a Tracy capture", "Open it in Tracy's profiler."};
constexpr OtherFile kUnknownArchive{"a kind of archive that weft cannot unpack",
                                    "Unpack it first. weft reads tar and zip."};
constexpr OtherFile kCtfStream{"one stream of a CTF trace",
                               "Name its directory, which also has the file `metadata`."};
constexpr OtherFile kCtfMetadata{"the metadata of a CTF trace",
                                 "Call it `metadata`, and name its directory."};
constexpr OtherFile kPackets{"a capture of network packets", "Open it in Wireshark."};

constexpr std::pair<std::string_view, OtherFile> kByMagic[] = {
    {"tlZ\4", kTracy},
    {"tZst", kTracy},
    {"tr\xfdP", kTracy},
    {"\x10\0\4FxT\x16\0"sv,
     {"a Fuchsia trace, as magic-trace writes", "Open it in Perfetto's UI."}},
    {"SIMPLEPERF", {"a report of simpleperf", "Name the perf.data that it was made from."}},
    {"FLR\0"sv, {"a Java Flight Recorder file", "Open it with `jfr print` or Mission Control."}},
    {"Nettrace", {"a .NET trace", "`dotnet-trace convert --format Chromium` makes one for weft."}},
    {"Ftrace!", {"a part of a uftrace recording", "`uftrace dump --chrome` makes one for weft."}},
    {"PAR1", {"a Parquet file", "Query it with DuckDB, or name the trace that it was made from."}},
    {"\xc1\x1f\xfc\xc1", kCtfStream},
    {"\xc1\xfc\x1f\xc1", kCtfStream},
    {"\x57\x1d\xd1\x75", kCtfMetadata},
    {"/* CTF 1.", kCtfMetadata},
    {"\xd4\xc3\xb2\xa1", kPackets},
    {"\n\r\r\n", kPackets},
    {"7z\xbc\xaf", kUnknownArchive},
    {"Rar!", kUnknownArchive},
    {"\177ELF",
     {"a program, a library or a core dump", "`weft record -- PROGRAM` records a program's run."}},
    {"version https://git-lfs", {"a pointer of Git LFS", "`git lfs pull` fetches the real file."}},
};

// Extended regular expressions, for any line near the start.
constexpr std::pair<const char*, OtherFile> kByLine[] = {
    {R"(^ *[^ ].* [0-9]+(/[0-9]+)? +(\[[0-9]+\] +)?[0-9]+\.[0-9]{6,9}: +([0-9]+ +)?[[:alnum:]_:/=.,-]+:)",
     {"the text of `perf script`", "Name the perf.data that it was made from."}},
    {R"(^\[[0-9:. -]+\] \(\+[0-9?.]+\) )",
     {"the text of babeltrace", "Name the directory of the CTF trace that it was made from."}},
    {R"(^\{"ts":-?[0-9]+,.*"kind":")",
     {"the JSON of `weft report`", "Name the trace that it was made from."}},
    {R"(^(\[pid +[0-9]+\] |[0-9]+ +)?([0-9:.]+ )?[a-z_0-9]+\(.*\) += (-?[0-9]|\?))",
     {"the text of strace", "`weft record --preload -- PROGRAM` times a program's waits."}},
    {"^[^;{]+;.* [0-9]+\r?$",
     {"a list of folded stacks", "It has no times. Draw it as a flame graph."}},
    {"<(!DOCTYPE html|html)[ >]",
     {"a web page", "If it stands for a download, fetch the raw file that it shows."}},
};

bool has_line(const std::string& text, const char* pattern) {
  regex_t compiled;
  if (::regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB | REG_ICASE) != 0)
    return false;
  const bool matches = ::regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  ::regfree(&compiled);
  return matches;
}

// It has no magic number. It is a series of packets, each a tag of 0x0a, a length and that much.
bool is_perfetto(std::string_view start) {
  const auto is_text = [](unsigned char c) { return c >= ' ' || (c >= '\t' && c <= '\r'); };
  if (std::ranges::all_of(start, is_text)) return false;
  int packets = 0;
  for (std::size_t at = 0; at < start.size(); ++packets) {
    if (start[at++] != '\n') return false;
    std::size_t size = 0;
    for (int shift = 0; at < start.size() && shift < 35; shift += 7) {
      const auto byte = static_cast<unsigned char>(start[at++]);
      size |= std::size_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    at += size;
  }
  return packets >= 2;
}

}  // namespace

std::optional<OtherFile> recognise_other_file(const PathToOpen& found) {
  for (const auto& [magic, file] : kByMagic) {
    if (found.start.starts_with(magic)) return file;
  }
  if (is_perfetto(found.start)) {
    return OtherFile{"a Perfetto protobuf trace",
                     "Open it in Perfetto's UI, or have `traceconv systrace` or `traceconv json` "
                     "make a file for weft."};
  }
  for (const auto& [pattern, file] : kByLine) {
    if (has_line(found.start, pattern)) return file;
  }
  return std::nullopt;
}

}  // namespace weft
