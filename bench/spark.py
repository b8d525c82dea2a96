"""Runs the Spark recipe over a fleet's recordings on several executors, beside `weft stats`."""

import argparse
import json
import os
import sys
from pathlib import Path

from harness import BIN, ROOT, WEFT, Table, run, scratch_directory

SPARK = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/spark"
SPAN = "http:request"
HOSTS = ["007", "db:1", *(f"web{n}.example" for n in range(8))]
EXECUTORS = 2
KEYS = ("count", "p50_ns", "p99_ns", "max_ns")


def record_host(place: int, count: int) -> list[Path]:
    """Real recordings of this machine, renamed. The first host's few spans are not rounded."""
    recordings = [Path(f"{place}-{number}.weft") for number in range(count)]
    for recording in recordings:
        workload = [BIN / "bench_export", 32 if place == 0 else 8000]
        options = ["-C", "mono", "--memory", "4M", "--when-full", "block"]
        run(WEFT, "record", "-o", recording, *options, *map(str, workload), place)
        manifest = json.loads((recording / "weft.json").read_text())
        (recording / "weft.json").write_text(json.dumps({**manifest, "host": HOSTS[place]}))
    return recordings


def run_recipe(data_set: Path) -> tuple[dict[str, dict[str, int]], float]:
    Path("log").mkdir()
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="localhost",
        SPARK_HOME=str(next(SPARK.glob("lib/python3*/site-packages/pyspark"))),
        PYSPARK_PYTHON=str(SPARK / "bin/python"),
    )
    settings = {
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "eventLog.enabled": "true",
        "eventLog.compress": "false",
        "eventLog.rolling.enabled": "false",
        "eventLog.dir": Path("log").resolve(),
        "local.dir": Path.cwd(),
        "cores.max": EXECUTORS,
        "scheduler.minRegisteredResourcesRatio": 1,
        "scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "sql.shuffle.partitions": 2 * EXECUTORS,
    }
    options = [f"--conf=spark.{key}={value}" for key, value in settings.items()]
    master = f"--master=local-cluster[{EXECUTORS},1,1024]"
    recipe = ROOT / "examples/p99_by_host.py"
    done = run(
        SPARK / "bin/spark-submit", master, *options, recipe, data_set, SPAN, keep_output=True
    )
    answers = [json.loads(line) for line in done.output.splitlines() if line.startswith("{")]
    return {answer["host"]: answer for answer in answers}, done.seconds


def executors_that_read() -> set[str]:
    logged = map(json.loads, next(Path("log").glob("app-*")).read_text().splitlines())
    return {
        entry["Task Info"]["Executor ID"]
        for entry in logged
        if entry.get("Task Metrics", {}).get("Input Metrics", {}).get("Records Read")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=1000)
    options = parser.parse_args()
    table = Table("Spark")
    if not (SPARK / "bin/spark-submit").exists() or not (BIN / "weft-parquet").exists():
        table.row("p99 by host", "skipped: needs Spark and Apache Arrow, from micromamba")
        return
    with scratch_directory() as directory:
        expected = {}
        for place, host in enumerate(HOSTS):
            recordings = record_host(place, options.recordings // len(HOSTS))
            run(WEFT, "export", "--format", "parquet", "-o", "fleet", *recordings)
            run(WEFT, "export", "--format", "parquet", "-o", "fleet", recordings[0])
            answer = run(WEFT, "stats", "--format", "json", *recordings, keep_output=True)
            expected[host] = [json.loads(answer.output)["spans"][SPAN][key] for key in KEYS]
        answers, seconds = run_recipe(directory / "fleet")
        executors = len(executors_that_read())
    found = {host: [answer[key] for key in KEYS] for host, answer in answers.items()}
    spans = sum(figures[0] for figures in expected.values())
    table.row(f"p99 by host: {options.recordings} recordings, {spans} spans", f"{seconds:.0f} s")
    table.row("Executors that read rows", str(executors), str(EXECUTORS), executors == EXECUTORS)
    for host in sorted({*expected, *found}):
        ours, theirs = found.get(host), expected.get(host)
        table.row(f"{host}: count, p50, p99, max", str(ours), f"`stats`: {theirs}", ours == theirs)
    if found != expected or executors != EXECUTORS:
        sys.exit("Spark's answers differ from those of `weft stats`, or an executor read nothing")


if __name__ == "__main__":
    main()
