"""Records the kernel with weft and with trace-cmd, in one guest, with the same events and buffers.

The guest is emulated, so only the ratios mean anything. Usage: kernel.py [6.1|6.12]
"""

import importlib
import json
import statistics
import sys
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from harness import BIN, ROOT, WEFT, Table, run, scratch_directory

ROUNDS = 3
RECORDERS = ["weft", "trace-cmd"]
CALLS = 200_000
FLOOD = "-e sys_enter_lseek -f 'fd > 1000000'"


@dataclass
class Recording:
    seconds: float
    recorder_cpu_seconds: float
    peak_kb: float
    file_bytes: float
    events: float


def record(guest: Any, recorder: str, options: str, command: str) -> Recording:
    """The recorder's CPU time is that of the whole run, less its command's."""
    result = guest.run(
        f"""PATH={BIN}:$PATH; rm -f t.dat*; export TIMEFORMAT='%R %U %S'
        {{ time busybox time -f %M -o peak {recorder} record -o t.dat {options} \
            bash -c '{{ time {{ {command}; }}; }} 2> inner' > log 2>&1; }} 2> outer &&
        cat outer inner peak || {{ cat log; false; }}"""
    )
    if result.status != 0:
        raise RuntimeError(f"{recorder} failed:\n{result.stdout}")
    seconds, user, system, _, own_user, own_system, peak = map(float, result.stdout.split())
    file = guest.fetch("t.dat", Path.cwd())
    stats = json.loads(run(WEFT, "stats", "--format", "json", file, keep_output=True).output)
    cpu_seconds = user + system - own_user - own_system
    return Recording(seconds, cpu_seconds, peak, file.stat().st_size, stats["events"])


def compare(guest: Any, options: str, command: str) -> list[Recording]:
    """weft's medians, and trace-cmd's."""
    rounds = [[record(guest, name, options, command) for name in RECORDERS] for _ in range(ROUNDS)]
    return [
        Recording(*(statistics.median(column) for column in zip(*map(astuple, recordings))))
        for recordings in zip(*rounds)
    ]


def ratio_row(table: Table, name: str, ours: float, theirs: float, unit: str, most: float) -> None:
    result = f"{ours:,.2f} {unit} against {theirs:,.2f}: {ours / theirs:.3f} ×"
    table.row(name, result, f"at most {most} ×", ours <= most * theirs)


def flood(calls: int) -> str:
    return f"taskset 1 kernel_workload seek {calls} & taskset 2 kernel_workload seek {calls}; wait"


def measure(guest: Any) -> None:
    table = Table(f"Kernel recording beside trace-cmd, in Linux {guest.version}")
    ours, theirs = compare(guest, "-e sched_switch", "true")
    ratio_row(table, "Recording `true`", ours.seconds, theirs.seconds, "s", 0.5)
    sizes = ours.file_bytes / 1024, theirs.file_bytes / 1024
    ratio_row(table, "A short scheduler trace", *sizes, "KiB", 0.2)

    for buffer_kb in (128, 4096):
        ours, theirs = compare(guest, f"{FLOOD} -b {buffer_kb}", flood(CALLS))
        lost, their_lost = 2 * CALLS - ours.events, 2 * CALLS - theirs.events
        result = f"{lost:,.0f} against {their_lost:,.0f}, of {2 * CALLS:,}"
        table.row(f"Lost in a flood, -b {buffer_kb}", result, "no more", lost <= their_lost)
        times = ours.recorder_cpu_seconds, theirs.recorder_cpu_seconds
        ratio_row(table, f"Recorder CPU in that flood, -b {buffer_kb}", *times, "s", 1)

    longer = record(guest, "weft", f"{FLOOD} -b 4096", flood(10 * CALLS))
    peaks = longer.peak_kb / 1024, ours.peak_kb / 1024
    ratio_row(table, "weft's peak memory at ten times the length", *peaks, "MiB", 1.1)


def main() -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    vm = importlib.import_module("vm")
    try:
        with scratch_directory(), vm.Guest((sys.argv[1:] or [vm.USUAL])[-1]) as guest:
            measure(guest)
    except vm.Unavailable as reason:
        print(f"\nKernel recording is skipped: {reason}")


if __name__ == "__main__":
    main()
