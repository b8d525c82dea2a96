#include "probe/control_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstring>

#include "probe/line_reader.h"
#include "probe/path.h"
#include "ring/control_segment.h"

namespace weft::probe {
namespace {

// Allocating the page now means that a full /dev/shm is no SIGBUS later.
bool allocate(int fd) {
  rlimit limit{};  // Passing it would raise SIGXFSZ.
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= ring::kControlSize &&
         fallocate(fd, 0, 0, ring::kControlSize) == 0;
}

bool map_from(const char* name, void* address) {
  Path path;
  path << ring::kSharedDirectory << "/" << name;
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  int fd = open_file(path.c_str(), kFlags);
  if (fd < 0 && errno == ENOENT) {
    if (mkdir(path.c_str(), 0700) == 0) chmod(path.c_str(), 0700);  // whatever the umask
    fd = open_file(path.c_str(), kFlags);
  }
  const Descriptor directory(fd);
  struct stat status {};
  if (!is_private(directory.fd, S_IFDIR, status)) return false;

  const Descriptor file(
      open_file(directory.fd, ring::kControlFile, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK));
  if (!is_private(file.fd, S_IFREG, status)) return false;
  if (status.st_size < static_cast<off_t>(ring::kControlSize) &&
      (fchmod(file.fd, 0600) != 0 || !allocate(file.fd))) {
    return false;
  }
  return mmap(address, ring::kControlSize, PROT_READ, MAP_SHARED | MAP_FIXED, file.fd, 0) !=
         MAP_FAILED;
}

// Tries each directory whose name starts with `prefix`; counts in `own` those of this user.
bool map_from_any(const Path& prefix, void* address, int& own) {
  return any_shared_name([&](const char* name) {
    Path path;
    path << ring::kSharedDirectory << "/" << name;
    struct stat status {};
    if (std::strncmp(name, prefix.c_str(), prefix.size()) != 0 ||
        lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid()) {
      return false;
    }
    ++own;
    return map_from(name, address);
  });
}

// A filter may kill a program for a system call that it does not expect, prctl among them.
bool is_free_of_seccomp() {
  LineReader status("/proc/self/status");
  while (const char* line = status.next()) {
    if (std::strncmp(line, "Seccomp:", 8) == 0) return std::strcmp(line + 8, "\t0") == 0;
  }
  return false;
}

bool map_segment(uid_t uid, void* address) {
  const int id = ring::uses_control_segment(uid) && is_free_of_seccomp()
                     ? ring::find_control_segment(uid)
                     : -1;
  return id >= 0 && shmat(id, address, SHM_RDONLY | SHM_REMAP) == address;
}

}  // namespace

bool map_control_file(void* address) {
  const uid_t uid = effective_user();
  if (map_segment(uid, address)) return true;

  Path name;
  name << ring::kControlPrefix << uid;
  if (map_from(name.c_str(), address)) return true;
  if (errno == ENOSPC) return false;

  name << "-";
  int own = 0;
  if (map_from_any(name, address, own)) return true;
  // If one of our own did not work, neither will another.
  std::uint64_t suffix = 0;
  return own == 0 && getrandom(&suffix, sizeof suffix, GRND_NONBLOCK) == sizeof suffix &&
         map_from((name << Hex{suffix}).c_str(), address);
}

}  // namespace weft::probe
