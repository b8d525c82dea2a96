// Does what each line of its input says, and answers "done", so that a test decides when.

#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#include <weft/trace.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>

namespace {

unsigned next_number = 0;

void tick(long count) {
  for (long i = 0; i < count; ++i) {
    WEFT_EVENT("test:tick", (writer, 0U), (n, next_number));
    ++next_number;
  }
}

void move_to_cpu(long cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) std::abort();
}

void obey(std::string_view verb, long number) {
  if (verb == "tick") {
    tick(number);
  } else if (verb == "span") {
    WEFT_SPAN("test:work", (ms, number));
    std::this_thread::sleep_for(std::chrono::milliseconds(number));
  } else if (verb == "text") {
    const std::string text(number, 'x');
    WEFT_EVENT("test:text", (text, text));
  } else if (verb == "sleep") {
    std::this_thread::sleep_for(std::chrono::milliseconds(number));
  } else if (verb == "save") {
    for (long i = 0; i < number; ++i) weft_save();
  } else if (verb == "cpu") {
    move_to_cpu(number);
  } else if (verb == "name") {
    pthread_setname_np(pthread_self(), ("name" + std::to_string(number)).c_str());
  } else if (verb == "raise") {
    std::signal(static_cast<int>(number), SIG_DFL);
    std::raise(static_cast<int>(number));
  } else if (verb == "exit") {
    std::exit(static_cast<int>(number));
  } else {
    std::abort();
  }
}

}  // namespace

int main() {
  char verb[16];
  long number = 0;
  while (std::scanf("%15s %ld", verb, &number) == 2) {
    obey(verb, number);
    std::printf("done %d\n", getpid());
    std::fflush(stdout);
  }
}
