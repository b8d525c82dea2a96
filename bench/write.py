"""What recording costs the program and the machine, beside the floor, LTTng-UST and Tracy."""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lttng
import tracy
from harness import BIN, ROOT, WEFT, Run, Table, Word
from harness import cpu_seconds_of, medians, run, scratch_directory

WRITER = BIN / "bench_write"
ROUNDS = 300
LONG = 2400
MIB = 1 << 20
USUAL_EVENTS = (
    ("ints", "Two ints", 1.1),
    ("text", "An int and a 32-character string", 1.4),
    ("span", "A span", 2.1),
    ("off", "An event that is off", 0.1),
)


def record(*arguments: Word) -> Run:
    for old in Path().glob("trace.weft*"):
        shutil.rmtree(old)
    return run(WEFT, "record", *arguments, keep_output=True)


def totals() -> tuple[int, int]:
    counts = json.loads(run(WEFT, "stats", "--format", "json", keep_output=True).output)
    return counts["events"], counts["lost"]


def median_run(runs: list[dict[str, Any]]) -> dict[str, Any]:
    runs.sort(key=lambda figures: float(figures["ratio"]))
    return runs[len(runs) // 2] | {"spread": f"{runs[0]['ratio']:.2f} to {runs[-1]['ratio']:.2f}"}


def with_weft(
    kind: str, threads: int, *options: Word, rounds: int = ROUNDS, times: int = 7
) -> dict[str, Any]:
    runs = []
    writer = lttng.WRITER if "--lttng" in options else WRITER
    for _ in range(times):
        result = record("-q", "-x", "bench:off", *options, "--", writer, kind, threads, rounds)
        figures = json.loads(result.output)
        recorder_seconds = result.cpu_seconds - figures["process_cpu_s"]
        figures["recorder_cpu_ns"] = recorder_seconds * 1e9 / figures["events"]
        # A lost event is cheap, so a run that has any would flatter weft.
        if "overwrite" in options or totals()[1] == 0:
            runs.append(figures)
    if len(runs) <= times / 2:
        raise RuntimeError("most runs lost events")
    median = median_run(runs)
    if len(runs) < times:
        median["spread"] += f"; {times - len(runs)} of {times} lost events, and are left out"
    return median


def with_attach() -> dict[str, Any]:
    with subprocess.Popen([WRITER, "ints", "1", "3000"], stdout=subprocess.PIPE) as writer:
        while not re.search("/control|/SYSV", Path(f"/proc/{writer.pid}/maps").read_text()):
            time.sleep(0.001)
        record("--attach", writer.pid)
        figures: dict[str, Any] = json.loads(writer.communicate()[0])
    if totals()[0] < 0.9 * figures["events"]:
        raise RuntimeError("most events were not recorded")
    return figures


def with_lttng(kind: str, threads: int) -> dict[str, Any]:
    shutil.rmtree("lttng", ignore_errors=True)
    recorded = lttng.record(Path("lttng").resolve(), lttng.WRITER, kind, threads, ROUNDS // 3)
    if recorded.lost != 0:
        raise RuntimeError("LTTng lost events")
    figures: dict[str, Any] = json.loads(recorded.output)
    figures["recorder_cpu_ns"] = recorded.daemon_cpu_seconds * 1e9 / figures["events"]
    return figures


def against_floor(figures: dict[str, Any]) -> str:
    spread = f" (runs: {figures['spread']})" if "spread" in figures else ""
    return f"{figures['ns']:.1f} ns, {figures['ratio']:.2f} × the floor{spread}"


def event_row(
    table: Table, name: str, ours: dict[str, Any], theirs: dict[str, Any], most: float
) -> None:
    result = f"{against_floor(ours)}; LTTng takes {theirs['ratio'] / ours['ratio']:.1f} × as long"
    table.row(name, result, f"{most} × the floor", round(ours["ratio"], 1) <= most)


def stand_in_rows(table: Table) -> None:
    ours, theirs = with_weft("ints", 1, "--lttng"), with_lttng("ints", 1)
    share = ours["ratio"] / theirs["ratio"]
    table.row(
        "An LTTng event with two ints, under --lttng",
        f"{against_floor(ours)}; {share:.2f} × LTTng's {theirs['ns']:.0f} ns",
        "35 ns; a third",
        ours["ns"] <= 35 and share < 1 / 3,
    )
    ours, theirs = with_weft("text", 1, "--lttng"), with_lttng("text", 1)
    share = ours["ratio"] / theirs["ratio"]
    table.row(
        "An LTTng event with an int and a string, under --lttng",
        f"{against_floor(ours)}; {share:.2f} × LTTng's {theirs['ns']:.0f} ns",
    )


def tracy_rows(table: Table, our_cpu: float) -> None:
    if not tracy.WRITER.exists():
        return table.row("Tracy", "not installed: bench/run takes it from conda-forge")
    for kind, name in (("ints", "a plot"), ("text", "a message"), ("span", "a zone with a value")):
        figures = median_run([tracy.measure(kind, ROUNDS) for _ in range(5)])
        table.row(f"Tracy, {name}", against_floor(figures))
    theirs = median_run([tracy.measure("ints", LONG) for _ in range(3)])
    sending = theirs["tracer_threads_cpu_s"] * 1e9 / theirs["events"]
    ratio = our_cpu / (theirs["writer_cpu_ns"] + sending)
    result = f"{ratio:.2f} × Tracy's {theirs['writer_cpu_ns']:.1f} + {sending:.1f} ns"
    table.row(
        "Writer's plus recorder's CPU, against Tracy's client", result, "under 1 ×", ratio < 1
    )


def instructions(kind: str) -> str:
    """With the call site, and a string's strlen. They are counted by single steps, on x86-64."""
    result = record("-q", "-x", "bench:off", "--", WRITER, "count", kind, 0)
    return f"{json.loads(result.output).get('instructions', 'uncounted')} instructions"


def quick() -> None:
    """The usual events beside the floor, with no peer."""
    table = Table("An event's cost")
    for kind, name, most in USUAL_EVENTS:
        ours = with_weft(kind, 1, rounds=ROUNDS // 3)
        result = f"{against_floor(ours)}; {instructions(kind)}"
        table.row(name, result, f"{most} × the floor", round(ours["ratio"], 1) <= most)
    runs = [json.loads(record(WRITER, "rate", 0, 1_000_000).output) for _ in range(5)]
    faults = max(each["faults"] for each in runs)
    name = "Page faults in the traced thread, for its first million events"
    table.row(name, f"{faults}, in the worst of 5 runs", "under 100", faults < 100)


def events() -> None:
    if not lttng.available():
        raise SystemExit("install lttng-tools and liblttng-ust-dev, and build again")
    table = Table("An event's cost")
    plain = {}
    for threads in (1, 2):
        theirs = with_lttng("ints", threads)
        for buffers in ("per-cpu", "per-thread"):
            ours = with_weft("ints", threads, "--buffers", buffers)
            faster = theirs["ratio"] / ours["ratio"]
            table.row(
                f"Two ints, {buffers}, {threads} thread{'s' * (threads > 1)}",
                f"{against_floor(ours)}; LTTng takes {faster:.1f} × as long",
                "1.1 × the floor; 8 ×",
                round(ours["ratio"], 1) <= 1.1 and faster >= 8,
            )
            plain[threads, buffers] = ours, theirs
    for kind, name, most in USUAL_EVENTS[1:]:
        event_row(table, name, with_weft(kind, 1), with_lttng(kind, 1), most)

    stand_in_rows(table)
    for kind, text, name in (
        ("ints", "bench:ints: a < 0", "An event that a filter rejects"),
        ("span", "bench:span: a < 0", "A span that a filter rejects"),
        ("text", 'bench:text: text == "/login"', "An event that a filter rejects by a string"),
    ):
        ours = with_weft(kind, 1, "-u", text)
        table.row(name, against_floor(ours), "5 ns", ours["ns"] <= 5)
    for kind, text, name in (
        ("text", 'bench:text: text =~ "^/api/v2"', "By a regular expression, at its 7th character"),
        ("ints", "bench:ints: a >= 0", "Two ints that pass a filter"),
    ):
        table.row(name, against_floor(with_weft(kind, 1, "-u", text)))

    ours, theirs = with_weft("miss", 1), with_lttng("miss", 1)
    for key, name in (("ns", "After a cache-missing store"), ("p999_ns", "Its p99.9")):
        table.row(name, f"{ours[key]:.0f} ns; LTTng {theirs[key]:.0f} ns")

    # LTTng's figure leaves out its set-up. Long runs make weft's count for little.
    ours, theirs = with_weft("ints", 1, rounds=LONG, times=3), plain[1, "per-cpu"][1]
    cpu, their_cpu = (each["writer_cpu_ns"] + each["recorder_cpu_ns"] for each in (ours, theirs))
    split = f"{ours['writer_cpu_ns']:.1f} + {ours['recorder_cpu_ns']:.1f} ns"
    result = f"{split}, {cpu / their_cpu:.2f} × LTTng's {their_cpu:.0f} ns"
    table.row("Writer's plus recorder's CPU", result, "0.2 ×", cpu <= their_cpu / 5)
    tracy_rows(table, cpu)

    ours = plain[1, "per-cpu"][0]
    overwrite = ["--when-full", "overwrite"]
    for name, figures, usual in (
        ("Two ints, flight recorder", with_weft("ints", 1, *overwrite), ours),
        ("Two ints, attached", with_attach(), ours),
        (
            "A span, with --save-on",
            with_weft("span", 1, *overwrite, "--save-on", "bench:span>1s"),
            with_weft("span", 1),
        ),
    ):
        ratio = figures["ratio"] / usual["ratio"]
        result = f"{against_floor(figures)}; {ratio:.2f} × a plain recording"
        table.row(name, result, "as plain (1.1 ×)", ratio <= 1.1)
    table.row("Two ints, -C mono", against_floor(with_weft("ints", 1, "-C", "mono")))


@contextlib.contextmanager
def busy_cpus(loops_on_each: int) -> Iterator[None]:
    count = loops_on_each * len(os.sched_getaffinity(0))
    loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def busy() -> None:
    table = Table("The recorder on a busy machine")
    for loops in (1, 8):
        with busy_cpus(loops):
            result = record(WRITER, "rate", 5_000_000, 25_000_000)
        lost, seconds = totals()[1], json.loads(result.output)["seconds"]
        name = f"5 M events/s for 5 s, beside {loops} busy loop{'s' * (loops > 1)} for each CPU"
        # A writer that could not keep its rate proves nothing.
        met = None if lost == 0 and seconds > 5.5 else lost == 0
        table.row(name, f"{lost} lost in {seconds:.1f} s", "0 lost", met)


def sustained() -> None:
    table = Table("The recorder")
    result = record(WRITER, "rate", 10_000_000, 100_000_000)
    count, lost = totals()
    seconds = json.loads(result.output)["seconds"]
    table.row("10 M events/s for 10 s", f"{lost} lost in {seconds:.1f} s", "0 lost", lost == 0)
    size = sum(path.stat().st_size for path in Path("trace.weft").rglob("*")) / count
    table.row("Size of an event", f"{size:.2f} bytes", "16", size < 16.1)
    extra = result.peak_bytes / MIB - 54
    table.row("Recorder's memory, less --memory", f"{extra:.0f} MiB", "32 MB", extra <= 32)
    record(BIN / "emit", 2000, 1000)
    table.row("2,000 threads of 1,000 events", f"{totals()[1]} lost", "0 lost", totals()[1] == 0)


def starting() -> None:
    table = Table("Starting")
    (seconds,) = medians(21, lambda: record("true").seconds)
    table.row("`weft record -- true`", f"{seconds * 1e3:.0f} ms", "50 ms", seconds < 0.05)
    # A hypervisor may take back memory that has been free for a while.
    time.sleep(5)
    table.row("The same after a pause of 5 s", f"{record('true').seconds * 1e3:.0f} ms")

    Path("empty.h").touch()
    for compiler, language in (("gcc", "c"), ("g++", "c++")):

        def compile_time(header: Path) -> float:
            return run(compiler, "-O2", "-x", language, "-c", header, "-o", "out.o").seconds

        full, empty = medians(
            11,
            lambda: compile_time(ROOT / "include/weft/trace.h"),
            lambda: compile_time(Path("empty.h")),
        )
        result = f"{(full - empty) * 1e3:.0f} ms more than an empty file"
        table.row(f"Compiling the header with {compiler}", result, "50 ms", full - empty < 0.05)

    def start_of(way: str) -> Callable[[], float]:
        return lambda: run(BIN / f"bench_start_{way}").seconds * 1e6

    bare, *others = medians(1501, *map(start_of, ("none", "static", "shared", "empty")))
    static, shared, empty = (each - bare for each in others)
    result = f"{static:.0f} µs more than {bare:.0f} µs"
    table.row("A program's start, static libweft", result, "100 µs more", static < 100)
    result = f"{shared:.0f} µs more, where an empty shared library adds {empty:.0f} µs"
    table.row("A program's start, shared libweft", result, "100 µs more", shared < 100)


def flight_recorder() -> None:
    table = Table("The flight recorder")
    for mode in ("discard", "overwrite"):
        command: list[Word] = [WEFT, "record", "-q", "--when-full", mode, "--memory", "160M"]
        words = [str(word) for word in [*command, BIN / "scripted"]]
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, bufsize=1) as recorder:
            assert recorder.stdin and recorder.stdout
            recorder.stdin.write("tick 1\n")
            time.sleep(1)
            before = cpu_seconds_of(recorder.pid)
            time.sleep(5)
            share = (cpu_seconds_of(recorder.pid) - before) / 5
            table.row(f"An idle recorder, {mode}", f"{share:.2%} of a core", "0.5%", share < 0.005)
            if mode == "overwrite":
                recorder.stdin.write(f"tick {64 * MIB // 16}\n")
                recorder.stdout.readline()
                recorder.stdout.readline()
                (seconds,) = medians(5, lambda: run(WEFT, "save").seconds)
                result = f"{seconds:.2f} s, with the 0.1 s that it records after the request"
                table.row("Saving 64 MiB", result, "0.5 s", seconds < 0.5)


def main() -> None:
    all_parts = (quick, events, busy, sustained, starting, flight_recorder)
    parts = {part.__name__: part for part in all_parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    wanted = parser.parse_args().only or parts
    with scratch_directory():
        for name in wanted:
            parts[name]()


if __name__ == "__main__":
    main()
