"""Turns as spans: when they are used, and how they are found in a kernel's system calls."""

import json

import pytest
from support import events, stats, weft
from timelines import begin, end, event, thread, write_recording
from why_support import why

START = begin(0, "weft:start"), end(900, "weft:start")
TURN = begin(1000, "weft:turn"), event(1100, "weft:wait", ns=50), end(1400, "weft:turn")
OWN = begin(1200, "fn:serve"), end(1300, "fn:serve")


def helped(*items):
    stream = sorted([event(2000, "app:tick"), *items], key=lambda item: item.ts)
    return write_recording("trace.weft", {0: stream}, [thread(7, "server")])


def profiled(*words):
    pairs = json.loads(weft("report", "--profile", "--format", "json", *words).stdout)["pairs"]
    return {pair["name"] for pair in pairs if pair["kind"] == "span"}


@pytest.mark.parametrize(
    "items, used, ns",
    [
        (START, "weft:start", 900),
        (START + TURN, "weft:turn", 400),
        (START + TURN + OWN, "fn:serve", 100),
    ],
)
def test_the_best_spans_are_used(items, used, ns):
    helped(*items)
    assert set(stats()["spans"]) == profiled() == {used}
    assert [(answer["name"], answer["duration_ns"]) for answer in why("--top", 9)] == [(used, ns)]
    shown = {"app:tick", used} - {"weft:start", "weft:turn"}
    assert set(stats()["by_name"]) == {line["name"] for line in events()} == shown


def test_naming_the_helpers_events_shows_them():
    helped(*START, *TURN, *OWN)
    assert [line["fields"] for line in events("-F", "weft:wait")] == [{"ns": 50}]
    assert events("-F", "weft:.*") == [] and len(events("-v", "-F", "weft:wait")) == 3
    counted = stats("-F", "weft/turn")
    assert counted["by_name"] == {"weft:turn": 2} and list(counted["spans"]) == ["weft:turn"]
    assert why("--span", "weft:turn")[0]["duration_ns"] == 400
    assert why("--span", "weft:*")[0]["name"] == "weft:start"
    assert why("--span", "*")[0]["name"] == "fn:serve"


def test_a_ctf_export_keeps_them():
    helped(*START, *TURN)
    weft("export", "--format", "ctf", "-o", "copy")
    assert len(events("-F", "weft:wait,weft:start", "copy")) == 3
