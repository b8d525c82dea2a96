// bench_without_perf COMMAND...: runs it with perf_event_open refused, as Debian, Ubuntu and Docker
// refuse it to an ordinary user.

#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

int main(int argc, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (argc < 2 || filter == nullptr ||
      seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(perf_event_open), 0) != 0 ||
      seccomp_load(filter) != 0) {
    std::fputs("bench_without_perf needs a command, and a kernel with seccomp\n", stderr);
    return 2;
  }
  execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return 127;
}
