#pragma once

#include <sys/types.h>

#include <string>

namespace weft {

// Who runs the command and owns the output.
struct Account {
  uid_t uid;
  gid_t gid;
  std::string name;  // empty if the user database has no entry
  std::string home;

  // The user named or numbered by `user`; if that is empty, the caller of sudo, else ourselves.
  static Account find(const std::string& user);

  bool is_ours() const;
  // In a forked child. False, with errno set, on failure.
  bool become() const;
  // Hands over a file or a tree, without following links.
  void give(const std::string& path) const;
};

}  // namespace weft
