"""Programs in sandboxes and under sanitizers."""

from recordings import AWKWARD, SHARED, compile_program, named, preloading, record, total
from support import events, not_sanitized

NO_WIPE_ON_FORK = """
#include <errno.h>
int madvise(void* address, size_t size, int advice) {
  (void)address, (void)size, (void)advice;
  errno = EINVAL;
  return -1;
}
"""


@not_sanitized
def test_a_forked_child_is_itself_without_wipe_on_fork():
    record(*preloading(NO_WIPE_ON_FORK), AWKWARD, "closed_descriptors")
    marks = named(events(), "test:mark")
    assert [mark["pid"] for mark in marks] == [mark["fields"]["pid"] for mark in marks]
    assert len({mark["pid"] for mark in marks}) == 2


@not_sanitized
def test_a_program_under_thread_sanitizer_gets_no_report():
    # The second site finds the description that the first wrote, and only libweft orders the two.
    source = """#include <pthread.h>
    #include <unistd.h>
    static void* later(void* none) { usleep(100000); WEFT_EVENT("a:twice"); return none; }
    int main(void) {
      pthread_t thread;
      pthread_create(&thread, NULL, later, NULL);
      WEFT_EVENT("a:twice");
      return pthread_join(thread, NULL);
    }
    """
    compile_program("gcc", source, "-fsanitize=thread", *SHARED)
    record("setarch", "--addr-no-randomize", "./program")
    assert total() == 2
