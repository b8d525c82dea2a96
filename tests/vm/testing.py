"""What the tests that run in a guest share. Only `Machine.sh` runs there; traces are read here."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from support import BIN, events, run, weft

from . import VERSIONS, Guest, Result, Unavailable

# The lseek calls of kernel_workload, whose descriptors are negative.
SEEKS = "-e sys_enter_lseek -f 'fd > 1000000'"

PRELUDE = f"""
set -e
PATH={BIN}:$PATH
T=/sys/kernel/tracing
until_true() {{ for _ in $(seq 1200); do eval "$1" && return; sleep 0.1; done; return 99; }}
# Records in the background until `finish`. Sets $recorder, and returns once events flow.
begin() {{
    rm -f ready done
    weft record "$@" -- sh -c 'echo $$ > ready; until [ -e done ]; do sleep 0.1; done' &
    recorder=$!
    until_true '[ -s ready ]'
}}
finish() {{ touch done; wait $recorder; }}
"""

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

Line = dict[str, Any]


class Machine:
    """A guest that boots when first used, and again if a test brought it down."""

    def __init__(self, version: str):
        self.version = version
        self._guest: Guest | None = None

    @property
    def guest(self) -> Guest:
        if not self._guest or not self._guest.alive:
            try:
                # The third CPU is never online.
                self._guest = Guest(self.version, cpus=2, possible_cpus=3)
            except Unavailable as reason:
                pytest.skip(f"no Linux {self.version} guest: {reason}")
        return self._guest

    def close(self) -> None:
        if self._guest:
            self._guest.close()

    def sh(self, script: str, status: int = 0) -> Result:
        result = self.guest.run(PRELUDE + script)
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


def check_agreement(file: Path) -> None:
    theirs = run("trace-cmd", "report", "-t", "-i", file).stdout.split("\n")
    ours = weft("report", "-t", "-i", file).stdout.split("\n")
    assert len(ours) == len(theirs)
    for our_line, their_line in zip(ours, theirs):
        if our_line != their_line:
            (our_ns, our_text), (their_ns, their_text) = map(without_time, (our_line, their_line))
            assert our_text == their_text
            assert abs(our_ns - their_ns) <= 1, (our_line, their_line)


def without_time(line: str) -> tuple[int, str]:
    # trace-cmd 3.1.6 has the letters of old kernels for a task's state.
    line = re.sub(r"\] \S+ ==> ", "] ==> ", line)
    time = re.search(r" +(\d+)\.(\d{9}):", line)
    return (int(time[1] + time[2]), line.replace(time[0], "", 1)) if time else (0, line)


def seeks(lines: list[Line]) -> list[Line]:
    return [line for line in lines if line.get("name") == "syscalls:sys_enter_lseek"]


def numbers(lines: list[Line]) -> list[int]:
    return [as_integer(line["fields"]["offset"]) for line in seeks(lines)]


def as_integer(value: int | str) -> int:
    return int(value, 16) if isinstance(value, str) else value


def check_accounted_for(lines: list[Line], count: int) -> int:
    """Checks that each seek of one CPU is there or inside a loss. Returns how many are there."""
    expected = 0
    for line in lines:
        if line["kind"] == "lost":
            expected += line["fields"]["count"]
        else:
            assert numbers([line]) == [expected]
            expected += 1
    assert expected == count
    return len(seeks(lines))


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
