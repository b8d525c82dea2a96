"""Traces that the tests of several exports share, and querying Parquet with DuckDB."""

import json
import os
import random
import shutil

import pytest
from support import BIN, CACHE, run
from timelines import Loss, begin, end, thread, write_recording

DUCKDB = shutil.which("duckdb", path=f"{CACHE}/parquet/bin:{os.environ['PATH']}")

needs_parquet = pytest.mark.skipif(
    not (BIN / "weft-parquet").exists() or not DUCKDB,
    reason="no Apache Arrow or DuckDB: scripts/test installs them if it finds micromamba",
)


def query(sql):
    """The rows, as dictionaries. They pass through to_json, which keeps every type."""
    offline = "set autoinstall_known_extensions = false"
    wrapped = f"{offline}; select to_json(answer) from ({sql}) answer"
    output = run(DUCKDB, "-no-init", "-list", "-noheader", "-c", wrapped).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def table(path):
    return f"read_parquet('{path}/**/*.parquet', hive_partitioning = true, union_by_name = true)"


def tangled_recording(path, seed, count=600):
    """Spans of both kinds that nest, overlap, share times, lack partners and meet losses."""
    pick = random.Random(seed)
    streams, stacks, ts = {0: [], 1: []}, {7: [], 8: [], 9: []}, 0
    for n in range(count):
        ts += pick.choice([0, 1, 50, 900])
        tid, name, action = pick.choice(list(stacks)), pick.choice(["a:x", "a:y"]), pick.random()
        stream, stack = streams[tid % 2], stacks[tid]
        if action < 0.01:
            stream.append(Loss(ts, ts + 2, pick.choice([1, 3])))
            ts += 2
        elif action < 0.3:
            stack.append(name)
            stream.append(begin(ts, name, tid, n=n))
        elif action < 0.6:
            stream.append(end(ts, stack.pop() if stack and action < 0.58 else name, tid))
        elif action < 0.8:
            stream.append(begin(ts, "a:job", tid, pick.randrange(5), n=n))
        else:
            stream.append(end(ts, "a:job", tid, pick.randrange(5)))
    return write_recording(path, streams, [thread(tid, f"t{tid}") for tid in stacks])


def summary_of(durations):
    """What `stats` says of up to 512 spans, which it does not round."""
    ranked = sorted(durations)
    p50, p99 = (ranked[(len(ranked) * percent + 99) // 100 - 1] for percent in (50, 99))
    return {"count": len(ranked), "p50_ns": p50, "p99_ns": p99, "max_ns": ranked[-1]}


def span_summaries(answer):
    keys = ("count", "p50_ns", "p99_ns", "max_ns")
    spans = answer["spans"].items()
    return {name: {key: span[key] for key in keys} for name, span in spans if span["count"]}
