"""What the CTF reader and exporter make of weft's own recordings."""

import pytest
from ctf_files import assert_same_as_babeltrace
from support import BIN, events, needs, run, stats, weft


@pytest.fixture
def printed():
    """Records the program, and gives the lines that its printf wrote."""
    return weft("record", "-o", "run", "--", BIN / "ctf_kinds").stdout.splitlines()


def test_kinds_and_types_come_from_the_metadata(printed):
    types = {"flag": True, "at": "0x10", "none": None, "text": "hi", "raw": "00ff", "half": 0.5}
    assert [(e["kind"], e.get("span_id"), e["fields"]) for e in events("run")] == [
        ("begin", None, {"id": 7}),
        ("instant", None, types),
        ("counter", None, {"value": -3}),
        ("end", None, {}),
        ("begin", 9, {"name": "x"}),
        ("end", 9, {}),
    ] + [("instant", None, {"msg": line}) for line in printed]
    assert len(printed) == 5


def test_an_export_keeps_kinds_spans_and_threads(printed):
    weft("export", "--format", "ctf", "-o", "out", "run")
    weft("export", "--format", "ctf", "-o", "again", "out")
    assert events("again", "--wall") == events("out", "--wall") == events("run", "--wall")
    assert stats("out")["spans"] == stats("run")["spans"]
    assert events("out")[0]["comm"] == "kinds"


@needs("babeltrace2")
def test_babeltrace_prints_a_recording_and_its_export_as_weft_does(printed):
    assert_same_as_babeltrace("run/user")
    weft("export", "--format", "ctf", "-o", "out", "run")
    assert_same_as_babeltrace("out")
    outputs = [run("babeltrace2", "--clock-seconds", path).stdout for path in ("run/user", "out")]
    before, after = ([int(line[1:21].replace(".", "")) for line in o.splitlines()] for o in outputs)
    assert len(before) == len(after) == 11
    assert all(abs(a - b) < 1000 for a, b in zip(before, after))
