"""Checks on the traces that guests record."""

import re
from pathlib import Path
from typing import Any

import kernelshark
from support import run, weft

# The lseek calls of kernel_workload, whose descriptors are negative.
SEEKS = "-e sys_enter_lseek -f 'fd > 1000000'"

Line = dict[str, Any]

TASK = re.compile(r"(.{16})-(\d+) +\[\d+\]")
MENTION = re.compile(r"(?:sched_(?:switch|wakeup|wakeup_new): +| ==> )(.*?):(\d+) \[")


def check_agreement(file: Path) -> None:
    theirs = run("trace-cmd", "report", "-t", "-i", file).stdout.split("\n")
    ours = weft("report", "-t", "-i", file).stdout.split("\n")
    # Each clock that a time goes through rounds it.
    check_same_lines(ours, theirs, 2 if "peers" in file.parts else 1, lead_of(file))
    if kernelshark.LIBRARY:
        times = [ts for ts, _ in kernelshark.entries(file)]
        assert times == sorted(times) and 0 not in times


def lead_of(file: Path | str) -> int:
    return kernelshark.LEAD_NS * ("WEFT_ORIGIN_OFFSET" in weft("dump", file, status=None).stdout)


def check_same_lines(ours: list[str], theirs: list[str], within_ns: int = 1, lead: int = 0) -> None:
    early = early_names(theirs)
    for our_line, their_line in zip(ours, theirs):
        if our_line == their_line:
            continue
        (our_ns, our_text), (their_ns, their_text) = map(without_time, (our_line, their_line))
        task = TASK.search(their_text)
        if task and (task[1].lstrip(), task[2]) in early:
            start, end = task.span(1)
            their_text = their_text[:start] + our_text[start:end] + their_text[end:]
        assert our_text == their_text, (our_line, their_line)
        assert abs(our_ns + lead - their_ns) <= within_ns, (our_line, their_line)
    assert len(ours) == len(theirs), (len(ours), len(theirs))


def early_names(lines: list[str]) -> set[tuple[str, str]]:
    """The names and tids that trace-cmd may prefer to those that the file lists.

    It sorts that list when it first needs a name, which it does not for the idle task. Until then,
    what its scheduler plugin sees is added even for a listed tid, and a search finds either entry.
    """
    names = set()
    for line in lines:
        if task := TASK.search(line):
            if task[2] != "0":
                break
            names.update(MENTION.findall(line))
    return names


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
