// Prints its pid, and then the number and value of each signal that it gets. It writes an event for
// each byte of its input, and exits with 7 at the end of that.

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <weft/trace.h>

// It runs only inside poll() and read(), where printing is safe.
static void print(int number, siginfo_t* info, void* context) {
  (void)context;
  char line[32];
  const int value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
  const int size = snprintf(line, sizeof line, "%d %d\n", number, value);
  if (write(STDOUT_FILENO, line, size) != size) _exit(1);
}

int main(void) {
  sigset_t all;
  sigset_t none;
  sigfillset(&all);
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &all, NULL);
  const struct sigaction action = {
      .sa_sigaction = print, .sa_mask = all, .sa_flags = SA_SIGINFO | SA_RESTART};
  for (int number = 1; number <= SIGRTMAX; ++number) sigaction(number, &action, NULL);
  dprintf(STDOUT_FILENO, "%d\n", getpid());
  for (char byte = 0;;) {
    sigprocmask(SIG_SETMASK, &none, NULL);
    // ThreadSanitizer holds a signal back while read() waits, but not while poll() does.
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) < 0) continue;
    const ssize_t size = read(STDIN_FILENO, &byte, 1);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (size != 1) return 7;
    WEFT_EVENT("test:byte");
  }
}
