"""What a span costs in Python, beside the OpenTelemetry SDK's.

Times are the thread's CPU time in the quickest of several rounds, less that of an empty loop. The
SDK has a batching processor whose exporter throws the spans away, so its figure has no export.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import BIN, PYTHON, WEFT, Table, run, scratch_directory

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "weft")
OPENTELEMETRY = CACHE / "otel/lib/python3.11/site-packages"
ROUNDS, CALLS = 15, 20_000
Loop = Callable[[int], object]


def cost(loop: Loop, calls: int = CALLS) -> float:
    def once() -> float:
        began = time.thread_time_ns()
        loop(calls)
        return (time.thread_time_ns() - began) / calls

    return min(once() for _ in range(ROUNDS))


def loop_of_sdk() -> Loop:
    from opentelemetry.sdk.trace import TracerProvider, export

    def discard(spans: object) -> Any:
        return export.SpanExportResult.SUCCESS

    exporter = export.SpanExporter()
    exporter.export = discard
    provider = TracerProvider()
    provider.add_span_processor(export.BatchSpanProcessor(exporter, max_queue_size=CALLS))
    tracer = provider.get_tracer("bench")

    def spans(calls: int) -> None:
        for n in range(calls):
            with tracer.start_as_current_span("http:request", attributes={"id": n, "path": "/pay"}):
                pass

    return spans


def measure(with_sdk: bool) -> dict[str, float]:
    import weft

    def nothing(calls: int) -> None:
        for _ in range(calls):
            pass

    def spans(calls: int) -> None:
        for n in range(calls):
            with weft.span("http:request", id=n, path="/pay"):
                pass

    async def in_task(calls: int) -> None:
        spans(calls)

    def events(calls: int) -> None:
        for n in range(calls):
            weft.event("cache:miss", id=n, path="/pay")

    costs = {"span": cost(spans), "event": cost(events)}
    costs["task"] = cost(lambda calls: asyncio.run(in_task(calls)))
    if with_sdk:
        costs["sdk"] = cost(loop_of_sdk(), CALLS // 20)
    empty = cost(nothing)
    return {name: ns - empty for name, ns in costs.items()}


def main() -> None:
    path = f"PYTHONPATH={BIN.parent / 'python'}:{OPENTELEMETRY}"
    worker = ["env", path, PYTHON, "-B", __file__]
    with scratch_directory():
        off = json.loads(run(*worker, "off", keep_output=True).output)
        record = [WEFT, "record", "--memory", "256M", "--"]
        on = json.loads(run(*map(str, record), *worker, "on", keep_output=True).output)
        lost = json.loads(run(WEFT, "stats", "--format", "json", keep_output=True).output)["lost"]
    table = Table("Python")
    table.row("A span with two fields, recorded", f"{on['span']:.0f} ns", "300", on["span"] <= 300)
    if "sdk" in on:
        times = on["sdk"] / on["span"]
        result = f"{on['sdk']:.0f} ns, {times:.0f} times that"
        table.row("The OpenTelemetry SDK's", result, "10 times", times >= 10)
    else:
        table.row("The OpenTelemetry SDK's", "not installed")
    table.row("The span, off", f"{off['span']:.0f} ns", "100", off["span"] <= 100)
    table.row("The span in a task: recorded; off", f"{on['task']:.0f} ns; {off['task']:.0f} ns")
    table.row("An event: recorded; off", f"{on['event']:.0f} ns; {off['event']:.0f} ns")
    table.row("Events lost", str(lost), "0", lost == 0)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(with_sdk=sys.argv[1] == "on" and OPENTELEMETRY.exists())))
    else:
        main()
