"""Records tests/programs/rally.cpp on both hosts, and works out its events' true times."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .namespaces import FAR_ADDRESS, RALLY_PORT, Hosts, Word


class Rally:
    """A recording of the near host asking and the far host answering, which starts at once."""

    def __init__(self, hosts: Hosts, via: str, peer_options: tuple[str, ...] = ()):
        self._hosts = hosts
        self.output = hosts.directory / "trace.weft"
        weft, rally = hosts.programs / "weft", hosts.programs / "rally"
        hosts.start(*hosts.far, rally, "serve", FAR_ADDRESS, RALLY_PORT)
        record: list[Word] = [weft, "record", "-q", "-o", self.output, "-C", "mono"]
        peer = ["--via", via, "--name", "far", *peer_options]
        ask: list[Word] = ["--", rally, "ask", hosts.far_address, RALLY_PORT]
        self._recorder = hosts.start(*hosts.near, *record, *peer, *ask)

    def await_replies(self, count: int) -> None:
        assert self._recorder.stdout
        for _ in range(count):
            if not self._recorder.stdout.readline():
                raise RuntimeError("the rally ended early")

    def finish(self) -> list["Mark"]:
        self._recorder.communicate(timeout=120)
        if self._recorder.returncode != 0:
            raise RuntimeError(f"weft record ended with {self._recorder.returncode}")
        return marks_in(self.output, self._hosts)


@dataclass
class Mark:
    """An event. Its true time, on the recording's timeline, is from `earliest` to `latest`."""

    what: str
    number: int
    is_far: bool
    ts: int
    error_ns: int | None
    earliest: int
    latest: int


def marks_in(recording: Path, hosts: Hosts) -> list[Mark]:
    """In the order of their times."""
    report = [
        str(hosts.programs / "weft"),
        "report",
        "-F",
        "rally",
        "--format",
        "json",
        str(recording),
    ]
    lines = subprocess.run(report, check=True, stdout=subprocess.PIPE, timeout=120).stdout
    marks = []
    unfinished: dict[bool, Mark] = {}
    for event in map(json.loads, lines.splitlines()):
        is_far, fields = event["host"] == "far", event["fields"]
        ahead = hosts.seconds_ahead * 10**9 if is_far else 0
        if event["name"] == "rally:mark":
            what, number, before = fields["what"], fields["number"], fields["before"] - ahead
            error_ns = event.get("error_ns")
            unfinished[is_far] = Mark(what, number, is_far, event["ts"], error_ns, before, before)
        elif event["name"] == "rally:after" and is_far in unfinished:
            marks.append(unfinished.pop(is_far))
            marks[-1].latest = fields["after"] - ahead
    # The near host's events are exact, so they show where on its clock the timeline starts.
    least_origin = max(mark.earliest - mark.ts for mark in marks if not mark.is_far)
    most_origin = min(mark.latest - mark.ts for mark in marks if not mark.is_far)
    for mark in marks:
        mark.earliest -= most_origin
        mark.latest -= least_origin
    return sorted(marks, key=lambda mark: mark.ts)
