"""How whole stacks are, and what unwinding and naming cost. Usage: unwind.py [FILE_TO_NAME...]"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from harness import BIN, Table, Word, run, scratch_directory

SAMPLES = 3000
ADDRESSES = 5000
PROGRAM = BIN / "bench_unwind"
LOAD = "until [ -S socket ]; do sleep 0.1; done; exec redis-benchmark -s socket -l -n 3000 -r 9999"


def sample(table: Table, name: str, *command: Word) -> None:
    got = json.loads(run(PROGRAM, "sample", SAMPLES, *command, keep_output=True).output)
    table.row(
        f"{name}: complete stacks",
        f"{got['complete'] / SAMPLES:.1%}, of {got['frames'] / SAMPLES:.0f} frames; "
        f"{got['differing']} differ from libdw's",
        "99%",
        got["complete"] >= 0.99 * SAMPLES,
    )
    table.row(
        f"{name}: a stack, once cached",
        f"{got['warm_us']:.2f} µs ({got['cold_us']:.1f} in the first pass); "
        f"libdw alone takes {got['libdw_us']:.1f}",
        "1 µs",
        got["warm_us"] <= 1,
    )
    table.row(
        f"{name}: from pc and sp alone",
        f"{got['blind_complete'] / SAMPLES:.1%} complete, in {got['blind_us']:.2f} µs; "
        f"{got['blind_differing']} wrong",
    )
    table.row(
        f"{name}: checking the mappings",
        f"{got['refresh_us']:.0f} µs; {got['first_refresh_us']:.0f} µs the first time",
    )


def sample_redis(table: Table) -> None:
    # Debian's redis-server is a link to this program, in a package that starts no service.
    program = shutil.which("redis-check-rdb")
    if program is None:
        table.row("Debian's redis-server", "skipped: redis-tools is not installed")
        return
    Path("redis-server").symlink_to(program)
    options = ["--port", "0", "--unixsocket", "socket", "--save", ""]
    with subprocess.Popen(
        ["sh", "-c", LOAD], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as load:
        try:
            sample(table, "Debian's redis-server", "./redis-server", *options)
        finally:
            load.kill()


def name(table: Table, path: Path) -> None:
    got = json.loads(run(PROGRAM, "name", ADDRESSES, path, keep_output=True).output)
    table.row(
        f"Naming {ADDRESSES:,} addresses in {path.name}",
        f"{got['cpu_seconds']:.2f} s of CPU; {got['with_line'] / ADDRESSES:.0%} have a line",
        "under 1 s",
        got["cpu_seconds"] < 1,
    )


def main() -> None:
    table = Table("Unwinding and naming")
    libc = run("gcc", "-print-file-name=libc.so.6", keep_output=True).output.strip()
    files = [Path(word).resolve() for word in sys.argv[1:] or [str(PROGRAM), libc]]
    with scratch_directory():
        sample_redis(table)
        sample(table, "C++ at -O2", PROGRAM, "work")
    for path in files:
        name(table, path)


if __name__ == "__main__":
    main()
