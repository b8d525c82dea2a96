"""Running `weft view`, and asking its server."""

import collections
import contextlib
import http.client
import json
import signal
import socket
import subprocess
import urllib.parse

from recordings import wait_until
from support import WEFT

Item = collections.namedtuple("Item", "begin duration count name a b")


def as_text(value):
    """An event of `report` as the server sends it, with its numbers in quotes."""
    if isinstance(value, dict):
        return {key: as_text(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [as_text(inner) for inner in value]
    return str(value) if type(value) in (int, float) else value


class Viewer:
    def __init__(self, address):
        self.address = address
        parts = urllib.parse.urlsplit(address)
        self.port, self.prefix = parts.port, parts.path
        self.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def get(self, path, **headers):
        for is_last_try in (False, True):
            try:
                self.connection.request("GET", path, headers=headers)
                response = self.connection.getresponse()
                response.body = response.read()
                return response
            except ConnectionError:
                # The server closes a connection that has long been idle.
                self.connection.close()
                if is_last_try:
                    raise

    def ask(self, route, status=200, **query):
        query = urllib.parse.urlencode({key.rstrip("_"): value for key, value in query.items()})
        response = self.get(f"{self.prefix}api/{route}?{query}")
        assert response.status == status, response.body
        return json.loads(response.body)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def send_raw(self, data):
        """The status with which the server answers these bytes; None if it hangs up."""
        with self.connect() as connection:
            with contextlib.suppress(ConnectionError):
                connection.sendall(data)
            with connection.makefile("rb") as answer:
                line = answer.readline()
                return int(line.split()[1]) if line else None

    def wait(self):
        self.status = wait_until(
            lambda: (status := self.ask("status"))["done"] and status, "the summary", 300
        )
        self.origin = int(self.status["origin"])
        self.tracks = self.ask("tracks")["tracks"]

    def track(self, **wanted):
        (found,) = (track for track in self.tracks if wanted.items() <= track.items())
        return found["id"]

    def window(self, tracks, begin=0, end=None, pixels=8000, **more):
        """Adds `items`, by track, kind and row, and `gaps`, by CPU. Their names are text."""
        end = self.status["end"] if end is None else end
        tracks = ",".join(map(str, tracks))
        answer = self.ask("window", tracks=tracks, from_=begin, to=end, pixels=pixels, **more)

        def items(lane):
            names = answer["names"]
            if lane.get("kind") == "running":
                names = {key: thread["tid"] for key, thread in answer["threads"].items()}
            flat = lane["items"]
            plain = (Item(*flat[at : at + 6]) for at in range(0, len(flat), 6))
            return [item._replace(name=names.get(str(item.name))) for item in plain]

        lanes = answer["lanes"]
        answer["items"] = {(one["track"], one["kind"], one["row"]): items(one) for one in lanes}
        answer["gaps"] = {one.get("cpu"): items(one) for one in answer["losses"]}
        return answer

    def lane(self, track, kind, row=0, **window):
        """Each item's begin, end and name."""
        items = self.window([track], **window)["items"][track, kind, row]
        assert all(item.count == 1 for item in items)
        return [(item.begin, item.begin + item.duration, item.name) for item in items]

    def click(self, track, lane, time, row=0, tolerance=0):
        place = {"track": track, "lane": lane, "row": row}
        return self.ask("item", **place, time=time, tolerance=tolerance)["item"]

    def hits(self, text, direction="next"):
        start = {"time": 0 if direction == "next" else self.status["end"]}
        while hit := self.ask("search", filter=text, direction=direction, **start)["hit"]:
            yield hit
            start = {"cursor": hit["cursor"]}


@contextlib.contextmanager
def viewing(*arguments, status=0, wait=True):
    """Ends the server with SIGINT while a connection is open, and checks its exit status."""
    command = [str(word) for word in (WEFT, "view", *arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            viewer = Viewer(process.stdout.readline().strip())
            viewer.pid = process.pid
            with contextlib.closing(viewer.connection):
                if wait:
                    viewer.wait()
                yield viewer
                process.send_signal(signal.SIGINT)
                assert process.wait(120) == status
        finally:
            process.kill()
