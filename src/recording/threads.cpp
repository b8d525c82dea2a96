#include "recording/threads.h"

#include <fcntl.h>

#include <algorithm>

#include "base/file.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "recording/json.h"
#include "recording/manifest.h"
#include "recording/thread_history.h"

namespace weft {
namespace {

std::string to_lines(std::span<const ThreadRecord> records) {
  std::string lines;
  for (const ThreadRecord& record : records) {
    JsonWriter out;
    out.open('{').member("from", record.from).member("key", record.key).member("vpid", record.vpid);
    out.member("pid", record.pid).member("tid", record.tid).member("comm", record.comm);
    if (record.reused_at != Ticks{}) out.member("reused_at", record.reused_at);
    lines += out.close('}').line();
  }
  return lines;
}

}  // namespace

std::vector<ThreadRecord> read_threads(const std::string& directory, std::size_t& bad_lines) {
  std::vector<ThreadRecord> records;
  bad_lines = 0;
  if (!path_exists(directory + kThreadsFile)) return records;
  const MappedFile file(directory + kThreadsFile);
  for (const std::string_view line : split(as_text(file.bytes()), '\n')) {
    if (line.empty()) continue;
    try {
      const Json json = parse_json(line);
      records.push_back({json.at("from").get<Ticks>(), json.at("key"), json.at("vpid"),
                         json.at("pid"), json.at("tid"), json.at("comm"),
                         json.value("reused_at", Ticks{})});
    } catch (const Json::exception&) {
      ++bad_lines;
    }
  }
  sort_by_time(records);
  return records;
}

void append_threads(const std::string& directory, std::span<const ThreadRecord> records) {
  const File file(directory + kThreadsFile, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  const std::uint64_t size = file.size();
  try {
    file.write(bytes_of(to_lines(records)));
  } catch (const std::exception&) {
    file.resize(size);  // A full disk must not leave half a line.
    throw;
  }
}

void replace_threads(const std::string& directory, std::span<const ThreadRecord> records) {
  replace_file(directory + kThreadsFile, to_lines(records));
}

}  // namespace weft
