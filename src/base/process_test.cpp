#include "base/process.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace weft {
namespace {

TEST(Process, GetsItsDescriptorsAndGivesItsStatus) {
  Pipe pipe;
  Process shell({"sh", "-c", "cat; echo lost >&2; echo \"$0\"; exit 3", "two words"},
                {ProcessOptions::kDevNull, pipe.writer.get(), ProcessOptions::kDevNull});
  EXPECT_EQ(shell.wait().status, 3);
  std::string said(64, '\0');
  said.resize(::read(pipe.reader.get(), said.data(), said.size()));
  EXPECT_EQ(said, "two words\n");
  EXPECT_THROW(Process({"/no/such/program"}, {}), SystemError);
}

TEST(Process, TakesASignalThatItsParentBlocks) {
  sigset_t blocked{};
  sigset_t before{};
  ::sigaddset(&blocked, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
  Process sleeper({"sleep", "60"}, {.apart = ProcessOptions::Apart::own_group});
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  EXPECT_EQ(::getpgid(sleeper.pid()), sleeper.pid());
  EXPECT_FALSE(sleeper.wait_for({}));
  sleeper.send_signal(SIGTERM);
  EXPECT_EQ(sleeper.wait().signal, SIGTERM);
  EXPECT_EQ(sleeper.wait().status, 128 + SIGTERM);
}

}  // namespace
}  // namespace weft
