#include "capture/session/cgroup.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

namespace weft {
namespace {

// Version 1 writes "no limit" as a number above this.
constexpr std::uint64_t kLargestLimit = 1ULL << 62;

// What the two versions of cgroups call the same things.
struct Names {
  const char* limit;
  const char* soft_limit;  // past it the group's processes are stalled, and not killed
  const char* usage;
  const char* of_subtree;  // the prefix of keys in memory.stat
};
constexpr Names kVersion1{"memory.limit_in_bytes", nullptr, "memory.usage_in_bytes", "total_"};
constexpr Names kVersion2{"memory.max", "memory.high", "memory.current", ""};

std::uint64_t room_in(const std::string& directory, const Names& names) {
  const auto read = [&](const char* file) {
    return file == nullptr ? "" : try_read_file(directory + "/" + file).value_or("");
  };
  const std::uint64_t limit =
      std::min(leading_number<std::uint64_t>(read(names.limit)).value_or(UINT64_MAX),
               leading_number<std::uint64_t>(read(names.soft_limit)).value_or(UINT64_MAX));
  if (limit > kLargestLimit) return UINT64_MAX;
  std::uint64_t used = leading_number<std::uint64_t>(read(names.usage)).value_or(0);
  // Caches give way. The pages of a tmpfs, such as other recorders' rings, are not among these.
  const std::string statistics = "\n" + read("memory.stat");
  for (const char* cache : {"active_file", "inactive_file", "slab_reclaimable"}) {
    const std::string key = fmt::format("\n{}{} ", names.of_subtree, cache);
    if (const std::size_t at = statistics.find(key); at != std::string::npos)
      used -= std::min(
          used, leading_number<std::uint64_t>(statistics.substr(at + key.size())).value_or(0));
  }
  return limit - std::min(limit, used);
}

// mountinfo writes a space in a path as \040.
std::string unescaped(std::string_view text) {
  std::string path;
  while (!text.empty()) {
    unsigned char byte = text[0];
    const bool is_escape = byte == '\\' && text.size() >= 4;
    if (is_escape) std::from_chars(text.begin() + 1, text.begin() + 4, byte, 8);
    path += static_cast<char>(byte);
    text.remove_prefix(is_escape ? 4 : 1);
  }
  return path;
}

bool lists(std::string_view controllers, std::string_view controller) {
  const std::vector<std::string_view> names = split(controllers, ',');
  return std::find(names.begin(), names.end(), controller) != names.end();
}

// A line is "ID:CONTROLLERS:PATH", with no controllers in version 2.
std::optional<std::string_view> group_in(std::string_view groups, std::string_view controller,
                                         bool is_version2) {
  for (const std::string_view line : split(groups, '\n')) {
    const std::vector<std::string_view> parts = split(line, ':');
    if (parts.size() >= 3 && (is_version2 ? parts[1].empty() : lists(parts[1], controller)))
      return line.substr(parts[0].size() + parts[1].size() + 2);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Cgroup> cgroups_above(std::string_view controller, std::string_view groups,
                                  std::string_view mounts) {
  std::vector<Cgroup> found;
  // A line is "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS".
  for (const std::string_view line : split(mounts, '\n')) {
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() < 10) continue;
    const bool is_version2 = words.end()[-3] == "cgroup2";
    if (!is_version2 && (words.end()[-3] != "cgroup" || !lists(words.back(), controller))) continue;
    std::optional<std::string_view> group = group_in(groups, controller, is_version2);
    // A mount may show only the subtree at `root`, as in a container.
    const std::string root = words[3] == "/" ? "" : unescaped(words[3]);
    if (!group || !fmt::format("{}/", *group).starts_with(root + "/")) continue;
    if (group == "/") group = "";
    for (group->remove_prefix(root.size());; group = group->substr(0, group->rfind('/'))) {
      found.push_back({unescaped(words[4]) + std::string(*group), is_version2});
      if (!group->starts_with('/')) break;
    }
  }
  return found;
}

std::uint64_t cgroup_memory_room(std::string_view groups, std::string_view mounts) {
  std::uint64_t least = UINT64_MAX;
  for (const Cgroup& group : cgroups_above("memory", groups, mounts))
    least = std::min(least, room_in(group.directory, group.is_version2 ? kVersion2 : kVersion1));
  return least;
}

}  // namespace weft
