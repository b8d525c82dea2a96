// confine [RULE CALLS]... -- COMMAND...: runs it under seccomp filters, one for each rule, as
// systemd's options do. CALLS are names with commas between them. The rules are:
//   only      any other call kills
//   kill      these kill
//   NUMBER    these fail with that errno
//   no-exec   these fail if they ask for PROT_EXEC
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int install(const char* rule, char* calls) {
  const int allows = strcmp(rule, "only") == 0;
  const unsigned conditions = strcmp(rule, "no-exec") == 0;
  const uint32_t action = allows                      ? SCMP_ACT_ALLOW
                          : strcmp(rule, "kill") == 0 ? SCMP_ACT_KILL_PROCESS
                          : conditions                ? SCMP_ACT_ERRNO(EPERM)
                                                      : SCMP_ACT_ERRNO(strtol(rule, NULL, 10));
  const struct scmp_arg_cmp executes = {2, SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC};
  scmp_filter_ctx filter = seccomp_init(allows ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ALLOW);
  // A list has the calls of other architectures too.
  for (char* name = strtok(calls, ","); name != NULL; name = strtok(NULL, ","))
    seccomp_rule_add_array(filter, action, seccomp_syscall_resolve_name(name), conditions,
                           &executes);
  return seccomp_load(filter);
}

int main(int argc, char** argv) {
  int at = 1;
  while (at + 1 < argc && strcmp(argv[at], "--") != 0 && install(argv[at], argv[at + 1]) == 0)
    at += 2;
  if (at + 1 < argc && strcmp(argv[at], "--") == 0) execvp(argv[at + 1], argv + at + 1);
  perror("confine");
  return 125;
}
