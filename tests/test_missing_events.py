"""Where events that might be expected are absent, the reading commands say why."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from agents import peer
from peer_builder import add_peer, measured
from recordings import SCRIPTED, Session, record_script, recorded_session, segment_of, wait_until
from released.transcript import unpack
from support import ROOT, WEFT, events, stats, weft
from timelines import event, note, write_ctf, write_dat, write_recording


@pytest.mark.parametrize("command", ["report", "stats"])
def test_a_cpu_that_the_trace_lacks_is_named(command):
    write_recording("r", {0: [event(1, "a:b")]}, cpu_count=4)
    write_ctf("ctf", {2: [event(1, "a:b")]})
    write_dat("trace.dat", [[note(1, 7)], []])
    for trace, highest in [("r", 3), ("ctf", 2), ("trace.dat", 1)]:
        complaint = weft(command, "--cpu", f"99,{highest + 1}-9", trace).stderr
        assert f"has no CPU {highest + 1}" in complaint and f"highest is {highest}." in complaint
        assert "no CPU" not in weft(command, "--cpu", f"99,{highest}", trace).stderr


def test_an_idle_cpu_of_a_peer_is_one_of_the_traces():
    recording = write_recording("trace.weft", {0: [event(1, "a:b")]})
    add_peer(recording, "vm", {0: [event(2, "a:b")]}, sync=measured([(0, 0)]), cpu_count=8)
    assert "no CPU" not in weft("report", "--cpu", 7).stderr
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


def test_a_file_that_is_cut_while_it_is_read_is_named():
    record_script("tick 2000000\n", "--buffers", "per-thread", "--when-full", "block")
    pipe = subprocess.PIPE
    with subprocess.Popen([WEFT, "report"], stdout=pipe, stderr=pipe) as reader:
        reader.stdout.readline()
        for stream in Path("trace.weft/user").glob("pool*"):
            os.truncate(stream, 0)
        errors = reader.communicate()[1].decode()
    # A file that is mapped by then ends the reading. One that is not yet is only damaged.
    assert reader.returncode == (1 if "Try again" in errors else 3)
    assert "/user/pool" in errors and "was cut short" in errors


def test_each_machine_has_its_own_count_which_includes_the_kernels_events():
    recording = write_recording("trace.weft", {0: [event(1, "a:b")]}, has_kernel=True, events=2)
    write_dat(recording / "kernel.dat", [[note(2, 7)]])
    vm = add_peer(recording, "vm", {0: [event(3, "a:b")]}, sync=measured([(0, 0)]), events=1)
    assert len(events()) == 3
    manifest = json.loads((vm / "weft.json").read_text())
    (vm / "weft.json").write_text(json.dumps(manifest | {"events": 2}))
    assert "peers/vm holds only 1 of the 2 events" in weft("stats", status=3).stderr
    assert len(events(status=3)) == 3


def check_that_each_part_is_missed(recording):
    """Returns the names of those parts. An index is no part: it only speeds reading up."""
    weft("stats", recording)
    parts = [
        path
        for path in sorted(recording.rglob("*"))
        if not {"index", "saves"} & set(path.relative_to(recording).parts)
    ]
    for part in parts:
        index = part.parent / "index" / f"{part.name}.idx"
        hidden = {part: Path("hidden"), **({index: Path("index")} if index.exists() else {})}
        for path, place in hidden.items():
            path.rename(place)
        result = weft("stats", recording, status=None)
        # Without its weft.json, one that has only a kernel.dat is no trace at all.
        assert result.returncode == 3 or (result.returncode, part.name) == (1, "weft.json"), part
        for path, place in hidden.items():
            place.rename(path)
    return {part.name for part in parts}


def test_each_part_of_a_recording_a_save_or_a_peer_is_missed():
    flight = ["--when-full", "overwrite", "--memory", "256K"]
    with Session(SCRIPTED) as far, recorded_session(*flight, *peer("db", far)) as session:
        session.do("tick 3")
        far.do("tick 3")
        weft("save")
        session.finish()
    for recording in ("trace.weft", "trace.weft/saves/1"):
        assert {"db", "peers.json"} <= check_that_each_part_is_missed(Path(recording))


def test_a_stream_with_only_a_loss_of_unknown_size_is_missed():
    with recorded_session() as session:
        wait_until(Path("trace.weft/threads.jsonl").exists, "the program's thread")
        session.kill()
        segment_of().unlink()
    weft("recover")
    assert "lost_0" in check_that_each_part_is_missed(Path("trace.weft"))


@pytest.mark.parametrize(
    "name", ["programs", "per-thread", "full", "max-size", "kernel", "peer", "flight/saves/2"]
)
def test_each_part_of_a_released_recording_is_missed(name):
    name, _, save = name.partition("/")
    unpack(ROOT / f"tests/released/1/{name}.weft.tar.gz", Path.cwd())
    assert "threads.jsonl" in check_that_each_part_is_missed(Path(f"{name}.weft", save))
