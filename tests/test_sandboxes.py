"""Programs in sandboxes and under sanitizers."""

from pathlib import Path

from recordings import AWKWARD, NO_RSEQ, SHARED, compile_program, named, record, total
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
    compile_program("gcc", NO_WIPE_ON_FORK, "-shared", "-fPIC", output="shim.so")
    record("env", f"LD_PRELOAD={Path('shim.so').resolve()}", AWKWARD, "closed_descriptors")
    marks = named(events(), "test:mark")
    assert [mark["pid"] for mark in marks] == [mark["fields"]["pid"] for mark in marks]
    assert len({mark["pid"] for mark in marks}) == 2


@not_sanitized
def test_a_program_under_thread_sanitizer_gets_no_report():
    compile_program("gcc", "emit.c", "-fsanitize=thread", *SHARED)
    fixed_addresses = ["setarch", "--addr-no-randomize"]
    record("--memory", "64K", *NO_RSEQ, *fixed_addresses, "./program", 8, 2000)
    assert total() == 16000
