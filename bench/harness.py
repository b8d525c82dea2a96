"""What the benchmarks share: where things are, timing a command, and the table."""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("WEFT_BUILD", ROOT / "build/release")).resolve() / "bin"
WEFT = BIN / "weft"
PYTHON = "/usr/bin/python3"  # for which the build has the Python package
SAMPLES = Path(os.environ.get("WEFT_SAMPLES", ROOT.parent / "shared/traces"))

Word = str | int | Path


@dataclass
class Run:
    seconds: float
    cpu_seconds: float  # with the children that it waited for
    peak_bytes: int
    output: str
    status: int


def run(*command: Word, keep_output: bool = False, statuses: tuple[int, ...] = (0,)) -> Run:
    """Runs and times a command. Its output goes to /dev/null unless it is kept."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=output if keep_output else subprocess.DEVNULL,
            stderr=errors,
        )
        _, raw_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(raw_status)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in statuses:
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{errors.read()}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Run(seconds, cpu_seconds, usage.ru_maxrss * 1024, output.read(), process.returncode)


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each measure. They take turns, so that noise hits all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples)]


def cpu_seconds_of(pid: int) -> float:
    """What the live threads of a running process have used so far."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


@contextlib.contextmanager
def scratch_directory() -> Iterator[Path]:
    """A temporary working directory."""
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as path, contextlib.chdir(path):
        yield Path(path)


class Table:
    """Prints Markdown rows as they are measured."""

    def __init__(self, title: str) -> None:
        print(f"\n## {title}\n\n| Measure | Result | Target | Met |\n|---|---|---|---|", flush=True)

    def row(self, measure: str, result: str, target: str = "", met: bool | None = None) -> None:
        verdict = "" if met is None else "yes" if met else "NO"
        print(f"| {measure} | {result} | {target} | {verdict} |", flush=True)
