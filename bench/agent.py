"""A peer's program events, through `weft agent` and a local pipe. Usage: agent.py [EVENTS]

The agent attaches to all of this user's programs that have tracepoints.
"""

import json
import sys
from pathlib import Path

from harness import BIN, WEFT, Run, Table, run, scratch_directory

RATE = 5_000_000


def record(rate: int, events: int, *options: str) -> tuple[Run, int, int]:
    """Also how many of the peer's events were recorded, and how many lost."""
    peer = ["--via", f"PATH={BIN}", "--name", "peer"]
    # With the variable empty, the writer joins the agent and not the recorder.
    writer = ["env", "WEFT_SEGMENT=", str(BIN / "bench_write"), "rate", str(rate), str(events)]
    result = run(WEFT, "record", "--replace", *options, *peer, "--", *writer)
    manifest = json.loads(Path("trace.weft/peers/peer/weft.json").read_text())
    return result, manifest["events"], sum(manifest["lost"].values())


def main(events: int = 50_000_000) -> None:
    table = Table("A peer over a local pipe")
    with scratch_directory():
        paced, recorded, lost = record(RATE, events)
        table.row(
            f"{events:,} events at {RATE / 1e6:.0f} M/s",
            f"{recorded:,} recorded and {lost:,} lost, in {paced.seconds:.1f} s",
            "none lost",
            recorded == events and paced.seconds < 1.1 * events / RATE + 1,
        )
        flat_out, recorded, _ = record(0, events, "--when-full", "block")
        table.row(
            "The fastest that a blocking writer goes",
            f"{recorded / flat_out.seconds / 1e6:.1f} M events/s",
            f"at least {RATE / 1e6:.0f} M",
            recorded == events and recorded / flat_out.seconds >= RATE,
        )
        table.row(
            "CPU time of the writer, the agent and the recorder",
            f"{flat_out.cpu_seconds / events * 1e9:.0f} ns an event",
        )
        table.row("Peak memory of any of them, with the rings", f"{flat_out.peak_bytes >> 20} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
