"""A transcript is commands of weft, each with the JSON that it printed and its exit status."""

import hashlib
import json
import os
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROMPT = "$ weft "
STATUS = "status "
LONGEST_TEXT = 200
# The keys of these objects come from the trace, so one more is a change.
NAMED_BY_THE_TRACE = ("fields", "by_name", "spans")
# Two answers that are each within 1% of the truth.
PERCENTILES = ("p50_ns", "p99_ns")
PERCENTILE_TOLERANCE = 0.0203


@dataclass(frozen=True)
class Step:
    command: str
    lines: list[Any]
    status: int


def unpack(archive: Path, directory: Path) -> None:
    with tarfile.open(archive) as tar:
        tar.extractall(directory)


def abridged(members: dict[str, Any]) -> dict[str, Any]:
    for key, value in members.items():
        if isinstance(value, str) and len(value) > LONGEST_TEXT:
            digest = hashlib.sha256(value.encode()).hexdigest()
            members[key] = f"<{len(value)} characters, SHA-256 {digest[:16]}>"
    return members


def play(weft: Path, command: str, directory: Path) -> Step:
    result = subprocess.run(
        [weft, *command.split()],
        cwd=directory,
        env=os.environ | {"TZ": "UTC"},
        stdout=subprocess.PIPE,
        timeout=120,
    )
    printed = result.stdout.splitlines() if "--format json" in command else []
    return Step(command, [json.loads(x, object_hook=abridged) for x in printed], result.returncode)


def write(path: Path, steps: list[Step]) -> None:
    with path.open("w") as file:
        for step in steps:
            lines = [json.dumps(line, separators=(",", ":")) for line in step.lines]
            print(PROMPT + step.command, *lines, f"{STATUS}{step.status}", sep="\n", file=file)


def read(path: Path) -> list[Step]:
    steps = []
    for text in ("\n" + path.read_text()).split("\n" + PROMPT)[1:]:
        command, *lines, status = text.splitlines()
        steps.append(Step(command, [*map(json.loads, lines)], int(status.removeprefix(STATUS))))
    return steps


def keeps(now: Any, released: Any, key: str = "") -> bool:
    """Whether `now` says all that `released` says. It may have more keys of weft's own."""
    if isinstance(released, dict):
        return (
            isinstance(now, dict)
            and (key not in NAMED_BY_THE_TRACE or len(now) == len(released))
            and all(name in now and keeps(now[name], it, name) for name, it in released.items())
        )
    if isinstance(released, list):
        return (
            isinstance(now, list) and len(now) == len(released) and all(map(keeps, now, released))
        )
    if key in PERCENTILES and isinstance(now, int) and isinstance(released, int):
        return abs(now - released) <= PERCENTILE_TOLERANCE * released
    return isinstance(now, bool) == isinstance(released, bool) and bool(now == released)
