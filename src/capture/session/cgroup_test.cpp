#include "capture/session/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"

namespace weft {
namespace {

class Cgroup : public testing::Test {
 protected:
  ~Cgroup() override { remove_tree(top_); }

  void put(const std::string& file, std::string_view text) const {
    const std::filesystem::path path = top_ + "/c g/" + file;
    std::filesystem::create_directories(path.parent_path());
    replace_file(path, text);
  }

  std::string mount(std::string_view root, std::string_view type) const {
    return fmt::format(
        "1 1 0:1 / /proc rw - proc proc rw\n2 1 0:2 {} {}/c\\040g rw shared:4 - {}\n", root, top_,
        type);
  }

 private:
  const std::string top_ = fmt::format("{}cgroup{}", testing::TempDir(), ::getpid());
};

TEST_F(Cgroup, TheTightestAncestorCountsLessWhatCannotGiveWay) {
  put("a/memory.max", "1000\n");
  put("a/memory.current", "900\n");
  put("a/memory.stat", "anon 300\nfile 590\nshmem 290\ninactive_file 200\nactive_file 100\n");
  put("a/b:c/memory.max", "max\n");
  put("a/b:c/d/memory.max", "500\n");
  const std::string mounts = mount("/", "cgroup2 none rw");
  EXPECT_EQ(cgroup_memory_room("0::/a/b:c/d\n", mounts), 400);
  put("a/b:c/memory.high", "350\n");
  EXPECT_EQ(cgroup_memory_room("0::/a/b:c/d\n", mounts), 350);
  EXPECT_EQ(cgroup_memory_room("0::/\n", mounts), UINT64_MAX);
}

TEST_F(Cgroup, AContainerSeesItsOwnGroupOfVersion1AtTheMountPoint) {
  put("memory.limit_in_bytes", "1000\n");
  put("memory.usage_in_bytes", "700\n");
  put("memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
  put("job/memory.limit_in_bytes", "9223372036854771712\n");
  const std::string mounts = mount("/docker/1", "cgroup cgroup rw,cpu,memory");
  EXPECT_EQ(cgroup_memory_room("5:pids:/x\n4:cpu,memory:/docker/1/job\n0::/\n", mounts), 500);
  EXPECT_EQ(cgroup_memory_room("4:cpu,memory:/docker/12\n", mounts), UINT64_MAX);
}

}  // namespace
}  // namespace weft
