"""What watching slow spans finds, and what it costs. perf is refused throughout."""

import functools
import json
import shutil
import subprocess
import time

from harness import BIN, WEFT, Table, Word, cpu_seconds_of, medians, run, scratch_directory

LOAD = BIN / "bench_watch"
RECORD: list[Word] = [BIN / "bench_without_perf", WEFT, "record", "-q", "--replace"]
ROUNDS = 15


def names_the_stall() -> bool:
    run(*RECORD, LOAD, "stall")
    subject = ["-F", "bench:request: id == 60000"]
    causes = json.loads(run(WEFT, "why", "--format", "json", *subject, keep_output=True).output)[
        "causes"
    ]
    stack = causes[0].get("stack", []) if causes else []
    return any(frame["function"].endswith("rare_stall") for frame in stack)


def requests_a_second(*tool: Word) -> float:
    return float(run(*tool, LOAD, "server", 1, keep_output=True).output)


def event_cost(kind: str, *options: Word) -> float:
    writer = [str(BIN / "bench_write"), kind, "1", "300"]
    output = run(*RECORD, "-x", "bench:off", *options, "--", *writer, keep_output=True).output
    return float(json.loads(output)["ratio"])


def share_of_a_core(load: str, *options: Word) -> float:
    """Of the recorder, once the program has started its threads."""
    with subprocess.Popen([str(word) for word in (*RECORD, *options, LOAD, load, 6)]) as recorder:
        time.sleep(2)
        before, start = cpu_seconds_of(recorder.pid), time.monotonic()
        time.sleep(3)
        return (cpu_seconds_of(recorder.pid) - before) / (time.monotonic() - start)


def main() -> None:
    table = Table("Watching slow spans")
    named = sum(names_the_stall() for _ in range(50))
    table.row(
        "A 5 ms stall among 100,000 fast spans: its function is named",
        f"in {named} of 50 runs",
        "9 of 10",
        named >= 45,
    )
    for kind, what in ("ints", "An event's"), ("span", "A span's"):
        watched, plain = medians(
            ROUNDS, lambda: event_cost(kind), lambda: event_cost(kind, "--events-only")
        )
        ratio = watched / plain
        table.row(f"{what} cost, × `--events-only`", f"{ratio:.3f}", "1.02", ratio <= 1.02)

    tools: list[list[Word]] = [[*RECORD, "--events-only"], RECORD]
    if shutil.which("perf"):
        tools.append(["perf", "record", "-q", "--call-graph", "dwarf", "-F", 250, "--"])
    measures = [functools.partial(requests_a_second, *tool) for tool in tools]
    plain, watched, *perf = medians(ROUNDS, *measures)
    ratio = watched / plain
    table.row(
        "A busy server's throughput, × `--events-only`", f"{ratio:.3f}", "0.98", ratio >= 0.98
    )
    for rate in perf:
        table.row("The same under `perf record --call-graph dwarf -F 250`", f"{rate / plain:.3f}")

    for load, what, most in (
        ("idle", "idle", 0.005),
        ("crowd", "with 2,000 threads, 50 of them in slow spans", 0.1),
    ):
        share, plain = share_of_a_core(load), share_of_a_core(load, "--events-only")
        result = f"{share:.2%} of a core; {plain:.2%} with `--events-only`"
        table.row(f"The recorder, {what}", result, f"{most:.1%}", share < most)


if __name__ == "__main__":
    with scratch_directory():
        main()
