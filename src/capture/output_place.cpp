#include "capture/output_place.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/path.h"
#include "recording/manifest.h"

namespace weft {
namespace {

bool is_dat_file(const std::string& path) {
  constexpr std::string_view kMagic = "\x17\x08\x44tracing";
  char start[kMagic.size()] = {};
  File(path, O_RDONLY | O_NONBLOCK).read_at(0, start, sizeof start);
  return std::string_view(start, sizeof start) == kMagic;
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
                : S_ISDIR(status.st_mode) && (is_recording(path) || unused)) {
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

}  // namespace

void remove_quietly(const std::string& path) noexcept {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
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

OutputPlace::OutputPlace(const std::string& path)
    : path_(without_final_slashes(std::filesystem::absolute(path))) {
  const bool plain_dat = is_dat_name(path_);
  directory_ = work_directory_of(path_);
  check_replaceable(path_, plain_dat);
  if (path_exists(path_)) check_replaceable(path_ + ".old", plain_dat);
  if (plain_dat && path_exists(directory_)) {
    check_replaceable(directory_, false);
    if (is_recording(directory_)) {
      fail(
          "an unfinished recording waits in {0}\nFinish it with `weft recover {1}`, or remove {0}.",
          directory_, path);
    }
    remove_tree(directory_);
  }
  try {
    // It may be a mount point, or have been made private.
    reused_ = is_own_empty_directory(path_);
    if (!reused_) {
      move_earlier_aside();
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

void OutputPlace::move_earlier_aside() {
  if (!path_exists(path_) || ::rmdir(path_.c_str()) == 0) return;
  if (path_exists(path_ + ".old")) {
    const std::string doomed = beside(path_, ".", ".older");
    remove_tree(doomed);
    rename_file(path_ + ".old", doomed);
    doomed_ = doomed;
  }
  rename_file(path_, path_ + ".old");
  moved_ = true;
}

void OutputPlace::put_back() noexcept {
  if (created_) remove_quietly(directory_);
  if (reused_ && lock_) {
    for (const std::string& name : list_directory(directory_))
      remove_quietly(fmt::format("{}/{}", directory_, name));
  }
  if (moved_) ::rename((path_ + ".old").c_str(), path_.c_str());
  if (!doomed_.empty()) ::rename(doomed_.c_str(), (path_ + ".old").c_str());
}

void OutputPlace::keep() {
  kept_ = true;
  // Removing gigabytes takes long enough to fill the rings.
  if (!doomed_.empty()) remover_ = std::thread([this] { remove_quietly(doomed_); });
}

OutputPlace::~OutputPlace() {
  if (remover_.joinable()) remover_.join();
  if (!kept_) put_back();
}

}  // namespace weft
