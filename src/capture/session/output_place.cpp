#include "capture/session/output_place.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/path.h"
#include "base/shell.h"
#include "capture/segment/stale_segments.h"
#include "dat/reader.h"
#include "recording/contents.h"
#include "recording/manifest.h"

namespace weft {
namespace {

bool is_dat_file(const std::string& path) {
  constexpr std::string_view kMagic = "\x17\x08\x44tracing";
  char start[kMagic.size()] = {};
  File(path, O_RDONLY | O_NONBLOCK).read_at(0, start, sizeof start);
  return std::string_view(start, sizeof start) == kMagic;
}

bool is_wefts_dat(const std::string& path) {
  Problems unheard([](const std::string&) {});
  return dat::is_by_weft(*dat::open_trace(path, unheard));
}

// The name weft.json is not enough. A crash of the machine can leave that file empty, though.
bool is_own_recording(const std::string& path) {
  if (!is_recording(path)) return false;
  try {
    read_manifest(path);
    return true;
  } catch (const DamagedManifest&) {
    const std::string metadata = try_read_file(path + kUserDirectory + "/metadata").value_or("");
    return metadata.find("tracer_name = \"weft\"") != std::string::npos ||
           (File(path + kManifestFile, O_RDONLY | O_NONBLOCK).size() == 0 &&
            !find_foreign_file(path));
  }
}

[[noreturn]] void fail_in_use(const std::string& path) {
  fail("another weft is recording into {}\nChoose another name with -o.", path);
}

void check_replaceable(const std::string& path, bool plain_dat) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return;
  // A recorder killed in its first moments leaves a directory with nothing in it but hidden files.
  const std::vector<std::string> names = list_directory(path);
  const bool unused = names.empty() || names == std::vector<std::string>{".weft.json.new"};
  if (plain_dat ? S_ISREG(status.st_mode) && is_dat_file(path)
                : S_ISDIR(status.st_mode) && (unused || is_own_recording(path))) {
    if (plain_dat || try_lock_recording(path)) return;
    fail_in_use(path);
  }
  fail(
      "{} exists and is not {}\nweft replaces nothing else. Move it, or choose another name with "
      "-o.",
      path, plain_dat ? "a trace.dat" : "a recording");
}

bool is_own_empty_directory(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == ::geteuid() && ::access(path.c_str(), R_OK | W_OK | X_OK) == 0 &&
         list_directory(path).empty();
}

// Above all that are there, so that numbers keep the order of age.
std::string next_numbered(const std::string& path) {
  std::uint64_t highest = 0;
  for (const std::string& earlier : earlier_recordings(path)) {
    const char* number = earlier.c_str() + earlier.rfind('.') + 1;
    highest = std::max<std::uint64_t>(highest, std::strtoull(number, nullptr, 10));
  }
  return fmt::format("{}.old.{}", path, highest + 1);
}

// The renames that free `path`.
std::vector<std::pair<std::string, std::string>> moves_aside(const std::string& path) {
  const std::string old = path + ".old";
  if (!path_exists(old)) return {{path, old}};
  return {{old, next_numbered(path)}, {path, old}};
}

}  // namespace

std::vector<std::string> earlier_recordings(const std::string& path) {
  const std::string parent = directory_prefix(path);
  const std::string_view own = last_component(path);
  std::vector<std::string> paths;
  for (const std::string& name : list_directory(parent + ".")) {
    if (name.starts_with(own) && path_matches(name.substr(own.size()), ".old?(.+([0-9]))"))
      paths.push_back(parent + name);
  }
  return paths;
}

const std::string& vacated(const std::string& path) {
  if (!path_exists(path)) return path;
  for (const auto& [from, to] : moves_aside(path)) rename_to_new(from, to);
  tell_user(fmt::format("{0} was in the way, and is now {0}.old", path));
  return path;
}

void rename_to_new(const std::string& from, const std::string& to) {
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return;
  // NFS, for one, lacks the flag.
  if ((errno == EINVAL || errno == ENOSYS) && !path_exists(to)) return rename_file(from, to);
  fail_errno("cannot rename {} to {}", from, to);
}

