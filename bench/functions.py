"""What a span of --span-of costs, and how many functions can be patched, beside uftrace."""

import json
import re
import shutil
import subprocess

from harness import BIN, Table, Word, medians, run, scratch_directory

CALLS = 1_000_000
ROUNDS = 9
UFTRACE = "uftrace", "record", "--no-libcall", "--no-event"


def call_ns(*tool: Word) -> float:
    return float(run(*tool, BIN / "bench_functions", CALLS, keep_output=True).output)


def weft_ns() -> float:
    ns = call_ns(
        BIN / "weft", "record", "--replace", "--strict", "--span-of", "tiny_function", "--"
    )
    stats = json.loads(run(BIN / "weft", "stats", "--format", "json", keep_output=True).output)
    assert stats["spans"]["fn:tiny_function"]["count"] == CALLS
    return ns


def uftrace_ns() -> float:
    ns = call_ns(*UFTRACE, "-P", "tiny_function")
    assert f"{CALLS}  tiny_function" in run("uftrace", "report", keep_output=True).output
    return ns


def numbers_in(pattern: str, *command: Word) -> list[int]:
    errors = subprocess.run([str(word) for word in command], capture_output=True, text=True).stderr
    found = re.search(pattern, errors, re.DOTALL)
    assert found, errors
    return [int(number.replace(",", "")) for number in found.groups()]


def print_table() -> None:
    table = Table("Spans of functions")
    plain, own, peers = medians(ROUNDS, call_ns, weft_ns, uftrace_ns)
    own, peers = own - plain, peers - plain
    table.row("A function span", f"{own:.1f} ns", "45 ns", own <= 45)
    table.row(f"× uftrace's {peers:.0f} ns", f"{own / peers:.2f}", "under 0.5", own < peers / 2)
    redis = shutil.which("redis-server")
    assert redis, "redis-server is not installed"
    good, total = numbers_in(
        r"([\d,]+) of the ([\d,]+)", BIN / "weft", "list", "--functions", redis
    )
    command = *UFTRACE, "--debug-domain", "dynamic:1", "-P", ".", redis, "--version"
    peers_total, peers_good = numbers_in(r"total: +(\d+).*?patched: +(\d+)", *command)
    share, peers_share = good / total, peers_good / peers_total
    table.row(
        "Functions of `redis-server` that can be patched",
        f"{share:.1%} of {total}",
        f"more than uftrace's {peers_share:.1%} of {peers_total}",
        share > max(peers_share, 0.83),
    )


if __name__ == "__main__":
    with scratch_directory():
        print_table()
