"""Times reading beside babeltrace2 and trace-cmd. Output goes to /dev/null, from the page cache."""

import argparse
import resource
import shutil
import subprocess
import time
from pathlib import Path

import lttng
from harness import SAMPLES, WEFT, Table, Word, run, scratch_directory
from read_traces import EVENT_BYTES, PACKET_NS, write_ctf

MB = 10**6
PACKET_EVENTS = 1 << 16


def seconds(*command: Word) -> float:
    """The best of three, or of fewer if they take long."""
    times = [run(*command).seconds]
    while len(times) < 3 and sum(times) < 3:
        times.append(run(*command).seconds)
    return min(times)


def compare(table: Table, measure: str, peer: float, words: list[Word], target: int) -> None:
    own = seconds(WEFT, *words)
    result = f"{peer / own:.0f} × ({own:.3f} s against {peer:.2f} s)"
    table.row(measure, result, f"{target} ×", peer / own >= target)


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


def beside_babeltrace(table: Table, events: int) -> None:
    name = f"{events / 1e6:g} M LTTng events"
    if not lttng.available() or not shutil.which("babeltrace2"):
        table.row(name, "skipped: needs LTTng-UST and babeltrace2")
        return
    trace = Path("lttng").resolve()
    lttng.record_events(trace, events)
    text = seconds("babeltrace2", trace)
    for form in ("babeltrace", "text", "json"):
        measure = f"{name}: `report --format {form}` against babeltrace2"
        compare(table, measure, text, ["report", "--format", form, trace], 25)
    dummy = seconds("babeltrace2", "-o", "dummy", trace)
    compare(table, f"{name}: `stats` against `-o dummy`", dummy, ["stats", trace], 25)
    first_line(table, name, trace)


def beside_trace_cmd(table: Table) -> None:
    packed = SAMPLES / "recorded/big.dat.zst"
    if not packed.exists() or not shutil.which("trace-cmd"):
        table.row("big.dat", "skipped: needs trace-cmd, and the samples in WEFT_SAMPLES")
        return
    run("zstd", "-d", "--long=27", packed, "-o", "big.dat")
    run(WEFT, "export", "--format", "dat", "-o", "big-zstd.dat", "big.dat")
    filters = [("`report`", "", 25), ("a filter on a field", "-F sched_switch:next_pid==0", 10)]
    for name in ("big.dat", "big-zstd.dat"):
        for what, options, target in filters:
            words: list[Word] = ["report", *options.split(), name]
            peer = seconds("trace-cmd", *words)
            compare(table, f"{name}: {what} against trace-cmd", peer, words, target)
        first_line(table, name, Path(name))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10**7, help="in the LTTng trace")
    parser.add_argument("--gigabytes", type=float, default=10, help="of the trace that is cut")
    options = parser.parse_args()
    table = Table("Reading")
    with scratch_directory():
        beside_babeltrace(table, options.events)
        beside_trace_cmd(table)
        cut(table, options.gigabytes)
        scaling(table, "4 streams", "report", 4)
        scaling(table, "2,000 streams", "report", 2000)
        scaling(table, "spans", "stats", 4, spans=True)


if __name__ == "__main__":
    main()
