#include "recording/contents.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "base/file.h"
#include "base/path.h"
#include "base/shell.h"
#include "recording/manifest.h"
#include "recording/samples.h"

namespace weft {
namespace {

// Every path that weft writes in a recording must match one of these, or it is never removed.
constexpr const char* kFiles[] = {
    "@(weft.json|threads.jsonl|peers.json|kernel.dat|samples.bin|.ballast|.save)",
    "@(.weft.json|.threads.jsonl|.peers.json|.samples.bin|kernel.dat.+([0-9])).new",
    "rings?(.part)",
    "user/metadata",
    "user/index/?(.)*_+([0-9]).idx?(.new)",
    "user/index/?(.)unwritten.idx?(.new)"};
constexpr const char* kDirectories[] = {"user", "user/index", "saves", "peers"};
constexpr const char* kRecordings[] = {"saves/+([0-9])", "peers/*", ".save"};
constexpr const char* kSpool = ".spool";

bool matches_any(const std::string& path, std::span<const char* const> patterns) {
  return std::ranges::any_of(patterns, [&](const char* it) { return path_matches(path, it); });
}

std::optional<Manifest> try_read_manifest(const std::string& directory) {
  try {
    return read_manifest(directory);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_own_file(const std::string& path, const std::optional<Manifest>& manifest) {
  if (manifest && manifest->finished) {
    if (path == "rings" || (path == kKernelFile + 1 && !manifest->has_kernel)) return false;
  }
  if (matches_any(path, kFiles)) return true;
  const std::string user = fmt::format("{}/", kUserDirectory + 1);
  if (!path.starts_with(user)) return false;
  const std::string name = path.substr(user.size());
  return is_stream_name(name) || is_stream_draft_name(name);
}

// Paths, sorted by who wrote them. Links are not followed.
struct Contents {
  explicit Contents(const std::string& recording) { add_recording(recording); }

  void add_recording(const std::string& root) { add(root, "", try_read_manifest(root)); }

  // `below` is empty, or ends with a slash.
  void add(const std::string& root, const std::string& below,
           const std::optional<Manifest>& manifest) {
    for (const std::string& name : list_directory(fmt::format("{}/{}", root, below))) {
      const std::string relative = below + name;
      const std::string path = fmt::format("{}/{}", root, relative);
      struct stat status {};
      if (::lstat(path.c_str(), &status) != 0) continue;
      if (!S_ISDIR(status.st_mode)) {
        const bool is_own = S_ISREG(status.st_mode) && is_own_file(relative, manifest);
        (is_own ? own : foreign).push_back(path);
      } else if (relative == kSpool) {
        own.push_back(path);
      } else if (matches_any(relative, kDirectories)) {
        add(root, relative + "/", manifest);
        directories.push_back(path);
      } else if (matches_any(relative, kRecordings)) {
        add_recording(path);
        directories.push_back(path);
      } else {
        foreign.push_back(path);
      }
    }
  }

  std::vector<std::string> own;
  std::vector<std::string> foreign;
  std::vector<std::string> directories;  // weft's, each after those in it
};

}  // namespace

bool is_stream_name(const std::string& name) {
  return path_matches(name, "@(@(cpu+([0-9])|pool+([0-9])|lost)_+([0-9])|overwritten|unwritten)");
}

bool is_stream_draft_name(const std::string& name) {
  const std::size_t begin = name.find_first_not_of('.');
  if (begin == 0 || begin == std::string::npos) return false;
  const std::string stem = name.substr(begin, name.find('.', begin) - begin);
  return path_matches(name, "+(.)+([!.])?(.new)") && (stem == "metadata" || is_stream_name(stem));
}

std::vector<std::string> list_parts(const std::string& directory) {
  std::vector<std::string> parts;
  const auto add = [&](const std::string& part) {
    if (path_exists(directory + part)) parts.push_back(part.substr(1));
  };
  add(kThreadsFile);
  add(kPeersFile);
  add(kSamplesFile);
  for (const std::string& name : list_directory(directory + kUserDirectory)) {
    if (is_stream_name(name)) add(fmt::format("{}/{}", kUserDirectory, name));
  }
  for (const std::string& name : list_directory(directory + kPeersDirectory))
    add(fmt::format("{}/{}{}", kPeersDirectory, name, kManifestFile));
  return parts;
}

std::optional<std::string> find_foreign_file(const std::string& directory) {
  const Contents contents(directory);
  if (contents.foreign.empty()) return std::nullopt;
  return contents.foreign.front();
}

std::vector<std::string> list_readable_files(const std::string& directory) {
  std::vector<std::string> files = Contents(directory).own;
  std::erase_if(files, [&](const std::string& path) {
    return path.find("/.", directory.size()) != std::string::npos ||
           last_component(path).starts_with("rings");
  });
  return files;
}

void clear_recording(const std::string& directory) {
  const Contents contents(directory);
  // weft.json goes last, so that what a kill leaves is still known for a recording.
  const std::string manifest = directory + kManifestFile;
  for (const std::string& path : contents.own) {
    if (path != manifest) remove_tree(path);
  }
  for (const std::string& path : contents.directories) ::rmdir(path.c_str());
  ::unlink(manifest.c_str());
}

void remove_recording(const std::string& directory) {
  clear_recording(directory);
  ::rmdir(directory.c_str());
}

}  // namespace weft
