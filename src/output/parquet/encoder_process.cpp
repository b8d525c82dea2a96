#include "output/parquet/encoder_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "output/parquet/messages.h"

namespace weft::parquet {
namespace {

struct Pipe {
  Fd reader;
  Fd writer;
};

Pipe make_pipe() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot make a pipe to {}", kEncoderName);
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace

std::string find_encoder() {
  char own[PATH_MAX];
  const ssize_t size = ::readlink("/proc/self/exe", own, sizeof own);
  if (size < 0) fail_errno("cannot look for {}: cannot read /proc/self/exe", kEncoderName);
  std::string path = directory_prefix(std::string_view(own, size)) + kEncoderName;
  if (path_exists(path)) return path;
  fail(
      "this weft was built without Parquet: there is no {}\n"
      "It needs Apache Arrow's Parquet library. Install that, and build weft again "
      "in its sources:\n"
      "  micromamba create -y -p ~/.cache/weft/parquet -c conda-forge 'libparquet>=19'\n"
      "  cmake --preset release && cmake --build --preset release\n"
      "  sudo cmake --install build/release    # if you run an installed weft\n"
      "conda or mamba will do for micromamba. For an Arrow in another place, give cmake\n"
      "-DWEFT_ARROW=PREFIX.",
      path);
}

EncoderProcess::EncoderProcess(std::string output) : output_(std::move(output)) {
  const std::string program = find_encoder();
  Pipe input = make_pipe();
  Pipe messages = make_pipe();
  ::fcntl(input.writer.get(), F_SETPIPE_SZ, 1 << 20);  // only for speed
  // If it were ignored, the exit status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input.reader.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, messages.writer.get(), STDERR_FILENO);
  const char* words[] = {program.c_str(), kProtocol, nullptr};
  const int code =
      ::posix_spawn(&pid_, program.c_str(), &actions, nullptr, const_cast<char**>(words), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw SystemError(code, "cannot run " + program);
  input_ = std::move(input.writer);
  messages_ = std::move(messages.reader);
}

EncoderProcess::~EncoderProcess() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  wait();
}

int EncoderProcess::wait() {
  int status = -1;
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status;
}

void EncoderProcess::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::write(input_.get(), bytes.data(), bytes.size());
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (errno != EINTR) {
      finish();
      fail("cannot write {}: {} ended early", output_, kEncoderName);
    }
  }
}

void EncoderProcess::finish() {
  input_ = Fd();
  std::string said;
  char block[4096];
  for (ssize_t size = 0; (size = ::read(messages_.get(), block, sizeof block)) != 0;) {
    if (size > 0) said.append(block, size);
    if (size < 0 && errno != EINTR) break;
  }
  const int status = wait();
  if (status == 0) return;
  if (WIFSIGNALED(status))
    said = fmt::format("{}: {}", kEncoderName, ::strsignal(WTERMSIG(status)));
  constexpr int kLoaderFailed = 127;
  const bool lacks_arrow = WIFEXITED(status) && WEXITSTATUS(status) == kLoaderFailed;
  fail("cannot write {}: {}\n{}", output_, trim(said),
       lacks_arrow ? "Install Apache Arrow where it was when weft was built, or build weft again."
                   : "Nothing in it was changed.");
}

}  // namespace weft::parquet
