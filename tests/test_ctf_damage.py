"""Damaged CTF gives all that is intact, and input past a limit is refused."""

import re
import struct

import pytest
from ctf_files import (
    HEAD_BYTES,
    assert_same_as_babeltrace,
    counting_packet,
    event,
    json_metadata,
    metadata,
    packet,
    times,
    write_trace,
)
from support import needs, stats, weft
from timelines import write_recording

DAMAGED = {"count": None, "reason": "damaged"}
PACKET_BYTES = 256
EVENT_BYTES = 13


def three_packets():
    return bytearray(b"".join(counting_packet(n, 3, size=PACKET_BYTES) for n in range(3)))


def complaint(status=3):
    return weft("stats", "trace", status=status).stderr


@pytest.mark.parametrize("kept", [1, 63, 64, 76, 77, 102, 103, 255])
def test_a_cut_file_keeps_every_whole_event(kept):
    write_trace(metadata("u32 n;"), s=three_packets()[: PACKET_BYTES + kept])
    whole = min(3, max(0, (kept - HEAD_BYTES) // EVENT_BYTES))
    assert times("trace", status=3) == [0, 1, 2] + [100, 101, 102][:whole] + [DAMAGED]
    assert "trace/s: the packet at byte 256" in complaint()
    assert "damaged at byte 256" in weft("dump", "trace", status=3).stdout


@pytest.mark.parametrize(
    "offset, value, intact, message",
    [
        (0, b"junk", [], "packet at byte 256 is unreadable: it starts with 0x6b6e756a"),
        (4, b"\x09", [], "stream class 9"),
        (28, b"\xff\xff", [], "claims 65535 bits of content"),
        (36, bytes(8), [], "bits of content in 0"),
        (40, b"\x01", [100, 101, 102], "but only 512 remain"),
        (HEAD_BYTES + EVENT_BYTES, b"\x09", [100], "event at byte 333 is unreadable: its id 9"),
    ],
)
def test_reading_goes_on_after_a_bad_packet(offset, value, intact, message):
    data = three_packets()
    data[PACKET_BYTES + offset : PACKET_BYTES + offset + len(value)] = value
    write_trace(metadata("u32 n;"), s=data)
    assert times("trace", status=3) == [0, 1, 2] + intact + [DAMAGED, 200, 201, 202]
    assert message in complaint()


def test_a_size_that_is_too_large_does_not_hide_the_next_packet():
    data = three_packets()
    data[36:44] = struct.pack("<Q", 8 * (PACKET_BYTES + 40))
    write_trace(metadata("u32 n;"), s=data)
    assert times("trace", status=3) == [0, 1, 2, DAMAGED, 100, 101, 102, 200, 201, 202]


def test_a_bad_first_packet_leaves_the_stream_its_cpu():
    data = b"junk" + counting_packet(1, 1, cpu=5)
    write_trace(metadata("u32 n;"), s=data)
    assert times("trace", "--cpu", "5", status=3) == [DAMAGED, 100]


@pytest.mark.parametrize(
    "declaration, payload, message",
    [
        ("u64 n; u32 a[n];", struct.pack("<Q", 2**62), "`a` runs past the end"),
        ("string s;", b"no end", "`s` runs past the end"),
        ("enum : u8 { a } k; variant <k> { u8 a; } v;", b"\1\1", "no option for the value 1"),
        ("u64 n; struct { } a[n];", struct.pack("<Q", 2**60), "limit of 65536"),
        ("u16 n; struct { } a[n][n][n];", struct.pack("<H", 60000), "limit of 65536"),
    ],
)
def test_data_that_does_not_fit_its_type(declaration, payload, message):
    write_trace(metadata(declaration), s=packet(event(1, payload), size=1024))
    assert times("trace", status=3) == [DAMAGED]
    assert message in complaint()


@pytest.mark.parametrize(
    "declaration, message",
    [
        ("mystery n;", "`mystery` is not declared"),
        ("u8 a[later]; u8 later;", "no earlier field"),
        ("u8 a[;", "expected"),
        ("struct { u8 a;", "expected"),
        ("u8 a; u8 a;", "two fields are named `a`"),
        ("integer { size = 8; align = 3; } a;", "not a power of two"),
        ("struct { " * 70 + "u8 a;" + " } a;" * 70, "limit of 64"),
        ("u8 a" + "[1]" * 70 + ";", "limit of 64"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_declaration_spoils_only_its_event(declaration, message):
    text = metadata("u32 n;", declaration, "")
    write_trace(text, s=counting_packet(0, 1) + packet(event(100, b"", 2), 100, 199, 1))
    assert times("trace") == [0, 100]
    assert "`e1` cannot be read" in complaint(0) and message in complaint(0)
    spoilt = packet(event(100, b"", 2) + event(101, b"", 1), 100, 199, 1)
    write_trace(text, s=spoilt + counting_packet(2, 1))
    assert times("trace", status=3) == [100, DAMAGED, 200]


def test_cut_metadata_keeps_the_earlier_events():
    write_trace(metadata("u32 n;", "u8 m;")[:-12], s=counting_packet(0, 2))
    assert times("trace", status=3) == [0, 1]
    assert "trace/metadata: line 26" in complaint()


def test_one_bad_trace_in_a_tree_leaves_the_others():
    write_trace(metadata("u32 n;"), "trace/good", s=counting_packet(0, 2))
    write_trace("nonsense", "trace/bad")
    assert times("trace", status=3) == [0, 1]
    assert "trace/bad/metadata: line 1" in complaint()


def test_a_loop_of_links_is_read_once():
    good = write_trace(metadata("u32 n;"), "trace/good", s=counting_packet(0, 2))
    (good.parent / "again").symlink_to(".")
    assert stats("trace")["events"] == 2


def doubling_aliases():
    lines = [f"typedef struct {{ t{n} a; t{n} b; }} t{n + 1};" for n in range(50)]
    return metadata() + "typedef u8 t0;" + "".join(lines)


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "it is empty"),
        ("/* CTF 1.8 */ env { };", "no trace block"),
        (metadata()[:700], "line "),
        (doubling_aliases(), "limit of 1000000"),
        (metadata() + "event { };" * 200_001, "limit of 200000"),
        (metadata() + "stream { };" * 4096, "limit of 4096"),
        (metadata(env="a = 1;" * 10_001), "limit of 10000"),
        (struct.pack("<I20xIIB4x", 0x75D11D57, 296, 296, 1), "compressed or encrypted"),
        ('\x1e{"type": "preamble", "version": 3}', "CTF 3"),
        (
            '\x1e{"type": "preamble", "version": 2, "extensions": {"x": {"y": 1}}}',
            "extension of `x`",
        ),
        ("\x1e" + "[" * 100000, "not valid JSON"),
        (json_metadata({"type": "data-stream-class", "id": -1}), "zero or more"),
    ],
    ids=range(12),
)
def test_metadata_that_nothing_can_be_read_with(text, message):
    write_trace(text, s=b"data")
    error = complaint(1)
    assert "trace/metadata: " in error and message in error


def test_huge_metadata_is_refused():
    with open(write_trace("") / "metadata", "wb") as file:
        file.truncate(65 << 20)
    assert "limit of 64 MiB" in complaint(1)


def test_an_event_of_no_size_ends_the_packet():
    text = json_metadata({"type": "data-stream-class"}, {"type": "event-record-class"})
    write_trace(text, s=b"x")
    assert "takes no space" in complaint()


def test_backward_time_keeps_the_stored_order():
    body = b"".join(event(time, bytes(4)) for time in [5, 9, 7] + [8] * 20)
    write_trace(metadata("u32 n;"), s=packet(body))
    assert times("trace")[:4] == [5, 9, 7, 8]
    assert "time runs backwards" in complaint(0)


@needs("babeltrace2")
def test_babeltrace_reads_an_export_of_backward_time():
    write_trace(metadata(""), s=packet(b"".join(event(time) for time in [5, 9, 7, 8, 10])))
    weft("export", "--format", "ctf", "-o", "out", "trace")
    assert times("out") == [5, 7, 8, 9, 10]
    assert_same_as_babeltrace("out")


@pytest.mark.parametrize(
    "fields, kept",
    [
        ("u8 a[256][256];", ["a"]),
        ("u8 a[65536][65536][65536]; u8 b[2];", ["b"]),
        ("struct { struct {} e[65536]; } a[65536]; u8 b[2];", ["b"]),
        ("letter a[40000]; u8 b[40000]; u8 c[25536];", ["a", "c"]),
    ],
)
def test_an_export_leaves_out_a_huge_packet_context(fields, kept):
    write_trace(metadata("u32 n;").replace("u32 cpu_id;", fields + " u32 cpu_id;"), s=b"cut")
    weft("export", "--format", "ctf", "-o", "out", "trace", status=3)
    context = re.search("packet context (.*)", weft("dump", "out").stdout)[1]
    assert re.findall(r" ([abc]|cpu_id):", context) == kept + ["cpu_id"]


def write_index(trace, name, offsets):
    (trace / "index").mkdir(exist_ok=True)
    entries = b"".join(struct.pack(">Q48x", offset) for offset in offsets)
    (trace / f"index/{name}.idx").write_bytes(struct.pack(">4I", 0xC1F1DCC1, 1, 0, 56) + entries)


@pytest.mark.parametrize("kept", [0, 1, 2, 3])
def test_the_index_shows_a_cut_between_packets(kept):
    trace = write_trace(metadata("u32 n;"), s=three_packets()[: kept * PACKET_BYTES])
    write_index(trace, "s", [0, 256, 512])
    if kept == 3:
        assert complaint(status=0) == ""
    else:
        assert (
            f"s ends at byte {kept * 256}, but its index lists a packet at byte 512" in complaint()
        )
        assert stats("trace", status=3)["events"] == 3 * kept


def test_the_index_shows_a_missing_file():
    write_index(write_trace(metadata("u32 n;"), s=three_packets()), "gone", [0])
    assert "trace/gone is missing" in complaint(status=0)
    write_index(write_recording("r", {0: []}) / "user", "cpu1_0", [0])
    assert "r/user/cpu1_0 is missing" in weft("stats", "r", status=3).stderr
