"""What released wefts wrote, and what they compiled into programs, still means the same."""

import json
import re
import struct
from pathlib import Path

import pytest
from recordings import EMIT, record
from released.transcript import keeps, play, read, unpack
from support import ROOT, WEFT, run, weft

RELEASED = ROOT / "tests/released"
ARCHIVES = sorted(RELEASED.glob("*/*.tar.gz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: str(path.relative_to(RELEASED)))
def test_a_released_trace_reads_as_it_did(archive):
    unpack(archive, Path.cwd())
    steps = read(archive.with_name(archive.name.replace(".tar.gz", ".txt")))
    assert steps[0].lines
    for released in steps:
        now = play(WEFT, released.command, Path.cwd())
        assert (now.status, len(now.lines)) == (released.status, len(released.lines)), now.command
        for line, released_line in zip(now.lines, released.lines):
            assert keeps(line, released_line), now.command


def test_the_version_that_weft_writes_has_released_traces():
    record(EMIT, 1, 1)
    version = json.loads(Path("trace.weft/weft.json").read_text())["version"]
    assert {archive.parent.name for archive in ARCHIVES} == {str(n + 1) for n in range(version)}


@pytest.mark.parametrize(
    "now, is_kept",
    [
        ({"ts": 1, "fields": {"a": [1]}, "p99_ns": 1010, "new": 0}, True),
        ({"ts": 2, "fields": {"a": [1]}, "p99_ns": 1000}, False),
        ({"fields": {"a": [1]}, "p99_ns": 1000}, False),
        ({"ts": 1, "fields": {"a": [True]}, "p99_ns": 1000}, False),
        ({"ts": 1, "fields": {"a": [1, 1]}, "p99_ns": 1000}, False),
        ({"ts": 1, "fields": {"a": [1], "b": 2}, "p99_ns": 1000}, False),
        ({"ts": 1, "fields": {"a": [1]}, "p99_ns": 1030}, False),
    ],
)
def test_only_added_keys_keep_the_promise(now, is_kept):
    assert keeps(now, {"ts": 1, "fields": {"a": [1]}, "p99_ns": 1000}) == is_kept


def with_manifest(change):
    unpack(RELEASED / "1/killed.weft.tar.gz", Path.cwd())
    path = Path("killed.weft/weft.json")
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    return "killed.weft"


@pytest.mark.parametrize("version", [1000, 2**32 + 1])
@pytest.mark.parametrize(
    "command",
    ["report", "stats", "why", "dump", "view", "export --format ctf -o out", "recover", "save"],
)
def test_a_later_version_is_refused_whatever_else_it_holds(command, version):
    recording = with_manifest(lambda _: {"version": version})
    result = weft(*command.split(), recording, status=1)
    assert f"killed.weft/weft.json has format version {version}," in result.stderr
    assert "Open it with a newer weft" in result.stderr and result.stdout == ""


@pytest.mark.parametrize("version", [0, -1, 1.5, "1", None])
def test_what_is_no_version_is_damage(version):
    recording = with_manifest(lambda manifest: manifest | {"version": version})
    assert "weft.json is damaged" in weft("report", recording, status=3).stderr


@pytest.mark.parametrize("number", ["1e35", "2.5"])
@pytest.mark.parametrize("key", ["anchor_wall_ns", "tid", "round_trip_ns"])
def test_a_real_in_place_of_an_integer_is_damage(key, number):
    unpack(RELEASED / "1/peer.weft.tar.gz", Path.cwd())
    for path in Path("peer.weft").rglob("*.json*"):
        path.write_text(re.sub(rf'"{key}": ?\d+', f'"{key}": {number}', path.read_text()))
    assert ".json" in weft("report", "peer.weft", status=3).stderr


def test_keys_and_files_that_a_later_release_adds_are_ignored():
    unpack(RELEASED / "1/peer.weft.tar.gz", Path.cwd())
    for path in sorted(Path().rglob("*.json*")):
        path.write_text(re.sub(r'{(?=\s*")', '{"later": [1],', path.read_text()))
        path.with_name("later").write_text("a later file")
    released = read(RELEASED / "1/peer.weft.txt")[0]
    now = play(WEFT, released.command, Path.cwd())
    assert now.status == 0 and keeps(now.lines, released.lines)


def test_a_tracepoints_elf_note_is_as_released():
    run("objcopy", "--dump-section", ".note.weft=note", EMIT, "unused")
    note = Path("note").read_bytes()
    name_size, size, kind = struct.unpack_from("<III", note)
    assert (name_size, kind, note[12:20]) == (5, 1, b"weft\0\0\0\0")
    assert re.fullmatch(rb"itest:tick writer n\0[^\0]*emit\.c\0\d+\0", note[20 : 20 + size])
