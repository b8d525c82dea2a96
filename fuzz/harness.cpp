#include "fuzz/harness.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "analysis/profiler.h"
#include "analysis/stats.h"
#include "base/error.h"
#include "base/file.h"
#include "ctf/metadata.h"
#include "output/export.h"
#include "output/printer.h"

namespace weft::fuzz {
namespace {

enum Way : std::uint8_t {
  kText,
  kLatencyText,
  kRawText,
  kBabeltrace,
  kJson,
  kSecondHalf,
  kStats,
  kProfile,
  kExportCtf,
  kExportDat,
  kWays
};

void print(const Timeline& timeline, const Selection& selection, const PrintOptions& options) {
  Progress progress;
  Reader reader(timeline, selection, authors_for(timeline, options), progress);
  const std::unique_ptr<Printer> printer = make_printer(timeline, options);
  Printed printed;
  printer->print_heading(printed);
  for (Chunk chunk; reader.read(chunk); printed.lines.clear()) printer->print(chunk, printed);
}

void answer(const Timeline& timeline, Selection selection, Way way, Problems& problems) {
  Progress progress;
  const std::string output = timeline.inputs[0].path + ".out";
  switch (way) {
    case kText:
      selection.folding = BodyStyle::plugins;
      return print(timeline, selection, {.terminal = true});
    case kLatencyText:
      return print(timeline, selection, {.wall = true, .latency = true, .differences = true});
    case kRawText:
      return print(timeline, selection, {.body = BodyStyle::raw});
    case kBabeltrace:
      return print(timeline, selection, {.format = OutputFormat::babeltrace});
    case kSecondHalf:
      selection.from = timeline.first_time().value_or(0) / 2 + 1000;
      [[fallthrough]];
    case kJson:
      return print(timeline, selection, {.format = OutputFormat::json, .wall = true});
    case kStats:
      gather_stats(timeline, selection, progress);
      return;
    case kProfile:
      gather_profile(timeline, selection, {}, problems, progress);
      return;
    case kExportCtf:
      export_ctf(timeline, selection, progress, output);
      return;
    default:
      export_dat(timeline, selection, progress, output, {7, dat::Compression::none}, problems);
  }
}

}  // namespace

const std::string& fresh_directory() {
  static const std::string parent =
      fmt::format("{}/weft-fuzz-{}", std::filesystem::temp_directory_path().string(), ::getpid());
  static const std::string directory = parent + "/input";
  remove_tree(parent);
  make_directory(parent);
  make_directory(directory);
  return directory;
}

void write_file(const std::string& path, std::string_view content) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  File(path, O_WRONLY | O_CREAT | O_TRUNC).write(bytes_of(content));
}

const std::string& unpack(std::string_view input, std::initializer_list<std::string_view> names) {
  const std::string& directory = fresh_directory();
  for (const std::string_view name : names) {
    const std::size_t end = input.find(kSeparator);
    if (end != 0) write_file(fmt::format("{}/{}", directory, name), input.substr(0, end));
    if (end == std::string_view::npos) break;
    input.remove_prefix(end + kSeparator.size());
  }
  return directory;
}

bool read_trace(const std::string& path, std::size_t way, const Selection& selection) {
  Problems problems([](const std::string&) {});
  try {
    const Timeline timeline = open_timeline({{.path = path}}, {}, problems);
    for (const Part& part : timeline.parts) part.trace->describe();
    selection.check(timeline, problems);
    answer(timeline, selection, static_cast<Way>(way % kWays), problems);
  } catch (const Error&) {
    return false;
  }
  return !problems.saw_damage();
}

void read_with_metadata(std::string_view metadata) {
  try {
    ctf::read_metadata(bytes_of(metadata));
  } catch (const Error&) {
    return;
  }
  std::string stream(200, '\0');
  for (std::size_t i = 0; i < stream.size(); i += 7) stream[i] = static_cast<char>(i % 4);
  const std::string& directory = unpack(metadata, {"metadata"});
  write_file(directory + "/stream", stream);
  read_trace(directory, metadata.size());
}

}  // namespace weft::fuzz
