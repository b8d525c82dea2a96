"""Times the exports, and measures their memory at ten times the size."""

import argparse
import json
import shutil
import subprocess
import time
from pathlib import Path

from harness import BIN, SAMPLES, WEFT, Table, Word, run, scratch_directory

MB = 10**6
OUTPUT = Path("exported")


def record(events: int) -> Path:
    recording = Path(f"{events}.weft")
    run(WEFT, "record", "-o", recording, "--when-full", "block", BIN / "bench_export", events)
    return recording


def command(form: str, trace: Path) -> list[Word]:
    return [WEFT, "export", "--format", form, "-o", OUTPUT, trace]


def remove_output() -> int:
    """Returns the size that it had."""
    files = [path for path in [OUTPUT, *OUTPUT.rglob("*")] if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    shutil.rmtree(OUTPUT) if OUTPUT.is_dir() else OUTPUT.unlink()
    return size


def count_events(trace: Path) -> int:
    answer = run(WEFT, "stats", "--format", "json", trace, keep_output=True)
    return int(json.loads(answer.output)["events"])


def private_bytes(pid: int) -> int:
    """The anonymous memory of a process and its children; mapped files are the page cache's."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    own = sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon:"))
    return own + sum(private_bytes(int(child)) for child in children)


def speed(table: Table, form: str, name: str, trace: Path) -> None:
    runs = []
    for _ in range(3):
        runs.append(run(*command(form, trace)))
        size = remove_output()
    best = min(runs, key=lambda each: each.seconds)
    events = count_events(trace)
    rate = events / best.seconds / 1e6
    table.row(
        f"`--format {form}` of {events / 1e6:.1f} M {name}",
        f"{rate:.1f} M events/s ({best.seconds:.2f} s, {best.cpu_seconds:.2f} s of CPU,"
        f" {size / events:.1f} bytes an event)",
        "3 M events/s",
        rate >= 3,
    )


def memory(table: Table, form: str, trace: Path) -> None:
    peak = 0
    with subprocess.Popen([str(word) for word in command(form, trace)]) as process:
        while process.poll() is None:
            peak = max(peak, private_bytes(process.pid))
            time.sleep(0.005)
    if process.returncode != 0:
        raise RuntimeError(f"the export as {form} ended with {process.returncode}")
    remove_output()
    measure = f"Memory of `--format {form}`, all processes, {count_events(trace) / 1e6:g} M events"
    table.row(measure, f"{peak / MB:.0f} MB", "under 300 MB", peak < 300 * MB)


def archive(table: Table, name: str, trace: Path) -> None:
    written = run(*command("archive", trace))
    read = run(WEFT, "stats", OUTPUT)
    size = remove_output() / count_events(trace)
    result = f"{size:.1f} bytes an event ({written.seconds:.1f} s; `stats` {read.seconds:.2f} s)"
    table.row(f"`--format archive` of {name}", result, "4 bytes", size <= 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10**7, help="in the trace that is timed")
    options = parser.parse_args()
    table = Table("Exports")
    forms = ["perfetto"]
    if (BIN / "weft-parquet").exists():
        forms.append("parquet")
    else:
        table.row("`--format parquet`", "skipped: built without Apache Arrow")
    with scratch_directory():
        traces = {"program events": record(options.events)}
        if (packed := SAMPLES / "recorded/big.dat.zst").exists():
            run("zstd", "-d", "--long=27", packed, "-o", "big.dat")
            traces["kernel events (big.dat)"] = Path("big.dat")
        for name, trace in traces.items():
            for form in forms:
                speed(table, form, name, trace)
        run(WEFT, "record", "-o", "ints", "--when-full=block", BIN / "bench_write", "ints", 1, 200)
        archive(table, "the write benchmark's events with two ints", Path("ints"))
        for name, trace in traces.items():
            archive(table, name, trace)
        large = record(10 * options.events)
        for form in forms:
            memory(table, form, large)


if __name__ == "__main__":
    main()
