"""Runs a command under a private LTTng-UST session daemon, which never touches the kernel.

    python3 bench/lttng.py DIRECTORY EVENTS    records a trace of that many events
    python3 bench/lttng.py DIRECTORY GLOBS COMMAND...    records those of a command's tracepoints
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, Word, cpu_seconds_of, run

WRITER = BIN / "bench_write_lttng"
BENCH_EVENTS = "bench:ints,bench:text,bench:begin,bench:end"


@dataclass
class Recorded:
    output: str
    daemon_cpu_seconds: float
    lost: int


def available() -> bool:
    return WRITER.exists() and shutil.which("lttng-sessiond") is not None


def record(
    directory: Path, *command: Word, block: bool = False, events: str = BENCH_EVENTS
) -> Recorded:
    """Records the events of those globs, with the vtid context and 32 MiB a CPU."""
    # Root's daemon uses fixed paths, so it gets its own; any other user's follows LTTNG_HOME.
    private = ["unshare", "--mount", "--ipc", "--net"] if os.geteuid() == 0 else []
    mode = "block" if block else "discard"
    arguments: list[Word] = ["--inside", directory, mode, events, *command]
    result = run(*private, sys.executable, __file__, *arguments, keep_output=True)
    return Recorded(**json.loads(result.output))


def record_events(directory: Path, events: int) -> None:
    """A trace of exactly that many events with two ints."""
    record(directory, WRITER, "rate", 0, events, block=True)


def _lttng(*arguments: Word) -> str:
    return run("lttng", "--no-sessiond", *arguments, keep_output=True).output


def _daemon_cpu_seconds(daemon: int) -> float:
    tasks = Path(f"/proc/{daemon}/task").iterdir()
    consumers = [int(pid) for task in tasks for pid in (task / "children").read_text().split()]
    return sum(cpu_seconds_of(pid) for pid in [daemon, *consumers])


def _record_inside(directory: str, block: bool, events: str, command: list[str]) -> Recorded:
    if os.geteuid() == 0:
        for path in ("/dev/shm", "/run"):
            run("mount", "-t", "tmpfs", "tmpfs", path)
    os.environ["LTTNG_UST_ALLOW_BLOCKING"] = "1"
    os.environ["LTTNG_UST_REGISTER_TIMEOUT"] = "60000"  # A busy machine would lose the start.
    daemon = subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"])
    try:
        for _ in range(200):
            with contextlib.suppress(RuntimeError):
                _lttng("create", "bench", "--output", directory)
                break
            time.sleep(0.05)
        blocking = ["--blocking-timeout=inf"] if block else []
        _lttng("enable-channel", "-u", "--subbuf-size=1M", "--num-subbuf=32", *blocking, "ring")
        _lttng("add-context", "-u", "-c", "ring", "-t", "vtid")
        _lttng("enable-event", "-u", "-c", "ring", events)
        _lttng("start")
        if events == BENCH_EVENTS:
            run(WRITER, "rate", 0, 0)  # The first program has the buffers allocated.
        before = _daemon_cpu_seconds(daemon.pid)
        output = run(*command, keep_output=True).output
        _lttng("stop")
        used = _daemon_cpu_seconds(daemon.pid) - before
        lost = int(_lttng("list", "bench").split("Discarded events:")[1].split()[0])
        _lttng("destroy")
        return Recorded(output, used, lost)
    finally:
        daemon.terminate()
        daemon.wait()


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        with tempfile.TemporaryDirectory() as os.environ["LTTNG_HOME"]:
            recorded = _record_inside(
                sys.argv[2], sys.argv[3] == "block", sys.argv[4], sys.argv[5:]
            )
        print(json.dumps(vars(recorded)))
    elif len(sys.argv) > 3:
        record(Path(sys.argv[1]).resolve(), *sys.argv[3:], block=True, events=sys.argv[2])
    else:
        record_events(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
