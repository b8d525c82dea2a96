#include "base/in_root.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>

namespace weft {
namespace {

ino_t inode_of(const Fd& fd) {
  struct stat status {};
  return fd && ::fstat(fd.get(), &status) == 0 ? status.st_ino : 0;
}

TEST(FindInRoot, FindsWhatTheKernelDoes) {
  std::string top = testing::TempDir() + "rootXXXXXX";
  ASSERT_NE(::mkdtemp(top.data()), nullptr);
  const File root(top, O_PATH | O_DIRECTORY);
  const auto kernels = [&](const std::string& path) {
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    long fd = -1;
    // Any rename on the machine makes it give up.
    do fd = ::syscall(SYS_openat2, root.fd(), path.c_str(), &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    return Fd(static_cast<int>(fd));
  };
  std::seed_seq seed{20};
  std::mt19937 random(seed);
  const auto any_path = [&] {
    constexpr const char* kNames[] = {"a", "b", "x", "y", "..", "..", ".", "tmp"};
    std::string path = random() % 3 == 0 ? "/" : "";
    for (unsigned left = random() % 4; left != 0; --left) (path += kNames[random() % 8]) += '/';
    return path + kNames[random() % 8];
  };
  for (const char* directory : {"", "/a", "/b", "/a/a", "/a/b", "/b/a"}) {
    make_directory(top + directory);
    for (const char* link : {"/x", "/y"})
      ASSERT_EQ(::symlink(any_path().c_str(), (top + directory + link).c_str()), 0);
  }
  const bool has_oracle = static_cast<bool>(kernels("."));
  for (int round = 0; has_oracle && round < 5000; ++round) {
    const std::string path = any_path();
    EXPECT_EQ(inode_of(find_in_root(root.fd(), path)), inode_of(kernels(path))) << path;
  }
  remove_tree(top);
  if (!has_oracle) GTEST_SKIP() << "openat2 is refused here";
}

}  // namespace
}  // namespace weft
