// What `called plugin` loads.

#include <unistd.h>

extern "C" [[gnu::noinline]] int plugin_work(int number) {
  return number + (getpid() > 0 ? 1 : 0);
}

[[gnu::constructor]] static void start_plugin() {
  volatile int result = plugin_work(0);
  (void)result;
}
