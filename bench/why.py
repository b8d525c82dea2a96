#!/usr/bin/env python3
"""Times `why` beside `stats`, on a recording of a busy server with its kernel's events."""

import argparse
import importlib
import json
import statistics
import struct
import sys
from pathlib import Path

from harness import ROOT, WEFT, Table, Word, run, scratch_directory
from read_traces import EVENT, HEADER, METADATA, PACKET_NS

sys.path.append(str(ROOT / "tests"))
# Imported by name, since the tests have no type annotations.
scripted = importlib.import_module("scripted_kernel")
timelines = importlib.import_module("timelines")

MB = 10**6
MS = 10**6
PAGE = 4096
CPUS = 4
ROUNDS = 5
STEP_MS = 0.125
SPANS = ("request", "lock", "compact", "main")
Mark = tuple[float, int, str, bool]  # time in ms, thread, span, whether it is the end


def one_period(dat: Path) -> list[list[Mark]]:
    """Writes the kernel's events for one packet's time, and returns each CPU's span events.

    On each CPU a worker and a client take turns. The first worker waits once for a compactor.
    """
    kernel = scripted.Kernel({tid: f"thread{tid}" for tid in range(1, 2 * CPUS + 2)}, CPUS)
    kernel.version = 6
    compactor = 2 * CPUS + 1
    marks: list[list[Mark]] = [[] for _ in range(CPUS)]
    for cpu in range(CPUS):
        worker, client = 2 * cpu + 1, 2 * cpu + 2
        now = STEP_MS
        kernel.resume(now, cpu, worker)
        while now < PACKET_NS / MS - 3 * STEP_MS:
            stalls = cpu == 0 and now == 50
            other, wait = (compactor, 30) if stalls else (client, STEP_MS / 2)
            marks[cpu] += [(now, worker, "request", False), (now + 0.001, worker, "lock", False)]
            kernel.wake(now + 0.002, cpu, other, cpu)
            kernel.enter(now + 0.003, cpu, "futex")
            kernel.resume(now + 0.004, cpu, other, scripted.ASLEEP)
            if stalls:
                marks[cpu] += [(now + 0.005, other, "compact", False)]
                marks[cpu] += [(now + wait, other, "compact", True)]
            kernel.wake(now + wait + 0.001, cpu, worker, cpu)
            kernel.enter(now + wait + 0.002, cpu, "read")
            kernel.resume(now + wait + 0.003, cpu, worker, scripted.ASLEEP)
            marks[cpu] += [(now + wait + 0.004, worker, name, True) for name in ("lock", "request")]
            now += STEP_MS + stalls * wait
        kernel.run(now, cpu, 0)
    kernel.write(dat)
    return marks


def repeat_pages(dat: Path, periods: int) -> None:
    data = dat.read_bytes()
    table = data.index(b"flyrecord\0") + 10
    extents = [struct.unpack_from("<QQ", data, table + 16 * cpu) for cpu in range(CPUS)]
    with open(dat, "wb") as file:
        file.write(data[: extents[0][0]])
        places = b""
        for start, size in extents:
            places += struct.pack("<QQ", file.tell(), periods * size)
            pages = bytearray(data[start : start + size])
            for shift in range(0, periods * PACKET_NS, PACKET_NS):
                for at in range(0, size, PAGE):
                    stamp = struct.unpack_from("<Q", data, start + at)[0]
                    struct.pack_into("<Q", pages, at, stamp + shift)
                file.write(pages)
        file.seek(table)
        file.write(places)


def write_spans(user: Path, marks: list[list[Mark]], periods: int) -> None:
    """The first worker is also in one span, bench:main, that lasts for the whole recording."""

    def encode(some: list[Mark]) -> bytes:
        words = (
            (round(ms * MS) << 5 | 2 * SPANS.index(name) + ends, tid)
            for ms, tid, name, ends in some
        )
        return b"".join(struct.pack("<Iiii", header, tid, 0, 0) for header, tid in words)

    user.mkdir()
    types = [(name, kind) for name in SPANS for kind in ("begin", "end")]
    declarations = (EVENT.format(i, *words) for i, words in enumerate(types))
    (user / "metadata").write_text(METADATA + "".join(declarations))
    for cpu in range(CPUS):
        usual = encode(marks[cpu])
        with open(user / f"cpu{cpu}", "wb") as stream:
            for period in range(periods):
                body, begin = usual, period * PACKET_NS
                if (cpu, period) == (0, 0):
                    body = encode([(STEP_MS, 1, "main", False)]) + body
                if (cpu, period) == (0, periods - 1):
                    body += encode([(marks[0][-1][0], 1, "main", True)])
                bits = 8 * (HEADER.size + len(body))
                end = begin + PACKET_NS - 1
                stream.write(HEADER.pack(0xC1FC1FC1, 0, begin, end, bits, bits, cpu) + body)


def events_in(path: Path) -> int:
    return int(
        json.loads(run(WEFT, "stats", "--format", "json", path, keep_output=True).output)["events"]
    )


def write_recording(path: Path, events: int) -> None:
    timelines.write_recording(path, has_kernel=True, cpu_count=CPUS)
    marks = one_period(path / "kernel.dat")
    periods = -(-events // (events_in(path) + sum(map(len, marks))))
    repeat_pages(path / "kernel.dat", periods)
    write_spans(path / "user", marks, periods)


def check_answer(path: Path) -> None:
    words = ["why", "--format", "json", "--span", "bench:request"]
    cause = json.loads(run(WEFT, *words, path, keep_output=True).output)["causes"][0]
    if (cause["span"], round(cause["ns"] / MS)) != ("bench:compact", 30):
        raise RuntimeError(f"the cause is not the planted one: {cause}")


QUESTIONS: dict[str, list[Word]] = {
    "the slowest request": ["--span", "bench:request"],
    "the 10 slowest": ["--span", "bench:request", "--top", 10],
    "a span as long as the recording": ["--span", "bench:main"],
}


def times(table: Table, path: Path, events: int) -> None:
    write_recording(path, events)
    check_answer(path)
    size = f"{events_in(path) / 1e6:.0f} M events"
    for name, words in QUESTIONS.items():
        rounds = [(run(WEFT, "why", *words), run(WEFT, "stats")) for _ in range(ROUNDS)]
        own, stats = (statistics.median(it.seconds for it in runs) for runs in zip(*rounds))
        own_cpu, stats_cpu = (
            statistics.median(it.cpu_seconds for it in runs) for runs in zip(*rounds)
        )
        result = f"{own / stats:.1f} × ({own:.2f} s against {stats:.2f} s; "
        result += f"of CPU, {own_cpu:.2f} s against {stats_cpu:.2f} s)"
        target = 2 if "bench:main" in words else 3
        measure = f"{size}: `why` of {name}, against `stats`"
        table.row(measure, result, f"{target} ×", own <= target * stats)


def memory(table: Table, path: Path, events: int) -> None:
    write_recording(path, 10 * events)
    check_answer(path)
    for name, words in QUESTIONS.items():
        peak = run(WEFT, "why", *words).peak_bytes / MB
        measure = f"{10 * events / 1e6:.0f} M events: peak resident memory for {name}"
        table.row(measure, f"{peak:.1f} MB", "300 MB", peak < 300)


def main() -> None:
    parts = {"times": times, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--events", type=int, default=10**7, help="memory is for ten times as many"
    )
    options = parser.parse_args()
    table = Table("Why")
    for name in options.only:
        with scratch_directory():
            parts[name](table, Path("trace.weft"), options.events)


if __name__ == "__main__":
    main()
