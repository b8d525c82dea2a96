"""The pytest plugin with the `vm` and `nested` fixtures. Only `Machine.sh` runs in the guest."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from support import BIN, events

from . import VERSIONS, Guest, Result, Unavailable
from .nested import Nested
from .shell import prelude
from .traces import Line, check_agreement

PRELUDE = prelude(BIN)

# The main buffer grows to its stated size at anyone's first use of ftrace.
TRACEFS_STATE = """
cd $T
ls instances; ls /run/weft-ftrace 2> /dev/null || true
sed 's/.*expanded: 1408.*/1410/' buffer_size_kb
grep -s '' tracing_on current_tracer trace_clock tracing_cpumask trace_options buffer_percent \
    buffer_subbuf_size_kb set_event set_*pid set_ftrace_filter set_ftrace_notrace \
    set_graph_function max_graph_depth options/func_stack_trace enabled_functions \
    events/{sched/sched_switch,syscalls/sys_enter_lseek}/{filter,trigger} || true
"""


class Machine:
    """A guest that boots when first used, and again if a test brought it down."""

    def __init__(self, version: str, cpus: int = 2):
        self.version = version
        self._cpus = cpus
        self._guest: Guest | None = None

    @property
    def guest(self) -> Guest:
        if not self._guest or not self._guest.alive:
            try:
                # Linux 6.1 counts the extra CPU as possible, and it is never online.
                self._guest = Guest(self.version, self._cpus, possible_cpus=self._cpus + 1)
            except Unavailable as reason:
                pytest.skip(f"no Linux {self.version} guest: {reason}")
        return self._guest

    def close(self) -> None:
        if self._guest:
            self._guest.close()

    def sh(self, script: str, status: int = 0) -> Result:
        result = self.guest.run(PRELUDE + script, timeout=240)
        assert result.status == status, result
        return result

    def tracefs(self) -> str:
        return self.sh(TRACEFS_STATE).stdout

    def fetch(self, name: str = "trace.weft") -> Path:
        """Copies a trace here, and checks that trace-cmd and weft print the same of it."""
        path = self.guest.fetch(name, Path.cwd())
        for file in [path] if path.is_file() else sorted(path.rglob("kernel.dat")):
            check_agreement(file)
        return path

    def read(self, name: str = "trace.weft") -> list[Line]:
        return list(events(self.fetch(name)))


@pytest.fixture(scope="session", params=VERSIONS, name="booted")
def booted_fixture(request: pytest.FixtureRequest) -> Iterator[Machine]:
    machine = Machine(request.param)
    yield machine
    machine.close()


@pytest.fixture(name="vm")
def vm_fixture(booted: Machine) -> Iterator[Machine]:
    """An empty /scratch. The test fails unless it leaves tracefs as it found it."""
    booted.sh("rm -rf /scratch/*")
    before = booted.tracefs()
    yield booted
    after = booted.tracefs()
    if after != before:
        booted.close()
    assert after == before


@pytest.fixture(scope="session", name="nested")
def nested_fixture() -> Iterator[Nested]:
    """A boot is costly, and ctest gives each test file a process. So every test that needs this
    is in test_nested.py, or is imported there."""
    try:
        nested = Nested(BIN)
    except Unavailable as reason:
        pytest.skip(f"no nested guest: {reason}")
    yield nested
    nested.close()
