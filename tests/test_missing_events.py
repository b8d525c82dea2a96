"""Where events that might be expected are absent, the reading commands say why."""

import json
import shutil
import struct
from pathlib import Path

import pytest
from peer_builder import add_peer, measured
from recordings import record_script
from support import events, stats, weft
from timelines import event, note, write_ctf, write_dat, write_recording


@pytest.mark.parametrize("command", ["report", "stats"])
def test_a_cpu_that_the_trace_lacks_is_named(command):
    write_recording("r", {0: [event(1, "a:b")]}, cpu_count=4)
    write_ctf("ctf", {2: [event(1, "a:b")]})
    write_dat("trace.dat", [[note(1, 7)], []])
    for trace, highest in [("r", 3), ("ctf", 2), ("trace.dat", 1)]:
        complaint = weft(command, "--cpu", f"99,{highest + 1}-9", trace).stderr
        assert f"has no CPU {highest + 1}" in complaint and f"highest is {highest}." in complaint
        assert weft(command, "--cpu", f"99,{highest}", trace).stderr == ""


def test_an_idle_cpu_of_a_peer_is_one_of_the_traces():
    recording = write_recording("trace.weft", {0: [event(1, "a:b")]})
    add_peer(recording, "vm", {0: [event(2, "a:b")]}, sync=measured([(0, 0)]), cpu_count=8)
    assert weft("report", "--cpu", 7).stderr == ""
    assert "has no CPU 8" in weft("report", "--cpu", 8).stderr


def test_events_without_a_cpu_are_on_none():
    write_recording("trace.weft", {-1: [event(1, "a:b")]})
    assert "no event in the trace says which CPU" in weft("report", "--cpu", 0).stderr


def test_a_recording_without_indexes_is_checked_against_its_count():
    record_script("tick 1000\n", "--buffers", "per-thread")
    index = next(Path("trace.weft/user/index").glob("pool*_0.idx"))
    (second_packet,) = struct.unpack_from(">Q", index.read_bytes(), 16 + 72)
    shutil.rmtree(index.parent)
    assert weft("report").stderr == "" and stats()["events"] == 1000
    with open(Path("trace.weft/user", index.stem), "r+b") as stream:
        stream.truncate(second_packet)
    assert "holds only 0 of the 1,000 events" in weft("report", status=3).stderr


def test_each_machine_has_its_own_count_which_includes_the_kernels_events():
    recording = write_recording("trace.weft", {0: [event(1, "a:b")]}, has_kernel=True, events=2)
    write_dat(recording / "kernel.dat", [[note(2, 7)]])
    peer = add_peer(recording, "vm", {0: [event(3, "a:b")]}, sync=measured([(0, 0)]), events=1)
    assert len(events()) == 3
    manifest = json.loads((peer / "weft.json").read_text())
    (peer / "weft.json").write_text(json.dumps(manifest | {"events": 2}))
    assert "peers/vm holds only 1 of the 2 events" in weft("stats", status=3).stderr
    assert len(events(status=3)) == 3
