#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/text.h"

namespace weft {

Pipe::Pipe() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) fail_errno("cannot create a pipe");
  reader = Fd(ends[0]);
  writer = Fd(ends[1]);
}

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  for (const std::string_view directory : split(path != nullptr ? path : "/bin:/usr/bin", ':')) {
    std::string candidate = fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    if (::access(candidate.c_str(), X_OK) == 0 && !is_directory(candidate)) return candidate;
  }
  return "";
}

Process::Process(const std::vector<std::string>& words, const ProcessOptions& options)
    : has_group_(options.apart != ProcessOptions::Apart::no) {
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = const_cast<char*>(words[i].c_str());

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  int standard = STDIN_FILENO;
  for (const int given : {options.input, options.output, options.error}) {
    if (given >= 0) ::posix_spawn_file_actions_adddup2(&files, given, standard);
    if (given == ProcessOptions::kDevNull)
      ::posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);
    ++standard;
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  const sigset_t none{};
  ::posix_spawnattr_setsigmask(&attributes, &none);
  short flags = POSIX_SPAWN_SETSIGMASK;
  if (options.apart == ProcessOptions::Apart::own_group) flags |= POSIX_SPAWN_SETPGROUP;
  if (options.apart == ProcessOptions::Apart::own_session) flags |= POSIX_SPAWN_SETSID;
  ::posix_spawnattr_setflags(&attributes, flags);

  const int code =
      ::posix_spawnp(&pid_, words[0].c_str(), &files, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (code != 0) throw SystemError(code, "cannot run " + words[0]);
}

void Process::send_signal(int number) const {
  if (!ending_) ::kill(has_group_ ? -pid_ : pid_, number);
}

std::optional<Process::Ending> Process::reap(int flags) {
  if (ending_) return ending_;
  int raw = 0;
  const auto ended = TEMP_FAILURE_RETRY(::waitpid(pid_, &raw, flags));
  if (ended < 0) ending_ = Ending();
  if (ended > 0)
    ending_ =
        WIFSIGNALED(raw) ? Ending{128 + WTERMSIG(raw), WTERMSIG(raw)} : Ending{WEXITSTATUS(raw)};
  return ending_;
}

Process::Ending Process::wait() {
  return reap(0).value_or(Ending());
}

std::optional<Process::Ending> Process::wait_for(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!reap(WNOHANG) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return ending_;
}

}  // namespace weft
