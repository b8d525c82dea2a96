"""`weft view` on 100 million events: the first picture, zooming and panning, and memory.

Usage: view.py [MILLIONS_OF_EVENTS [SHAPE...]]
"""

import contextlib
import http.client
import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import ROOT, WEFT, Table, scratch_directory
from view_traces import write_kernel_trace, write_program_trace

PIXELS = 1600
LANES_ON_SCREEN = 60
MOVES = 150

SHAPES: dict[str, tuple[str, Callable[[Path, int], None]]] = {
    "few": ("16 threads", lambda path, events: write_program_trace(path, events, threads=16)),
    "many": ("2,000 threads", lambda path, events: write_program_trace(path, events, threads=2000)),
    "kernel": ("scheduler, 200 threads", write_kernel_trace),
}


class Viewer:
    def __init__(self, trace: Path) -> None:
        self.started = time.perf_counter()
        self.process = subprocess.Popen([WEFT, "view", trace], stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.address = self.process.stdout.readline().strip()
        parts = urllib.parse.urlsplit(self.address)
        self.prefix = parts.path
        self.connection = http.client.HTTPConnection(parts.netloc)
        self.seconds = 0.0  # that the last answer took

    def ask(self, route: str, **query: Any) -> Any:
        start = time.perf_counter()
        self.connection.request("GET", f"{self.prefix}api/{route}?{urllib.parse.urlencode(query)}")
        response = self.connection.getresponse()
        body = response.read()
        self.seconds = time.perf_counter() - start
        if response.status != 200:
            raise RuntimeError(f"{route}: {body!r}")
        return json.loads(body)

    def window(self, tracks: list[Any], begin: float, end: float, **more: int) -> Any:
        """Of as many of `tracks` as a screen holds."""
        shown, lanes = [], 0
        for track in tracks:
            if lanes < LANES_ON_SCREEN:
                shown.append(str(track["id"]))
                lanes += max(len(track["lanes"]), 1)
        range_ = {"from": begin, "to": end}
        return self.ask("window", tracks=",".join(shown), pixels=PIXELS, **range_, **more)

    def peak_bytes(self) -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM"))


@contextlib.contextmanager
def viewing(trace: Path) -> Iterator[Viewer]:
    viewer = Viewer(trace)
    try:
        yield viewer
    finally:
        viewer.process.send_signal(signal.SIGINT)
        viewer.process.wait()


def spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1e3:.0f} ms, slowest {max(seconds) * 1e3:.0f} ms"


def measure_start(table: Table, title: str, viewer: Viewer) -> None:
    first = None
    while True:
        status = viewer.ask("status")
        picture = viewer.window(viewer.ask("tracks")["tracks"], 0, status["end"])
        now = time.perf_counter() - viewer.started
        if first is None and any(lane["items"] for lane in picture["lanes"]):
            first = now
        if status["done"]:
            break
        time.sleep(0.25 if first else 0.01)
    assert first is not None
    result = f"{first:.2f} s; all {status['events'] / 1e6:.0f} M events after {now:.1f} s"
    table.row(f"{title}: first picture", result, "2 s", first < 2)


def measure_moves(table: Table, title: str, viewer: Viewer) -> None:
    """Widths of every order of magnitude, anywhere in time and among tracks."""
    chance = random.Random(1)
    end = viewer.ask("status")["end"]
    tracks = viewer.ask("tracks")["tracks"]
    moves, refinements, clicks = [], [], []
    for _ in range(MOVES):
        width = end * 10 ** -chance.uniform(0, 5)
        begin = chance.uniform(0, end - width)
        shown = tracks[chance.randrange(max(len(tracks) - LANES_ON_SCREEN // 2, 1)) :]
        picture = viewer.window(shown, begin, begin + width)
        moves.append(viewer.seconds)
        if picture["coarse"]:
            viewer.window(shown, begin, begin + width, patient=1)
            refinements.append(viewer.seconds)
        if drawn := [lane for lane in picture["lanes"] if lane["items"]]:
            lane = chance.choice(drawn)
            place = {"track": lane["track"], "lane": lane["kind"], "row": lane["row"]}
            viewer.ask("item", **place, time=lane["items"][0], tolerance=3 * width / PIXELS)
            clicks.append(viewer.seconds)
    table.row(f"{title}: a zoom or pan", spread(moves), "100 ms", max(moves) < 0.1)
    if refinements:
        result = f"{len(refinements)} of {MOVES}; sharp after a further {spread(refinements)}"
        table.row(f"{title}: answers that were coarse at first", result)
    table.row(f"{title}: a click", spread(clicks))


def measure_page(table: Table, title: str, trace: Path) -> None:
    """The same in Chromium, which draws without a GPU, from starting the server to the paint."""
    if not shutil.which("chromium") or not (ROOT / "node_modules/playwright-core").is_dir():
        table.row(f"{title}: in Chromium", "skipped: needs chromium, and npm ci")
        return
    command = ["node", str(ROOT / "bench/view_page.js"), str(trace)]
    page = json.loads(subprocess.check_output(command, env={**os.environ, "WEFT": str(WEFT)}))
    first, moves, peak = page["first_picture"], page["moves"], page["peak_bytes"] / 1e6
    table.row(f"{title}: first picture in Chromium", f"{first:.2f} s", "2 s", first < 2)
    table.row(f"{title}: a zoom or pan in Chromium", spread(moves), "100 ms", max(moves) < 0.1)
    result = f"{peak:.0f} MB, of which {page['file_bytes'] / 1e6:.0f} MB are Chromium's shared code"
    table.row(f"{title}: the tab's peak memory", result, "300 MB", peak < 300)


def main(millions: str = "100", *shapes: str) -> None:
    table = Table("Viewing")
    with scratch_directory():
        for shape in shapes or SHAPES:
            title, write = SHAPES[shape]
            trace = Path(shape)
            write(trace, int(float(millions) * 1e6))
            with viewing(trace) as viewer:
                measure_start(table, title, viewer)
                measure_moves(table, title, viewer)
                peak = viewer.peak_bytes() / 1e6
                table.row(
                    f"{title}: the server's peak memory", f"{peak:.0f} MB", "500 MB", peak < 500
                )
            measure_page(table, title, trace)
            shutil.rmtree(trace)


if __name__ == "__main__":
    main(*sys.argv[1:])
