#include "view/snapshot.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/path.h"
#include "base/random.h"

namespace weft::view {
namespace {

// Zeroes if there is no such file.
struct stat status_of(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status : decltype(status){};
}

bool is_same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool is_unchanged(const struct stat& a, const struct stat& b) {
  return is_same_file(a, b) && a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
         a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

Fd hold(const std::string& path) {
  return Fd(::open(path.c_str(), O_PATH | O_CLOEXEC));
}

std::string path_of(const Fd& fd) {
  return fmt::format("/proc/self/fd/{}", fd.get());
}

// A few snapshots may live at once, and the server needs descriptors too.
std::size_t descriptors_to_spare() {
  constexpr std::size_t kShares = 8;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  return ::setrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / kShares : 0;
}

}  // namespace

// A file that cannot be held is reached through its input's directory, which survives a renaming.
void Snapshot::link_tree(const std::string& directory, const std::string& held_as,
                         const std::string& to) {
  make_directory(to);
  for (const std::string& name : list_directory(directory)) {
    const auto below = [&](const std::string& parent) {
      return fmt::format("{}/{}", parent, name);
    };
    struct stat status {};
    if (::lstat(below(directory).c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
      // $TMPDIR may lie within the input.
      if (!is_same_file(status, scratch_)) link_tree(below(directory), below(held_as), below(to));
      continue;
    }
    Fd file = files_.size() < most_files_ ? hold(below(directory)) : Fd();
    const std::string target = file ? path_of(file) : below(held_as);
    if (file) files_.push_back({std::move(file), held_.size() - 1, status_of(target)});
    if (::symlink(target.c_str(), below(to).c_str()) != 0) fail_errno("cannot make {}", below(to));
  }
}

Snapshot::Snapshot(const std::vector<Input>& inputs, const std::string& scratch)
    : scratch_(status_of(scratch)), most_files_(descriptors_to_spare()) {
  for (const Input& input : inputs) {
    Held& held =
        held_.emplace_back(Held{{input.path, input.offset, input.name}, "", hold(input.path)});
    held.status = status_of(input.path);
    held.manifest = status_of(input.path + "/weft.json");
    if (!S_ISDIR(held.status.st_mode) || scratch.empty() || !is_directory(path_of(held.fd)))
      continue;
    if (root_.empty())
      make_directory(root_ = fmt::format("{}/{:x}", scratch, random_bits<std::uint64_t>()));
    // Readers name some things after the last component.
    const std::string parent = fmt::format("{}/{}", root_, held_.size());
    make_directory(parent);
    const std::string name(last_component(without_final_slashes(input.path)));
    held.link_path = fmt::format(
        "{}/{}", parent, name.find_first_not_of("./") == std::string::npos ? "trace" : name);
    link_tree(input.path, path_of(held.fd), held.link_path);
  }
}

Snapshot::~Snapshot() {
  try {
    if (!root_.empty()) remove_tree(root_);
  } catch (const Error&) {  // it goes with the scratch directory
  }
}

void Snapshot::note_manifests(const std::vector<Input>& opened) {
  for (std::size_t i = 0; i < held_.size(); ++i) {
    if (const auto& manifest = opened[i].manifest)
      held_[i].writer = manifest->finished ? Writer::finished : Writer::at_work;
  }
}

// `cp -r` onto a directory writes into the very files that are held.
bool Snapshot::is_overwritten(const File& file) const {
  struct stat now {};
  if (!S_ISREG(file.status.st_mode) || ::fstat(file.fd.get(), &now) != 0 ||
      is_unchanged(now, file.status))
    return false;
  const Writer writer = held_[file.input].writer;
  return writer == Writer::finished || now.st_size < file.status.st_size ||
         (writer == Writer::unknown && now.st_size == file.status.st_size);
}

std::vector<Input> Snapshot::inputs() const {
  std::vector<Input> inputs;
  for (const Held& held : held_) {
    inputs.push_back(held.input);
    if (!held.link_path.empty()) inputs.back().path = held.link_path;
  }
  return inputs;
}

std::string Snapshot::as_given(std::string text) const {
  for (const Held& held : held_) {
    const std::string given(without_final_slashes(held.input.path));
    for (std::size_t at = 0;
         !held.link_path.empty() && (at = text.find(held.link_path, at)) != std::string::npos;
         at += given.size())
      text.replace(at, held.link_path.size(), given);
  }
  return text;
}

Snapshot::Standing Snapshot::standing() const {
  if (std::ranges::any_of(files_, [&](const File& file) { return is_overwritten(file); }))
    return Standing::overwritten;
  Standing standing = Standing::same;
  for (const Held& held : held_) {
    const struct stat now = status_of(held.input.path);
    const bool is_file = S_ISREG(held.status.st_mode);
    if (is_file && is_same_file(now, held.status) && !is_unchanged(now, held.status))
      return Standing::overwritten;
    if (now.st_ino != 0 &&
        (!is_same_file(now, held.status) ||
         !is_unchanged(status_of(held.input.path + "/weft.json"), held.manifest)))
      standing = Standing::replaced;
  }
  return standing;
}

}  // namespace weft::view
