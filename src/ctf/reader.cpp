#include "ctf/reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "ctf/ctf_trace.h"

namespace weft::ctf {
namespace {

// The directories of one trace, and the fullest of their metadata.
struct Group {
  Metadata metadata;
  std::string metadata_path;
  std::vector<std::string> directories;
};

class TreeSearch {
 public:
  explicit TreeSearch(const std::string& root) { visit(root, 0); }
  std::vector<std::string> directories;

 private:
  void visit(const std::string& path, int depth) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return;
    if (!seen_.emplace(status.st_dev, status.st_ino).second) return;
    if (depth > kMostDirectoryDepth)
      fail("{} is nested deeper than the limit of {} directories", path, kMostDirectoryDepth);
    if (::stat((path + "/metadata").c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      return directories.push_back(path);
    }
    for (const std::string& name : list_directory(path))
      visit(fmt::format("{}/{}", path, name), depth + 1);
  }

  std::set<std::pair<dev_t, ino_t>> seen_;  // links can make loops
};

void add_directory(const std::string& directory, std::vector<Group>& groups, Problems& problems) {
  const std::string path = directory + "/metadata";
  Metadata metadata = read_metadata(MappedFile(path).bytes());
  for (const std::string& damage : metadata.damage) {
    problems.damaged(fmt::format("{}: {}\nThe rest of the metadata is used.", path, damage));
  }
  auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& other) {
    return metadata.uuid && other.metadata.uuid == metadata.uuid;
  });
  const auto classes = [](const Metadata& of) { return of.streams.size() + of.events.size(); };
  if (group == groups.end()) group = groups.emplace(groups.end());
  if (classes(metadata) > classes(group->metadata)) {
    group->metadata = std::move(metadata);
    group->metadata_path = path;
  }
  group->directories.push_back(directory);
}

std::string root_of(std::string path) {
  path = without_final_slashes(std::move(path));
  if (!is_directory(path) && last_component(path) == "metadata") {
    return path == "metadata" ? "." : path.substr(0, path.rfind('/'));
  }
  return path;
}

}  // namespace

std::vector<std::unique_ptr<Trace>> open_traces(const std::string& path, Problems& problems) {
  const std::string root = root_of(path);
  std::vector<std::string> failures;
  std::vector<Group> groups;
  for (const std::string& directory : TreeSearch(root).directories) {
    try {
      add_directory(directory, groups, problems);
    } catch (const SystemError& error) {
      failures.emplace_back(error.what());
    } catch (const Error& error) {
      failures.push_back(fmt::format("{}/metadata: {}", directory, error.what()));
    }
  }
  // babeltrace2's order: by UUID, and those without one last.
  std::stable_sort(groups.begin(), groups.end(), [](const Group& a, const Group& b) {
    return std::pair(!a.metadata.uuid, a.metadata.uuid) <
           std::pair(!b.metadata.uuid, b.metadata.uuid);
  });
  std::vector<std::unique_ptr<Trace>> traces;
  for (Group& group : groups) {
    try {
      const std::string& first = group.directories.front();
      auto trace = std::make_unique<CtfTrace>(std::move(group.metadata), group.directories,
                                              first.substr(std::min(root.size() + 1, first.size())),
                                              problems);
      for (const std::string& warning : trace->metadata().warnings)
        problems.warn(fmt::format("{}: {}", group.metadata_path, warning));
      traces.push_back(std::move(trace));
    } catch (const Error& error) {
      failures.push_back(fmt::format("{}: {}", group.metadata_path, error.what()));
    }
  }
  if (traces.empty() && failures.empty())
    fail("{} holds no CTF trace\nA trace is a directory with a file named `metadata`.", path);
  if (traces.empty()) fail("{}\nNo event can be read without it.", failures.front());
  for (const std::string& failure : failures)
    problems.damaged(failure + "\nThat directory is left out.");
  return traces;
}

bool are_pieces(const Trace& a, const Trace& b) {
  const auto* one = dynamic_cast<const CtfTrace*>(&a);
  const auto* other = dynamic_cast<const CtfTrace*>(&b);
  return one != nullptr && other != nullptr && one->metadata().uuid &&
         one->metadata().uuid == other->metadata().uuid &&
         std::ranges::find_first_of(one->directories(), other->directories()) ==
             one->directories().end();
}

std::unique_ptr<Trace> open_as_one(const std::vector<const Trace*>& pieces, Problems& problems) {
  std::vector<Group> groups;
  for (const Trace* piece : pieces) {
    for (const std::string& directory : dynamic_cast<const CtfTrace&>(*piece).directories())
      add_directory(directory, groups, problems);
  }
  return std::make_unique<CtfTrace>(std::move(groups[0].metadata), groups[0].directories, "",
                                    problems);
}

}  // namespace weft::ctf
