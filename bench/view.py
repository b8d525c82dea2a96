"""`weft view` on 100 million events: the first picture, the whole summary, zooming, and memory.

Usage: view.py [--server] [MILLIONS_OF_EVENTS [SHAPE...]]

Each trace is read once, with the page open in Chromium. --server reads it once more with no
browser, for the server's own times.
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

from harness import ROOT, WEFT, Table, cpu_seconds_of, scratch_directory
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
    while not viewer.ask("status")["done"]:
        time.sleep(0.05)
    seconds = time.perf_counter() - viewer.started
    result = f"{seconds:.1f} s, with {cpu_seconds_of(viewer.process.pid):.1f} s of CPU time"
    table.row(f"{title}: the whole summary at the server", result)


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
    table.row(f"{title}: a zoom or pan at the server", spread(moves))
    if refinements:
        result = f"{len(refinements)} of {MOVES}; sharp after a further {spread(refinements)}"
        table.row(f"{title}: answers that were coarse at first", result)
    table.row(f"{title}: a click", spread(clicks))


def measure_page(table: Table, title: str, trace: Path) -> None:
    """In Chromium, which draws without a GPU, from starting the server to the paint."""
    command = ["node", str(ROOT / "bench/view_page.js"), str(trace)]
    page = json.loads(subprocess.check_output(command, env={**os.environ, "WEFT": str(WEFT)}))
    first, whole, moves = page["first_picture"], page["whole_picture"], page["moves"]
    table.row(f"{title}: first picture", f"{first:.2f} s", "1.5 s", first < 1.5)
    table.row(f"{title}: the whole summary", f"{whole:.1f} s", "6 s", whole < 6)
    table.row(f"{title}: a zoom or pan, painted", spread(moves), "100 ms", max(moves) < 0.1)
    tab, shared, server = (page[f"{key}_bytes"] / 1e6 for key in ("peak", "file", "server"))
    result = f"{tab:.0f} MB, of which {shared:.0f} MB are Chromium's shared code"
    table.row(f"{title}: the tab's peak memory", result, "300 MB", tab < 300)
    table.row(f"{title}: the server's peak memory", f"{server:.0f} MB", "500 MB", server < 500)


def main(*arguments: str) -> None:
    millions, *shapes = [word for word in arguments if word != "--server"] or ["100"]
    has_browser = shutil.which("chromium") and (ROOT / "node_modules/playwright-core").is_dir()
    table = Table("Viewing")
    if not has_browser:
        table.row("in Chromium", "skipped: needs chromium, and npm ci")
    with scratch_directory():
        for shape in shapes or SHAPES:
            title, write = SHAPES[shape]
            trace = Path(shape)
            write(trace, int(float(millions) * 1e6))
            if has_browser:
                measure_page(table, title, trace)
            if "--server" in arguments or not has_browser:
                with viewing(trace) as viewer:
                    measure_start(table, title, viewer)
                    measure_moves(table, title, viewer)
            shutil.rmtree(trace)


if __name__ == "__main__":
    main(*sys.argv[1:])
