"""Events that are described at run time, with <weft/dynamic.h>."""

from recordings import record
from support import BIN, events, run, stats

DYNAMIC = BIN / "dynamic"


def test_every_kind_and_type_is_recorded():
    assert record("--", DYNAMIC).stdout == "1\n"
    lines = events()
    assert lines[0]["fields"] == {
        "i": -5,
        "u": 2**64 - 1,
        "f": 0.5,
        "d": -2.25,
        "yes": True,
        "text": "abc",
        "none": "",
        "raw": "0102",
        "list": [-1, 2],
        "state": -1,
    }
    assert [(line["name"], line["kind"], line["fields"]) for line in lines[1:]] == [
        ("dyn:span", "begin", {"n": 1}),
        ("dyn:span", "begin", {"n": 2}),
        ("dyn:job", "begin", {"n": 3}),
        ("dyn:span", "end", {}),
        ("dyn:load", "counter", {"value": 1.5}),
        ("dyn:job", "end", {}),
        ("dyn:span", "end", {}),
    ]
    assert {name: span["count"] for name, span in stats()["spans"].items()} == {
        "dyn:span": 2,
        "dyn:job": 1,
    }


def test_an_event_is_off_without_a_recorder_or_when_left_out():
    assert run(DYNAMIC).stdout == "0\n"
    assert record("-u", "dyn:load", "--", DYNAMIC).stdout == "0\n"
    assert [line["name"] for line in events()] == ["dyn:load"]
