#include "capture/session/machine.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

TEST(Machine, ReadsColumnsOfAStatusFile) {
  const std::string status =
      "Name:\tUid: 9\nUid:\t10\t11\t12\t13\nNSpid:\t500\t7\t1\nVmRSS:\t  44 kB\n";
  EXPECT_EQ(status_number(status, "Uid", 1), 11);
  EXPECT_EQ(status_number(status, "NSpid"), 1);
  EXPECT_EQ(status_number(status, "VmRSS"), 44);
  EXPECT_EQ(status_number(status, "Tgid"), -1);
}

}  // namespace
}  // namespace weft
