"""Running `weft stream`, and reading what it prints."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time

from recordings import status_of
from support import BIN, WEFT

WORKLOAD = BIN / "live_workload"
PATIENCE = 240


@contextlib.contextmanager
def streaming(*arguments, **options):
    """A running stream in a process group of its own, which is killed if a test hangs."""
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    command = [str(word) for word in (WEFT, "stream", "--format", "json", *arguments)]
    with subprocess.Popen(
        command, text=True, bufsize=1, start_new_session=True, **{**pipes, **options}
    ) as process:

        def kill():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        started = time.monotonic()
        watchdog = threading.Timer(PATIENCE, kill)
        watchdog.start()
        try:
            yield process
            assert time.monotonic() - started < PATIENCE, "it ended only because it was killed"
        finally:
            watchdog.cancel()
            kill()


def next_event(process):
    return json.loads(process.stdout.readline())


def rest(process):
    return [json.loads(line) for line in process.stdout]


def check_order(lines):
    """Every line is in time order, or is marked as late and is not."""
    latest = 0
    for line in lines:
        assert (line["ts"] < latest) == line.get("late", False), line
        latest = max(latest, line["ts"])


def private_kb(process):
    return int(status_of(process.pid, "RssAnon"))


def summary_of(stderr):
    counts = re.search(r"weft: ([\d,]+) events?, ([\d,]+) lost", stderr)
    return [int(count.replace(",", "")) for count in counts.groups()]
