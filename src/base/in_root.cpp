#include "base/in_root.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <string>
#include <vector>

namespace weft {

Fd find_in_root(int root, std::string_view path) {
  constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  constexpr int kMostLinks = 40;
  constexpr std::size_t kDeepest = 128;
  // ".." goes back along these, since a directory may be moved out of the root meanwhile.
  std::vector<Fd> steps;
  std::string rest(path);
  for (int links = 0; !rest.empty();) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    if (name == ".." && !steps.empty()) steps.pop_back();
    if (name.empty() || name == "." || name == "..") continue;
    Fd next(::openat(steps.empty() ? root : steps.back().get(), name.c_str(), kFlags));
    if (!next) return next;
    char target[PATH_MAX];
    const ssize_t size = ::readlinkat(next.get(), "", target, sizeof target);
    if (size <= 0) {
      steps.push_back(std::move(next));
    } else {
      if (target[0] == '/') steps.clear();
      rest.insert(0, std::string(target, size) + '/');
      ++links;
    }
    if (links > kMostLinks || steps.size() > kDeepest) {
      errno = links > kMostLinks ? ELOOP : ENAMETOOLONG;
      return {};
    }
  }
  return steps.empty() ? Fd(::openat(root, ".", kFlags)) : std::move(steps.back());
}

}  // namespace weft
