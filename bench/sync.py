"""How well peers' clocks are matched, and how long that takes. Usage: sync.py [ROUNDS]"""

import bisect
import importlib
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from harness import BIN, ROOT, WEFT, Table, run, scratch_directory

SECONDS = 3
REPLIES = 600
FLOOD = f"{BIN}/live_workload flood 1 1000000000 1000000"
LINKS = {"vsock": 100, "a LAN": 1000, "a WAN": 30_000}  # round trips in µs

# The recorder, its agent's port, its options, and the file with the agent's events.
RECORDERS = [
    ("weft", 900, "-o trace.weft", "trace.weft/peers/*/kernel.dat"),
    ("trace-cmd", 901, "--notimeout -o trace.dat", "trace-*.dat"),
]


def time_added(table: Table) -> None:
    for link, round_trip in LINKS.items():
        shared, own = (
            float(run(BIN / "bench_sync", 40, clocks, round_trip, keep_output=True).output)
            for clocks in ("shared", "per-cpu")
        )
        table.row(
            f"Time that sync adds, 40 CPUs, {link} ({round_trip:,} µs round trip, simulated)",
            f"{shared:.2f} s; {own:.2f} s if each CPU has its own clock",
            "under 1 s",
            max(shared, own) < 1,
        )


def between_namespaces(table: Table, rounds: int) -> None:
    module = importlib.import_module("hosts")
    for link, is_flooded in ("a pipe", False), ("ssh", False), ("ssh", True):
        marks = []
        for _ in range(rounds):
            with scratch_directory() as directory, module.Hosts(directory, BIN, 1000) as hosts:
                if is_flooded:
                    hosts.start(*hosts.far, "sh", "-c", f"echo ready; exec {FLOOD}")
                rally = module.Rally(hosts, hosts.via_ssh() if link == "ssh" else hosts.via_pipe())
                rally.await_replies(REPLIES)
                marks += [mark for mark in rally.finish() if mark.is_far]
        # The far end of what the true time may be, so this errs on the high side.
        error = statistics.median(max(m.ts - m.earliest, m.latest - m.ts) for m in marks) / 1000
        bound = statistics.median(mark.error_ns for mark in marks) / 1000
        table.row(
            f"Median ptp error between namespaces, through {link}"
            + (", beside 1 M events/s" if is_flooded else ""),
            f"{error:.2f} µs, with a bound of {bound:.1f} µs",
            "under 5 µs",
            error < 5,
        )


def offset_at(samples: list[dict[str, int]], time: int) -> float:
    later = bisect.bisect([sample["time"] for sample in samples], time, 1, len(samples) - 1)
    a, b = samples[later - 1], samples[later]
    return a["offset"] + (b["offset"] - a["offset"]) * (time - a["time"]) / (b["time"] - a["time"])


def errors_on_loopback(
    guest: Any, recorder: str, port: int, options: str, file: str
) -> list[float]:
    """Both sides read one clock, so whatever an event is shifted by is error."""
    events = "-C mono -e sched_switch"
    result = guest.run(
        f"""set -e; PATH={BIN}:$PATH; rm -rf trace* peer.dat agent.log; modprobe vsock_loopback
        stdbuf -oL {recorder} agent -p {port} > agent.log 2>&1 &
        trap "kill $!" EXIT
        until grep -qsi listening agent.log; do sleep 0.1; done
        {recorder} record {options} {events} -A 1:{port} {events} sleep {SECONDS}
        cp {file} peer.dat""",
        timeout=300,
    )
    if result.status != 0:
        raise RuntimeError(f"{recorder} failed:\n{result.stderr}")
    path = guest.fetch("peer.dat", Path.cwd())
    clocks = run(WEFT, "dump", "--format", "json", path, keep_output=True).output
    samples = {own["cpu"]: own["samples"] for own in json.loads(clocks)["peers"][0]["cpus"]}
    lines = run(WEFT, "report", "--format", "json", "--raw-ts", path, keep_output=True).output
    return [
        abs(offset_at(samples.get(None) or samples[event["cpu"]], event["ts"])) / 1000
        for event in map(json.loads, lines.splitlines())
    ]


def beside_trace_cmd(table: Table, rounds: int) -> None:
    vm = importlib.import_module("vm")
    errors: list[list[float]] = [[], []]
    with scratch_directory(), vm.Guest(vm.USUAL) as guest:
        for _ in range(rounds):
            for found, recorder in zip(errors, RECORDERS):
                found += errors_on_loopback(guest, *recorder)
    ours, theirs = (statistics.median(found) for found in errors)
    table.row(
        "Median ptp error over vsock in an emulated guest, where the true offset is 0",
        f"{ours:.2f} µs against trace-cmd's {theirs:.2f}: {ours / theirs:.2f} ×",
        "at most 0.5 ×",
        ours <= theirs / 2,
    )


def main() -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    table = Table("Clock synchronisation")
    time_added(table)
    for measure, module in (between_namespaces, "hosts"), (beside_trace_cmd, "vm"):
        try:
            measure(table, rounds)
        except importlib.import_module(module).Unavailable as reason:
            table.row(measure.__name__.replace("_", " "), f"skipped: {reason}")


if __name__ == "__main__":
    main()