void remove_quietly(const std::string& output) noexcept {
  try {
    if (::unlink(output.c_str()) != 0) remove_recording(output);
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
}

std::string work_directory_of(const std::string& output) {
  return is_dat_name(output) ? output + ".recording" : output;
}

std::optional<File> try_lock_recording(const std::string& directory) {
  File file(directory, O_RDONLY | O_DIRECTORY);
  // A file system that has no locks is not held against the user.
  if (::flock(file.fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return std::nullopt;
  return file;
}

std::uint64_t tree_size(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return 0;
  if (!S_ISDIR(status.st_mode)) return status.st_size;
  std::uint64_t size = 0;
  for (const std::string& name : list_directory(path))
    size += tree_size(fmt::format("{}/{}", path, name));
  return size;
}

OutputPlace::OutputPlace(const std::string& path, bool replace)
    : path_(without_final_slashes(std::filesystem::absolute(path))) {
  const bool plain_dat = is_dat_name(path_);
  directory_ = work_directory_of(path_);
  check_replaceable(path_, plain_dat);
  // One whose recording was moved away would write into the new one.
  if (has_live_recorder(directory_)) fail_in_use(path_);
  if (plain_dat && replace && path_exists(path_) && !is_wefts_dat(path_)) {
    fail(
        "{0} was not recorded by weft, so --replace does not delete it\nWithout that option, it "
        "moves to {0}.old.",
        path);
  }
  if (path_exists(path_) && !replace) check_replaceable(path_ + ".old", plain_dat);
  if (plain_dat && path_exists(directory_)) {
    check_replaceable(directory_, false);
    if (is_recording(directory_)) {
      fail(
          "an unfinished recording waits in {0}\nFinish it with `weft recover {1}`, or remove {0}.",
          directory_, path);
    }
    remove_recording(directory_);
  }
  try {
    // It may be a mount point, or have been made private.
    reused_ = is_own_empty_directory(path_);
    if (!reused_) {
      move_earlier_aside(replace);
      if (::mkdir(directory_.c_str(), 0777) != 0) fail_errno("cannot create {}", directory_);
      created_ = true;
    }
    lock_ = try_lock_recording(directory_);
    if (reused_ && !lock_) fail_in_use(path_);
  } catch (const SystemError& error) {
    put_back();
    fail("{}\nChoose a place that you can write to with -o.", error.what());
  }
}

void OutputPlace::move_earlier_aside(bool replace) {
  if (!path_exists(path_) || ::rmdir(path_.c_str()) == 0) return;
  const std::optional<std::string> foreign = replace ? find_foreign_file(path_) : std::nullopt;
  if (foreign) spared_because_ = foreign->substr(path_.size() + 1);
  // If weft is killed before it has deleted that one, it is just one more earlier recording.
  if (replace && !foreign) doomed_ = next_numbered(path_);
  for (auto& move : doomed_.empty() ? moves_aside(path_) : std::vector{std::pair(path_, doomed_)}) {
    rename_to_new(move.first, move.second);
    moves_.push_back(std::move(move));
  }
}

void OutputPlace::put_back() noexcept {
  try {
    if (created_) remove_recording(directory_);
    if (reused_ && lock_) clear_recording(directory_);
    for (; !moves_.empty(); moves_.pop_back())
      rename_to_new(moves_.back().second, moves_.back().first);
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
}

void OutputPlace::keep() {
  kept_ = true;
  if (!spared_because_.empty()) {
    tell_user(
        fmt::format("the earlier recording is kept as {}.old, because weft did not write its {}",
                    path_, spared_because_));
  }
  if (doomed_.empty()) return;
  // Removing gigabytes takes long enough to fill the rings.
  remover_ = std::thread([this] {
    discard_segment_of(doomed_, path_);
    remove_quietly(doomed_);
  });
}

OutputPlace::~OutputPlace() {
  if (remover_.joinable()) remover_.join();
  if (!kept_) put_back();
}

}  // namespace weft
