"""Reading perf.data, beside `perf script`. Usage: perf.py [SECONDS_TO_RECORD]"""

import os
import shutil
import statistics
import sys
from pathlib import Path

from harness import WEFT, Run, Table, Word, run, scratch_directory

ROUNDS = 3
# Deep stacks that seldom repeat, with frame pointers and debug information.
PROGRAM = """
#include <stdlib.h>
#include <time.h>
typedef void Step(int);
extern Step* steps[];
volatile unsigned sink, seed;
#define STEP(n) void step##n(int depth) { \\
  for (int i = 0; i < 40; ++i) sink += i * n; \\
  if (depth) steps[(seed = seed * 1103515245 + 12345) >> 16 & 1 | n * 2 % 64](depth - 1); \\
  ++sink; }
@STEPS@
int main(int count, char** words) {
  for (long end = atof(words[1]) * CLOCKS_PER_SEC; clock() < end;)
    for (int i = 0; i < 1000; ++i) step0(i % 24);
}
"""


def build() -> None:
    steps = "".join(f"STEP({n})\n" for n in range(64))
    table = ",".join(f"step{n}" for n in range(64))
    Path("steps.c").write_text(PROGRAM.replace("@STEPS@", f"{steps}Step* steps[] = {{{table}}};"))
    run("gcc", "-O1", "-g", "-fno-omit-frame-pointer", "steps.c", "-o", "steps")


def measure(table: Table, name: str, seconds: float, *options: Word) -> None:
    sampling = ["-e", "cpu-clock:u", "-c", "50000", "--no-bpf-event", "-o", "perf.data"]
    run("perf", "record", *sampling, *options, "./steps", str(seconds))
    size = Path("perf.data").stat().st_size / 1e6
    commands: dict[str, list[Word]] = {
        "perf": ["perf", "script", "--no-inline", "-i", "perf.data"],
        "report": [WEFT, "report"],
        "folded": [WEFT, "export", "--format", "folded", "-o", "-"],
    }
    runs: dict[str, list[Run]] = {key: [] for key in commands}
    for _ in range(ROUNDS):
        for key, command in commands.items():
            runs[key].append(run(*command))
    wall = {key: statistics.median(one.seconds for one in runs[key]) for key in runs}
    cpu = {key: statistics.median(one.cpu_seconds for one in runs[key]) for key in runs}
    peak = {key: max(one.peak_bytes for one in runs[key]) / 1e6 for key in runs}
    for key in commands:
        result = f"{wall[key]:.2f} s, {cpu[key]:.2f} s of CPU, {peak[key]:.0f} MB"
        times = wall["perf"] / wall[key]
        if key == "perf":
            table.row(f"{name}, {size:.0f} MB: `perf script`", result)
            continue
        result += f"; {times:.1f} times as fast, {cpu['perf'] / cpu[key]:.1f} in CPU time"
        if key == "report":
            table.row(f"{name}: `report`", result, "10 times", times >= 10)
        else:
            table.row(f"{name}: `export --format folded`", result)


def main() -> None:
    table = Table("perf.data")
    if shutil.which("perf") is None:
        table.row("perf.data", "skipped: perf is not installed")
        return
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 100
    with scratch_directory() as directory:
        os.environ["HOME"] = str(directory)
        build()
        measure(table, "Callchains", seconds, "-g")
        measure(table, "Copied stacks", seconds / 5, "--call-graph", "dwarf,4096")


if __name__ == "__main__":
    main()
