#include "symbols/naming/naming_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <thread>

#include "base/error.h"
#include "base/numbers.h"
#include "base/sandbox.h"
#include "base/units.h"
#include "symbols/naming/file_names.h"
#include "symbols/naming/perf_map.h"

namespace weft::symbols {
namespace {

constexpr char kNamingArgument[] = "--be-wefts-naming-process";
constexpr int kNiceness = 10;
constexpr std::size_t kMostKept = 64;  // modules
constexpr std::uint64_t kMostMemory = 8192 * kMiB;
// Seconds for one question.
constexpr int kCpuLimit = 30, kWallLimit = 120, kDownloadLimit = 900;

class Answerer {
 public:
  Answer answer(ReceivedQuestion& received) {
    const Question& question = received.question;
    const Question::Subject& subject = question.subject;
    const int root = received.root ? received.root.get() : kOwnRoot;
    Kept& kept = kept_for(subject.module);
    Answer answer;
    if (subject.is_jit) {
      const Fd map = open_regular(question.path, root);
      // A runtime may remove its map as it ends.
      if (map) kept.jit.update(map.get(), subject.owner.user, subject.owner.started);
      for (const std::uint64_t address : question.addresses)
        answer.frames.push_back({{.function = kept.jit.name_at(address)}});
      return answer;
    }
    if (!kept.file || !kept.file->is_intact())
      kept.file.emplace(std::move(received.file), question.path);
    const bool has_dwarf =
        subject.stage != Stage::symbols &&
        kept.file->read_debug_information({root, subject.stage == Stage::download});
    answer.is_final = has_dwarf || subject.stage == Stage::download ||
                      (subject.stage == Stage::debug_information && !is_download_wanted());
    for (const std::uint64_t address : question.addresses)
      answer.frames.push_back(kept.file->frames_at(address));
    if (!kept.file->is_intact()) fail("a debug file has changed");
    return answer;
  }

 private:
  struct Kept {
    std::uint32_t module = 0;
    std::optional<FileNames> file;
    PerfMap jit;
  };

  Kept& kept_for(std::uint32_t module) {
    const auto found = std::ranges::find(kept_, module, &Kept::module);
    if (found != kept_.end()) {
      kept_.splice(kept_.begin(), kept_, found);
    } else {
      if (kept_.size() == kMostKept) kept_.pop_back();
      kept_.emplace_front().module = module;
    }
    return kept_.front();
  }

  std::list<Kept> kept_;  // the last used first
};

void step_aside() {
  ::closefrom(STDERR_FILENO + 1);
  ::prctl(PR_SET_NAME, "weft-namer");
  // A signal to a whole service leaves the recorder needing names for its last stacks.
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) std::signal(number, SIG_IGN);
  for (const int number : {SIGALRM, SIGPROF}) std::signal(number, SIG_DFL);
  if (may_call(SYS_setpriority))
    ::setpriority(PRIO_PROCESS, 0, std::max(kNiceness, ::getpriority(PRIO_PROCESS, 0)));
  // If memory runs out, this goes before the traced program does.
  if (const Fd score(::open("/proc/self/oom_score_adj", O_WRONLY)); score)
    std::ignore = ::write(score.get(), "1000", 4);
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // Beyond what it has, which is terabytes under a sanitizer.
  const auto pages = leading_number<std::uint64_t>(try_read_file("/proc/self/statm").value_or(""));
  rlimit data{};
  ::getrlimit(RLIMIT_DATA, &data);
  data.rlim_cur =
      std::min<rlim_t>(data.rlim_cur, pages.value_or(0) * ::getpagesize() + kMostMemory);
  ::setrlimit(RLIMIT_DATA, &data);
  // PR_SET_PDEATHSIG would come when the thread that started it ends.
  std::thread([] {
    pollfd parent{STDIN_FILENO, 0, 0};
    TEMP_FAILURE_RETRY(::poll(&parent, 1, -1));
    ::_exit(0);
  }).detach();
}

// 0 is no limit.
void limit_time(int cpu_seconds, int wall_seconds) {
  const itimerval cpu{.it_value = {.tv_sec = cpu_seconds}};
  ::setitimer(ITIMER_PROF, &cpu, nullptr);
  ::alarm(wall_seconds);
}

void answer_questions() {
  step_aside();
  Answerer answerer;
  while (std::optional<ReceivedQuestion> received = receive_question(STDIN_FILENO)) {
    limit_time(kCpuLimit,
               received->question.subject.stage == Stage::download ? kDownloadLimit : kWallLimit);
    const std::string bytes = encode(answerer.answer(*received));
    limit_time(0, 0);
    if (std::fwrite(bytes.data(), bytes.size(), 1, stdout) != 1 || std::fflush(stdout) != 0) return;
  }
}

// glibc passes main's arguments to constructors. Those of other files may not have run yet, so
// nothing in the naming process may use a global that has one.
[[gnu::constructor]] void become_naming_process(int count, char** arguments) {
  if (count != 2 || std::string_view(arguments[1]) != kNamingArgument) return;
  try {
    answer_questions();
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

}  // namespace

NamingProcess::NamingProcess() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    fail_errno("cannot create a socket pair");
  questions_ = Fd(ends[0]);
  const Fd theirs(ends[1]);
  Pipe pipe;
  answers_ = std::move(pipe.reader);
  ::fcntl(fd(), F_SETFL, O_NONBLOCK);
  ::fcntl(fd(), F_SETPIPE_SZ, 256 * kKiB);
  process_.emplace(std::vector<std::string>{"/proc/self/exe", kNamingArgument},
                   ProcessOptions{.input = theirs.get(),
                                  .output = pipe.writer.get(),
                                  .error = ProcessOptions::kDevNull,
                                  .apart = ProcessOptions::Apart::own_group});
}

NamingProcess::~NamingProcess() {
  // One that is stuck in a file system is left behind.
  if (!end()) process_->wait_for(std::chrono::seconds(1));
}

bool NamingProcess::send(const Question& question, int file, int root) const {
  return send_question(questions_.get(), question, file, root);
}

std::optional<Answer> NamingProcess::receive() {
  for (;;) {
    if (std::optional<Answer> answer = take_answer(received_)) return answer;
    char block[16 * kKiB];
    const ssize_t size = ::read(fd(), block, sizeof block);
    if (size == 0) fail("the naming process has ended");
    if (size < 0) return std::nullopt;
    received_.append(block, size);
  }
}

bool NamingProcess::end() {
  process_->send_signal(SIGKILL);
  return process_->wait_for({}).has_value();
}

}  // namespace weft::symbols
