#!/usr/bin/env python3
"""Times `report --profile` beside trace-cmd's, and finds what the live `profile` sustains."""

import argparse
import json
import shutil
import struct
import subprocess
from pathlib import Path

from harness import BIN, SAMPLES, WEFT, Table, medians, run, scratch_directory
from read import private_bytes

MB = 10**6
PAGE = 4096
ROUNDS = 5
LIVE_TARGET = 10**7


def lengthen(source: Path, target: Path, times: int) -> None:
    """Repeats each CPU's pages with later times, in a trace.dat 6 that has one buffer."""
    run(WEFT, "export", "--format", "dat", "--file-version", 6, "-o", target, source)
    data = target.read_bytes()
    table = data.index(b"flyrecord\0") + 10
    cpus = struct.unpack_from("<I", data, data.rindex(b"options  \0", 0, table) - 4)[0]
    extents = [struct.unpack_from("<QQ", data, table + 16 * cpu) for cpu in range(cpus)]
    pages = [range(start, start + size, PAGE) for start, size in extents]
    stamps = {at: struct.unpack_from("<Q", data, at)[0] for cpu in pages for at in cpu}
    period = 2 * (max(stamps.values()) - min(stamps.values()))
    with open(target, "wb") as file:
        file.write(data[: extents[0][0]])
        places = b""
        for cpu in pages:
            places += struct.pack("<QQ", file.tell(), times * len(cpu) * PAGE)
            for shift in range(0, times * period, period):
                for at in cpu:
                    file.write(struct.pack("<Q", stamps[at] + shift) + data[at + 8 : at + PAGE])
        file.seek(table)
        file.write(places)


def events_in(trace: Path) -> int:
    output = run(WEFT, "report", "--profile", "--format", "json", trace, keep_output=True).output
    return int(json.loads(output)["events"])


def files(table: Table) -> None:
    packed = SAMPLES / "recorded/big.dat.zst"
    if not packed.exists() or not shutil.which("trace-cmd"):
        table.row("big.dat", "skipped: needs trace-cmd, and the samples in WEFT_SAMPLES")
        return
    big, longer = Path("big.dat"), Path("longer.dat")
    run("zstd", "-d", "--long=27", packed, "-o", big)
    words = ["report", "--profile"]
    own, own_cpu, peer = medians(
        ROUNDS,
        lambda: run(WEFT, *words, big).seconds,
        lambda: run(WEFT, *words, big).cpu_seconds,
        lambda: run("trace-cmd", *words, big).seconds,
    )
    result = f"{peer / own:.1f} × ({own:.3f} s and {own_cpu:.3f} s of CPU, against {peer:.2f} s)"
    table.row("big.dat: `report --profile` against trace-cmd", result, "5 ×", peer / own >= 5)

    lengthen(big, longer, 10)
    if events_in(longer) != 10 * events_in(big):
        raise RuntimeError("the longer trace does not have ten times the events")
    short, long = (private_bytes(*words, trace) / MB for trace in (big, longer))
    result = f"{short:.1f} MB, {long:.1f} MB"
    table.row(
        "Memory for big.dat, then for ten times its events and tasks",
        result,
        "flat",
        long < short + 5,
    )


def live(table: Table) -> None:
    """Offers a little more than the target, for far longer than the rings could hide a backlog."""
    rate = LIVE_TARGET * 11 // 10
    events = 10 * rate
    # The shell stays, so that weft's own CPU time can be read when the flood has ended.
    script = (
        f"{BIN}/profile_workload spans {events // 2} {rate // 2}; cat /proc/$PPID/schedstat >&2"
    )
    command = [str(WEFT), "profile", "--format", "json", "sh", "-c", script]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    took, used = ran.stderr.split("\n")[:2]
    achieved = events / json.loads(took)["took"] * 1e9
    profile = json.loads(ran.stdout)
    paired = sum(pair["count"] for pair in profile["pairs"])
    table.row(
        "`profile` of spans, live",
        f"{achieved / 1e6:.1f} M events/s, {profile['lost']:,} lost, "
        f"{int(used.split()[0]) / events:.0f} ns of CPU an event",
        "10 M/s, none lost",
        achieved >= LIVE_TARGET and paired == events // 2,
    )


def main() -> None:
    parts = {part.__name__: part for part in (files, live)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    wanted = parser.parse_args().only or parts
    table = Table("Profiling")
    with scratch_directory():
        for name in wanted:
            parts[name](table)


if __name__ == "__main__":
    main()
