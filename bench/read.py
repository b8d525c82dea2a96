"""Times reading beside babeltrace2 and trace-cmd. Output goes to /dev/null, from the page cache."""

import argparse
import functools
import os
import resource
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import lttng
from harness import SAMPLES, WEFT, Run, Table, Word, run, scratch_directory
from read_traces import EVENT_BYTES, PACKET_NS, write_ctf

MB = 10**6
PACKET_EVENTS = 1 << 16
FILTER = ["-F", "sched_switch:next_pid==0"]


def best(*command: Word) -> Run:
    """The quickest of up to nine runs, as many as start within two seconds."""
    runs = [run(*command)]
    while len(runs) < 9 and sum(it.seconds for it in runs) < 2:
        runs.append(run(*command))
    return min(runs, key=lambda it: it.seconds)


def seconds(*command: Word) -> float:
    return best(*command).seconds


def compare(table: Table, measure: str, peer: float, words: list[Word], target: int) -> None:
    own = best(WEFT, *words)
    result = (
        f"{peer / own.seconds:.0f} × ({own.seconds:.3f} s, with {own.cpu_seconds:.3f} s of CPU,"
    )
    table.row(
        measure, f"{result} against {peer:.2f} s)", f"{target} ×", peer >= target * own.seconds
    )


def first_line(table: Table, name: str, trace: Path) -> None:
    start = time.perf_counter()
    with subprocess.Popen([WEFT, "report", trace], stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()  # cpus=N
        if not process.stdout.readline():
            raise RuntimeError(f"{trace} gave no event")
        waited = time.perf_counter() - start
    table.row(f"First event of {name}", f"{waited:.3f} s", "under 0.3 s", waited < 0.3)


def private_bytes(*words: Word) -> int:
    """The peak of anonymous memory, sampled every millisecond, with 1,024 descriptors."""
    peak = 0
    with subprocess.Popen(
        [WEFT, *map(str, words)],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    ) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("RssAnon:"):
                    peak = max(peak, int(line.split()[1]) * 1024)
            time.sleep(0.001)
    if process.returncode != 0:
        raise RuntimeError(f"weft {words} ended with {process.returncode}")
    return peak


@functools.cache
def lttng_trace(events: int) -> Path | None:
    if not lttng.available():
        return None
    trace = Path("lttng").resolve()
    lttng.record_events(trace, events)
    return trace


@functools.cache
def has_kernel_traces() -> bool:
    """Makes big.dat and big-zstd.dat, if the samples are at hand."""
    packed = SAMPLES / "recorded/big.dat.zst"
    if packed.exists():
        run("zstd", "-d", "--long=27", packed, "-o", "big.dat")
        run(WEFT, "export", "--format", "dat", "-o", "big-zstd.dat", "big.dat")
    return packed.exists()


def beside_babeltrace(table: Table, events: int) -> None:
    name = f"{events / 1e6:g} M LTTng events"
    if not shutil.which("babeltrace2") or not (trace := lttng_trace(events)):
        table.row(name, "skipped: needs LTTng-UST and babeltrace2")
        return
    text = seconds("babeltrace2", trace)
    for form in ("babeltrace", "text", "json"):
        measure = f"{name}: `report --format {form}` against babeltrace2"
        compare(table, measure, text, ["report", "--format", form, trace], 100)
    dummy = seconds("babeltrace2", "-o", "dummy", trace)
    compare(table, f"{name}: `stats` against `-o dummy`", dummy, ["stats", trace], 25)
    first_line(table, name, trace)


def beside_trace_cmd(table: Table, what: str, options: list[str], target: int) -> None:
    if not shutil.which("trace-cmd") or not has_kernel_traces():
        table.row("big.dat", "skipped: needs trace-cmd, and the samples in WEFT_SAMPLES")
        return
    for name in ("big.dat", "big-zstd.dat"):
        words: list[Word] = ["report", *options, name]
        peer = seconds("trace-cmd", *words)
        compare(table, f"{name}: {what} against trace-cmd", peer, words, target)
        if not options:
            first_line(table, name, Path(name))


def serial_fraction(*command: Word) -> float:
    """The share of a run's CPU time that is spent neither in a stream nor in making text.

    Any thread may do those two. The rest is starting, merging, naming the authors, writing and
    exiting. It is sampled on one CPU, where no thread waits for another.
    """
    sampling = ["-e", "cpu-clock", "-F", "10000", "--call-graph", "dwarf,16384", "-m", "64M"]
    run("perf", "record", "-q", *sampling, "-o", "perf.data", *command)
    script = run(
        "perf", "script", "--no-inline", "-F", "ip,sym", "-i", "perf.data", keep_output=True
    )
    stacks = [stack for stack in script.output.split("\n\n") if stack.strip()]
    parallel = sum("SelectedSource::read" in it or "Printer::print" in it for it in stacks)
    return 1 - parallel / len(stacks)


def cores(table: Table, events: int) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    alone: list[Word] = ["taskset", "-c", cpus[0], WEFT, "report"]
    cases: dict[str, list[Word]] = {}
    if trace := lttng_trace(events):
        cases["LTTng events in one stream"] = [trace]
    if has_kernel_traces():
        cases["big.dat"] = ["big.dat"]
        cases["big-zstd.dat"] = ["big-zstd.dat"]
        cases["big-zstd.dat, with a filter"] = [*FILTER, "big-zstd.dat"]
    for name, words in cases.items():
        one, every = seconds(*alone, *words), seconds(WEFT, "report", *words)
        result = f"{one / every:.2f} × as fast on {len(cpus)} CPUs as on one"
        try:
            result += f"; {serial_fraction(*alone, *words):.0%} is serial"
        except (FileNotFoundError, RuntimeError):
            result += "; the serial fraction needs perf"
        table.row(f"`report` of {name}", result)


def cut(table: Table, gigabytes: float) -> None:
    trace, name = Path("huge"), f"a {gigabytes:g} GB trace"
    if shutil.disk_usage(".").free < 1.2e9 * gigabytes:
        table.row(name, "skipped: too little room in TMPDIR")
        return
    packets = int(gigabytes * 1e9) // (4 * PACKET_EVENTS * EVENT_BYTES)
    write_ctf(trace, 4, packets, PACKET_EVENTS)
    first_line(table, name, trace)
    middle = packets * PACKET_NS // 2
    times = ["--from", f"{middle}ns", "--to", f"{middle + 10**9}ns"]
    for words in (["report"], ["export", "--format", "ctf", "-o", "cut"]):
        taken = seconds(WEFT, *words, *times, trace)
        measure = f"`{words[0]}` of one second (2 M events) from the middle of {name}"
        table.row(measure, f"{taken:.3f} s", "under 1 s", taken < 1)
    shutil.rmtree(trace)


def scaling(table: Table, name: str, command: str, streams: int, spans: bool = False) -> None:
    """The same work on 2 M events and on 20 M."""
    per_packet = min(50_000, 200_000 // streams)
    times, sizes = [], []
    for events in (2 * 10**6, 20 * 10**6):
        write_ctf(Path("scaled"), streams, events // streams // per_packet, per_packet, spans)
        times.append(seconds(WEFT, command, "scaled"))
        sizes.append(private_bytes(command, "scaled") / MB)
        shutil.rmtree("scaled")
    table.row(
        f"`{command}` of {name}: 2 M events, then 20 M",
        f"{times[0]:.2f} s, {times[1]:.2f} s; {sizes[0]:.0f} MB, {sizes[1]:.0f} MB",
        "linear; flat and under 200 MB",
        times[1] < 15 * times[0] and sizes[1] < min(200, 1.2 * sizes[0] + 5),
    )


def growth(table: Table) -> None:
    scaling(table, "4 streams", "report", 4)
    scaling(table, "2,000 streams", "report", 2000)
    scaling(table, "spans", "stats", 4, spans=True)


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "babeltrace": lambda: beside_babeltrace(table, options.events),
        "trace-cmd": lambda: beside_trace_cmd(table, "`report`", [], 70),
        "filter": lambda: beside_trace_cmd(table, "a filter on a field", FILTER, 15),
        "cores": lambda: cores(table, options.events),
        "cut": lambda: cut(table, options.gigabytes),
        "growth": lambda: growth(table),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--events", type=int, default=10**7, help="in the LTTng trace")
    parser.add_argument("--gigabytes", type=float, default=10, help="of the trace that is cut")
    options = parser.parse_args()
    table = Table("Reading")
    with scratch_directory():
        for name in options.only:
            parts[name]()


if __name__ == "__main__":
    main()
