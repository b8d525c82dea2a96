"""Kernels that lack something libweft would use."""

from pathlib import Path

from recordings import AWKWARD, compile_program, named, record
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
