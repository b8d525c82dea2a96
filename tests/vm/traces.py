"""Checks on the traces that guests record."""

import re
from pathlib import Path
from typing import Any

from support import run, weft

# The lseek calls of kernel_workload, whose descriptors are negative.
SEEKS = "-e sys_enter_lseek -f 'fd > 1000000'"

Line = dict[str, Any]


def check_agreement(file: Path) -> None:
    theirs = run("trace-cmd", "report", "-t", "-i", file).stdout.split("\n")
    ours = weft("report", "-t", "-i", file).stdout.split("\n")
    for our_line, their_line in zip(ours, theirs):
        if our_line != their_line:
            (our_ns, our_text), (their_ns, their_text) = map(without_time, (our_line, their_line))
            assert our_text == their_text and abs(our_ns - their_ns) <= 1, (our_line, their_line)
    assert len(ours) == len(theirs), (len(ours), len(theirs))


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
            assert numbers([line]) == [expected], (line, expected)
            expected += 1
    assert expected == count, (expected, count)
    return len(seeks(lines))
