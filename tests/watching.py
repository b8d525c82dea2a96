"""Recording programs/slow.cpp, and checking the places that `why` finds in it."""

import functools
import os
import subprocess

import pytest
from recordings import record
from support import BIN, ROOT, WEFT, run
from why_support import why

SLOW = BIN / "slow"
SOURCE = (ROOT / "tests/programs/slow.cpp").read_text().splitlines()
WITHOUT_PERF = [BIN / "bench_without_perf"]
FUNCTIONS = {"get": "Cache::get", "touch": "touch_pages"}


@functools.cache
def diagnosis():
    return subprocess.run([WEFT, "doctor"], capture_output=True, text=True).stdout


def doctor_says(words):
    return words in diagnosis()


needs_stacks = pytest.mark.skipif(doctor_says("no stacks"), reason="stacks are forbidden here")
needs_perf = pytest.mark.skipif(not doctor_says("perf covers"), reason="perf is refused here")
needs_attached_stacks = pytest.mark.skipif(doctor_says("Yama"), reason="Yama forbids it")


def watch(what, ms=100, *options, command=(), argument=()):
    """The slowest span's answer, with perf refused."""
    run(*WITHOUT_PERF, WEFT, "record", "--replace", *options, *command, SLOW, what, ms, *argument)
    return why("--span", "test:slow")[0]


def watch_with_perf(what, ms=100):
    record(SLOW, what, ms)
    return why()[0]


def first_cause(answer):
    """Other tests may take the CPU meanwhile."""
    return next(cause for cause in answer["causes"] if cause["kind"] != "preempted")


def assert_is_at(stack, mark):
    """The stack has the line of slow.cpp that ends with that comment, and goes on to its end."""
    (line,) = [number for number, text in enumerate(SOURCE, 1) if text.endswith(f"// {mark}")]
    places = [(one["function"], os.path.basename(one["file"]), one["line"]) for one in stack]
    assert (FUNCTIONS.get(mark, mark), "slow.cpp", line) in places, places
    assert stack[-1]["function"] == "_start" or stack[-1]["module"] == "libc.so.6", places
