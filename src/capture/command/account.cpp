#include "capture/command/account.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "base/error.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/sandbox.h"

namespace weft {
namespace {

std::optional<uid_t> number_in(const char* text) {
  return whole_number<uid_t>(text != nullptr ? text : "");
}

Account from_entry(const passwd& entry) {
  return {entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir};
}

Account from_number(uid_t uid, gid_t fallback_group) {
  const passwd* entry = ::getpwuid(uid);
  return entry != nullptr ? from_entry(*entry) : Account{uid, fallback_group};
}

Account within_reach(Account account) {
  if (account.is_ours()) return account;
  const std::string purpose = fmt::format("acting for user {}", account.uid);
  require_call(SYS_setuid, "@setuid", purpose);
  require_call(SYS_setgroups, "@setuid", purpose);
  require_call(SYS_fchownat, "@chown", purpose);
  return account;
}

// Each step goes through a descriptor, and a directory is handed over after its content, so the new
// owner cannot swap in a link to something else.
void give_tree(int parent, const std::string& name, const Account& to) {
  const Fd fd(::openat(parent, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0 || status.st_uid != ::geteuid()) return;
  if (S_ISDIR(status.st_mode)) {
    for (const std::string& child : list_directory(fmt::format("/proc/self/fd/{}", fd.get())))
      give_tree(fd.get(), child, to);
  } else if (status.st_nlink != 1) {
    return;
  }
  // Some file systems have no owners; the recording is good all the same.
  [[maybe_unused]] const int ignored = ::fchownat(fd.get(), "", to.uid, to.gid, AT_EMPTY_PATH);
}

}  // namespace

Account Account::find(const std::string& user) {
  if (user.empty()) {
    const std::optional<uid_t> caller =
        ::geteuid() == 0 ? number_in(std::getenv("SUDO_UID")) : std::nullopt;
    if (!caller || *caller == 0) return {::geteuid(), ::getegid()};
    return within_reach(from_number(*caller, number_in(std::getenv("SUDO_GID")).value_or(*caller)));
  }
  const passwd* entry = ::getpwnam(user.c_str());
  const std::optional<uid_t> number = number_in(user.c_str());
  if (entry == nullptr && !number) fail("--user: there is no user \"{}\"", user);
  Account account = entry != nullptr ? from_entry(*entry) : from_number(*number, *number);
  if (!account.is_ours() && ::geteuid() != 0)
    fail("--user {} needs root\nRun weft under sudo.", user);
  return within_reach(account);
}

bool Account::is_ours() const {
  return uid == ::geteuid();
}

bool Account::become() const {
  if (is_ours()) return true;
  if (!name.empty()) {
    ::setenv("USER", name.c_str(), 1);
    ::setenv("LOGNAME", name.c_str(), 1);
    ::setenv("HOME", home.c_str(), 1);
  }
  return (name.empty() ? ::setgroups(1, &gid) : ::initgroups(name.c_str(), gid)) == 0 &&
         ::setgid(gid) == 0 && ::setuid(uid) == 0;
}

void Account::give(const std::string& path) const {
  if (!is_ours()) give_tree(AT_FDCWD, path, *this);
}

}  // namespace weft
