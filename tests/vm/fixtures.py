"""The pytest plugin with the `vm` and `nested` fixtures. Only `Machine.sh` runs in the guest."""

import os
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import pytest
from support import BIN, events

from . import USUAL, VERSIONS, Guest, GuestFailed, Result, Unavailable
from .nested import Nested
from .shell import prelude
from .traces import Line, check_agreement

PRELUDE = prelude(BIN)
MOST_BOOTS = 5

# The main buffer grows to its stated size at anyone's first use of ftrace.
TRACEFS_STATE = """
cd $T
ls instances; ls /run/weft-ftrace 2> /dev/null || true
sed 's/.*expanded: 1408.*/1410/' buffer_size_kb
grep -s '' tracing_on current_tracer trace_clock tracing_cpumask trace_options buffer_percent \
    buffer_subbuf_size_kb set_event set_*pid set_ftrace_filter set_ftrace_notrace \
    set_graph_function max_graph_depth options/func_stack_trace enabled_functions kprobe_events \
    uprobe_events \
    events/{sched/sched_switch,syscalls/sys_enter_lseek}/{filter,trigger} || true
"""


def do_without(message: str) -> NoReturn:
    """A run that is meant to be complete must not pass without its kernel tests."""
    if os.environ.get("WEFT_NEEDS_GUESTS"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


class Machine:
    """A guest that boots when first used, and again after a test has failed by bringing it down."""

    def __init__(self, version: str, cpus: int = 2):
        self.version = version
        self._cpus = cpus
        self._guest: Guest | None = None

    @property
    def guest(self) -> Guest:
        if not self._guest or self._guest.closed:
            try:
                self._guest = self._boot()
            except Unavailable as reason:
                do_without(f"no Linux {self.version} guest: {reason}")
        return self._guest

    def _boot(self) -> Guest:
        """A kernel that is held up while it measures the TSC gets a wrong rate, or gives it up."""
        for _ in range(MOST_BOOTS):
            start = time.monotonic()
            # Linux 6.1 counts the extra CPU as possible, and it is never online.
            guest = Guest(self.version, self._cpus, possible_cpus=self._cpus + 1)
            clocks = "cat /sys/devices/system/clocksource/*/current_clocksource /proc/uptime"
            source, uptime, _idle = guest.run(clocks).stdout.split()
            if source.startswith("tsc") and float(uptime) < 1.1 * (time.monotonic() - start):
                return guest
            guest.close()
        raise GuestFailed(f"Linux {self.version} has the clock {source}, at {uptime} s after boot")

    def close(self) -> None:
        if self._guest:
            self._guest.close()

    def sh(self, script: str, status: int = 0) -> Result:
        result = self.guest.run(PRELUDE + script, timeout=600)
        assert result.status == status, result
        return result

    def tracefs(self) -> str:
        return self.sh(TRACEFS_STATE).stdout

    @cached_property
    def tracefs_at_boot(self) -> str:
        return self.tracefs()

    def fetch(self, name: str = "trace.weft") -> Path:
        """Copies a trace here, and checks that trace-cmd and weft print the same of it."""
        path = self.guest.fetch(name, Path.cwd())
        for file in [path] if path.is_file() else sorted(path.rglob("kernel.dat")):
            check_agreement(file)
        return path

    def read(self, name: str = "trace.weft") -> list[Line]:
        return list(events(self.fetch(name)))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    def is_wanted(item: pytest.Item) -> bool:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("booted", USUAL) == USUAL:
            return True
        item.add_marker(pytest.mark.extended)
        return any(mark.kwargs.get("every_kernel") for mark in item.iter_markers("vm"))

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", params=list(dict.fromkeys([*VERSIONS, USUAL])), name="booted")
def booted_fixture(request: pytest.FixtureRequest) -> Iterator[Machine]:
    machine = Machine(request.param)
    yield machine
    machine.close()


@pytest.fixture(name="vm")
def vm_fixture(booted: Machine) -> Iterator[Machine]:
    """An empty /scratch. The test fails unless it leaves tracefs as it found it."""
    before = booted.tracefs_at_boot
    yield booted
    after = None
    try:
        after = booted.sh("rm -rf /scratch/*" + TRACEFS_STATE).stdout
        if after != before:
            # An agent may outlive its recorder, and be still cleaning up.
            after = booted.sh("until_true '! pgrep ^weft > /dev/null'" + TRACEFS_STATE).stdout
    finally:
        if after != before:
            booted.close()
    assert after == before


@pytest.fixture(scope="session", name="nested")
def nested_fixture() -> Iterator[Nested]:
    """A boot is costly, so every test that needs this is an extended one."""
    try:
        nested = Nested(BIN)
    except Unavailable as reason:
        do_without(f"no nested guest: {reason}")
    yield nested
    nested.close()
