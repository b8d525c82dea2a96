#include "capture/attach_any.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "capture/machine.h"
#include "ring/control.h"
#include "ring/segment.h"

namespace weft {
namespace {

std::map<uid_t, std::vector<pid_t>> traceable_processes() {
  std::map<uid_t, std::vector<pid_t>> by_user;
  const std::string directory = fmt::format("{}/{}", ring::kSharedDirectory, ring::kControlPrefix);
  const std::string file = fmt::format("/{}\n", ring::kControlFile);
  for (const std::string& entry : list_directory("/proc")) {
    const pid_t pid = std::atoi(entry.c_str());
    if (pid <= 0) continue;
    const auto read = [&](const char* name) {
      return try_read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
    };
    const std::string maps = read("maps");
    if (maps.find(file, maps.find(directory)) == std::string::npos) continue;
    if (const long uid = status_number(read("status"), "Uid", 1); uid >= 0)
      by_user[static_cast<uid_t>(uid)].push_back(pid);
  }
  return by_user;
}

// Gives `fd` to `uid` if weft has just made it, and tells whether it is that user's alone.
bool is_private(const Fd& fd, bool is_new, uid_t uid, mode_t mode) {
  if (is_new && (::fchmod(fd.get(), mode) != 0 || ::fchown(fd.get(), uid, -1) != 0)) return false;
  struct stat status {};
  return ::fstat(fd.get(), &status) == 0 && status.st_uid == uid && (status.st_mode & 077) == 0;
}

}  // namespace

uid_t choose_user_to_attach(uid_t preferred, std::vector<std::string>& left_out) {
  if (::geteuid() != 0) return preferred;
  const auto by_user = traceable_processes();
  uid_t chosen = preferred;
  if (!by_user.empty() && !by_user.contains(preferred)) {
    chosen = std::max_element(by_user.begin(), by_user.end(), [](const auto& a, const auto& b) {
               return a.second.size() < b.second.size();
             })->first;
  }
  for (const auto& [uid, pids] : by_user) {
    if (uid == chosen) continue;
    left_out.push_back(fmt::format(
        "left out: the programs of user {}, as those of user {} are recorded\nFor them, name the "
        "peer once more, with --attach {}.",
        uid, chosen, pids[0]));
  }
  return chosen;
}

std::optional<std::string> make_control_page(uid_t uid) {
  const std::string name = fmt::format("{}{}", ring::kControlPrefix, uid);
  const std::string path = fmt::format("{}/{}", ring::kSharedDirectory, name);
  const bool is_new = ::mkdir(path.c_str(), 0700) == 0;
  const Fd directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!directory || !is_private(directory, is_new, uid, 0700)) return std::nullopt;
  const Fd page(
      ::openat(directory.get(), ring::kControlFile, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (page && (!is_private(page, true, uid, 0600) ||
               ::fallocate(page.get(), 0, 0, ring::kControlSize) != 0)) {
    return std::nullopt;
  }
  return name + "/" + ring::kControlFile;
}

}  // namespace weft
