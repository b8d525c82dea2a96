"""`weft compare`: whether it finds what was planted, how often its gate errs, and what it costs."""

import argparse
import json
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from harness import BIN, ROOT, SAMPLES, WEFT, Table, Word, run, scratch_directory

Answer = dict[str, Any]
# The service that the scoreboard of causes began with. It is no part of the project.
SERVICE = SAMPLES.parent / "causes/svc.cpp"


def record(output: str, *command: Word) -> str:
    run(WEFT, "record", "-q", "--replace", "-o", output, "--", *command)
    return output


def planted(case: str, seed: int, requests: int = 1000) -> str:
    return record(f"{case}-{seed}", BIN / "bench_compare", case, requests, seed)


def compare(span: str, *arguments: Word) -> Answer:
    result = run(WEFT, "compare", "--format", "json", "--span", span, *arguments, keep_output=True)
    answer: Answer = json.loads(result.output)
    return answer


def first(answer: Answer, key: str, inner: str) -> Any:
    return next((one[inner] for one in answer[key] if inner in one), None)


def lead(answer: Answer) -> tuple[Any, Any]:
    return first(answer, "fields", "values"), first(answer, "parts", "function")


def score(table: Table, rounds: int, name: str, truth: Any, find: Callable[[int], Any]) -> None:
    right = sum(find(2 * number) == truth for number in range(rounds))
    table.row(name, f"first in {right} of {rounds}", "all", right == rounds)


def measure_findings(table: Table, rounds: int) -> None:
    def tail(case: str, seed: int) -> Answer:
        return compare("bench:request", "--slowest", "1%", planted(case, seed))

    def change(case: str, seed: int) -> Answer:
        return compare("bench:request", planted("none", seed), planted(case, seed + 1))

    def mix(seed: int) -> tuple[Any, bool]:
        found = change("mix", seed).get("mix", {})
        return found.get("field"), found.get("verdict") != "slower"

    def growth(seed: int) -> Any:
        return first(tail("size", seed), "grows", "field")

    pair = {"region": "asia", "user": 3}, "planted_function"
    score(
        table,
        rounds,
        "A slow pair of values, and its function",
        pair,
        lambda n: lead(tail("pair", n)),
    )
    score(table, rounds, "A size that the time grows with", "size", growth)
    added = {"region": "us"}, "planted_function"
    score(
        table, rounds, "A new function, for one value", added, lambda n: lead(change("function", n))
    )
    score(table, rounds, "A changed mix, with the same code", ("is_report", True), mix)
    if not SERVICE.exists():
        return
    library = BIN.parent / "lib"
    flags = f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lweft", "-pthread"
    run("c++", "-std=c++20", "-O2", "-g", SERVICE, *flags, "-o", "svc")

    def tenant(_: int) -> tuple[Any, Any]:
        return lead(compare("http:request", "--slowest", "1%", record("a", "./svc", "tenant")))

    def regress(_: int) -> tuple[Any, Any]:
        before, after = record("a", "./svc", "none"), record("b", "./svc", "regress")
        return lead(compare("front:render", before, after))

    pair = {"path": "/search", "tenant": 7}, "ordinary_work"
    score(table, rounds, "`svc tenant`", pair, tenant)
    score(table, rounds, "`svc regress`", ({"path": "/search"}, "ordinary_work"), regress)


def measure_gate(table: Table, pairs: int) -> None:
    failures = {"none": 0, "slower": 0}
    for seed in range(pairs):
        before = record("before", BIN / "bench_compare", "none", 500, seed)
        for case in failures:
            after = record("after", BIN / "bench_compare", case, 500, pairs + seed)
            gate = WEFT, "compare", "--fail-over", "10%", before, after
            failures[case] += run(*gate, statuses=(0, 5)).status == 5
    same, slower = failures.values()
    table.row(
        "Identical runs that fail `--fail-over 10%`",
        f"{same} of {pairs}",
        "2%",
        same <= 0.02 * pairs,
    )
    table.row(
        "Regressions of 25% that fail it", f"{slower} of {pairs}", "95%", slower >= 0.95 * pairs
    )


def measure_cost(table: Table, events: int) -> None:
    run(
        WEFT,
        "record",
        "-q",
        "--when-full",
        "block",
        "-o",
        "large",
        "--",
        BIN / "bench_export",
        events,
    )
    commands = ("stats",), ("compare", "--slowest", "1%")
    rounds = [[run(WEFT, *command, "large") for command in commands] for _ in range(3)]
    stats, tail = (min(column, key=attrgetter("seconds")) for column in zip(*rounds))
    by_id = run(WEFT, "stats", "--by", "id", "large")
    ratio, cpu_ratio = tail.seconds / stats.seconds, tail.cpu_seconds / stats.cpu_seconds
    table.row(
        f"`compare --slowest 1%` on {events / 1e6:g} M events",
        f"{tail.seconds:.2f} s, {ratio:.1f} × `stats`, and {cpu_ratio:.1f} × its CPU time",
        "3 ×",
        ratio <= 3,
    )
    for name, one in ("Its memory", tail), (
        f"That of `stats --by`, with {events / 8e6:g} M values",
        by_id,
    ):
        table.row(name, f"{one.peak_bytes / 1e6:.0f} MB", "300 MB", one.peak_bytes < 300e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="of each planted case")
    parser.add_argument("--pairs", type=int, default=100, help="of runs for the gate")
    parser.add_argument("--events", type=int, default=100_000_000)
    options = parser.parse_args()
    table = Table("Comparing")
    with scratch_directory():
        for measure, size in (
            (measure_findings, options.rounds),
            (measure_gate, options.pairs),
            (measure_cost, options.events),
        ):
            if size != 0:
                measure(table, size)


if __name__ == "__main__":
    main()
