"""What --preload finds in unmodified servers, and what it costs. perf is refused throughout."""

import collections
import csv
import functools
import json
import shutil
from pathlib import Path

from harness import BIN, Table, Word, medians, run
from servers import SERVERS, Server, connect, public_copy_of, running

RUNS = 5
ROUNDS = 9


def recorder_in(directory: Path) -> list[str]:
    shutil.copy(BIN / "bench_without_perf", directory / "bin")
    words = "bin/bench_without_perf", "bin/weft"
    return [*(str(directory / word) for word in words), "record", "-q", "--replace", "--preload"]


def verdict(server: Server, directory: Path) -> str:
    with running(server, directory, *recorder_in(directory), "--") as (port, _):
        server.ask(port)
    why = run(BIN / "weft", "why", "--format", "json", directory / "trace.weft", keep_output=True)
    causes = json.loads(why.output)["causes"]
    if causes and server.is_named_by(causes[0]):
        return "named"
    is_vague = not causes or causes[0]["kind"] == "preempted" or "stack" not in causes[0]
    return "vague" if is_vague else "wrong"


def print_scoreboard(directory: Path) -> None:
    print("\n## Naming the cause in unmodified programs\n")
    print("| Program | What is planted | Without root, `--preload` |\n|---|---|---|")
    for name, server in SERVERS.items():
        counts = collections.Counter(verdict(server, directory) for _ in range(RUNS))
        cell = ", ".join(f"{count} {word}" for word, count in sorted(counts.items()))
        print(f"| {name} | {server.stall} | {cell} |", flush=True)


def call_ns(what: str, *tool: Word) -> float:
    return float(run(*tool, BIN / "bench_preload", what, keep_output=True).output)


def redis_rate(directory: Path, clients: int, *tool: str) -> float:
    with running(SERVERS["redis"], directory, *tool) as (port, _):
        connect(port).close()
        options = f"-p {port} -c {clients} -n {20000 if clients == 1 else 60000} -t get --csv"
        output = run("redis-benchmark", *options.split(), keep_output=True).output
    return float(list(csv.reader(output.splitlines()))[1][1])


def print_costs(directory: Path) -> None:
    table = Table("The helper library")
    recorder = [*recorder_in(directory), "-o", str(directory / "calls.weft"), "--"]
    for what, title, most in (
        ("lock", "An uncontended lock and unlock", 3),
        ("read", "A `read` that does not wait", 50),
        ("poll", "An `epoll_wait` that does not wait, with its turn", 50),
        ("pipe", "A `write` and a `read` of a pipe, with their events", 100),
    ):
        plain, preloaded = medians(ROUNDS, lambda: call_ns(what), lambda: call_ns(what, *recorder))
        more = preloaded - plain
        table.row(title, f"{more:.1f} ns more than {plain:.1f}", f"{most} ns more", more <= most)
    for clients in 50, 1:
        rate = functools.partial(redis_rate, directory, clients)
        plain, preloaded = medians(ROUNDS, rate, lambda: rate(*recorder_in(directory), "--"))
        ratio = preloaded / plain
        title = f"`redis-benchmark -c {clients}`, × its throughput without weft"
        table.row(title, f"{ratio:.3f}", "0.95", ratio >= 0.95)


if __name__ == "__main__":
    with public_copy_of(BIN.parent) as public:
        print_scoreboard(public)
        print_costs(public)
