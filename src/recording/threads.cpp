#include "recording/threads.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "base/file.h"
#include "base/text.h"
#include "recording/json.h"
#include "recording/manifest.h"
#include "recording/thread_history.h"

namespace weft {
namespace {

// A program can rename its threads a million times a second, and a Json for each is too slow.
std::string to_lines(std::span<const ThreadRecord> records) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  std::string lines;
  const auto add = [&lines](std::string_view key, auto number) {
    char digits[24];
    lines.append(key).append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  };
  for (const ThreadRecord& record : records) {
    add(R"({"from":)", static_cast<std::uint64_t>(record.from));
    add(R"(,"key":)", record.key);
    add(R"(,"vpid":)", record.vpid);
    add(R"(,"pid":)", record.pid);
    add(R"(,"tid":)", record.tid);
    lines += R"(,"comm":)";
    if (std::all_of(record.comm.begin(), record.comm.end(), is_plain)) {
      lines.append(1, '"').append(record.comm).append(1, '"');
    } else {
      lines += Json(record.comm).dump(-1, ' ', false, Json::error_handler_t::replace);
    }
    lines += "}\n";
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
                         json.at("pid"), json.at("tid"), json.at("comm")});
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
