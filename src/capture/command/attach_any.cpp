#include "capture/command/attach_any.h"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "capture/command/control_page.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

std::map<uid_t, std::vector<pid_t>> traceable_processes() {
  std::map<uid_t, std::vector<pid_t>> by_user;
  for (const std::string& entry : list_directory("/proc")) {
    const pid_t pid = std::atoi(entry.c_str());
    if (pid <= 0) continue;
    const auto read = [&](const char* name) {
      return try_read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
    };
    if (find_control_pages(read("maps")).empty()) continue;
    if (const long uid = status_number(read("status"), "Uid", 1); uid >= 0)
      by_user[static_cast<uid_t>(uid)].push_back(pid);
  }
  return by_user;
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

}  // namespace weft
