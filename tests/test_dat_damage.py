"""Files that are cut short, damaged, or past a limit."""

import json
import random
import re
from pathlib import Path

import dat_builder as dat
import pytest
from dat_builder import Dat, Format
from dat_support import ENCODINGS, EVENT, losses, numbered, numbers
from support import SAMPLES, events, needs_samples, stats, weft

PAGE = 4096
IN_PAGE = 168  # events that the builder puts in one


def read_damaged(data):
    """The events that are left. The message must give the file and an offset."""
    Path("bad.dat").write_bytes(data)
    result = weft("report", "--format", "json", "bad.dat", status=3)
    assert re.search(r"bad\.dat: .*byte \d+", result.stderr), result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def start_of_data(trace, data):
    return data.index(trace.chunks(trace.pages(trace.buffers[""][0])))


@pytest.mark.parametrize("version", [6, 7])
def test_a_cut_inside_a_sub_buffer_keeps_its_whole_records(version):
    trace = numbered(1000, version=version)
    data = trace.bytes()
    lines, _ = read_damaged(data[: start_of_data(trace, data) + 2 * PAGE + 16 + 10 * 24 + 7])
    assert numbers(lines) == list(range(2 * IN_PAGE + 10))
    # Without its table, the file cannot show that the other CPU had no events.
    assert losses(lines) == [("damaged", None)] * (1 if version == 6 else 2)


@pytest.mark.parametrize("compression", ["none", "zstd", "zlib"])
def test_cpus_are_found_without_the_table_that_follows_them(compression):
    trace = Dat([EVENT], cpu_count=4, compression=compression, pages_in_chunk=1)
    for a in range(2000):
        trace.add(1000 + a, EVENT, a, 0, cpu=1 + a % 2 * 2)
    for cpu in range(4):
        trace.option(dat.CPUSTAT, f"CPU: {cpu}\nread events: {cpu % 2 * 1000}\n")
    lines, message = read_damaged(trace.bytes()[:-90])
    assert [(line["fields"]["a"], line["cpu"]) for line in lines if line["kind"] != "lost"] == [
        (a, 1 + a % 2 * 2) for a in range(2000)
    ]
    assert "inferred" in message


@pytest.mark.parametrize("version,compression", ENCODINGS)
def test_every_cut_is_reported_and_longer_files_give_more(version, compression):
    data = numbered(
        300, cpus=2, version=version, compression=compression, page_size=1024, pages_in_chunk=1
    ).bytes()
    before = set()
    for size in [*range(11, len(data), len(data) // 23), len(data) - 1]:
        found = set(numbers(read_damaged(data[:size])[0]))
        assert before <= found
        before = found
    assert before == set(range(300))


@needs_samples
def test_a_real_file_cut_short():
    data = (SAMPLES / "dat/langraph-v7-zstd.dat").read_bytes()
    Path("bad.dat").write_bytes(data[:-40000])
    assert 25000 < stats("bad.dat", status=3)["events"] < 41400


@pytest.mark.parametrize("offset,kept", [(8, 0), (16 + 5 * 24, 5)], ids=["length", "record"])
def test_a_damaged_sub_buffer_costs_only_its_rest(offset, kept):
    trace = numbered(1000)
    data = trace.bytes()
    at = start_of_data(trace, data) + PAGE + offset
    data[at : at + 8] = trace.pack("II", 0x100000, 0x100000)
    lines, _ = read_damaged(data)
    assert numbers(lines) == [*range(IN_PAGE + kept), *range(2 * IN_PAGE, 1000)]
    assert lines[IN_PAGE + kept]["fields"] == {"count": None, "reason": "damaged"}


@pytest.mark.parametrize("compression", ["zstd", "zlib"])
@pytest.mark.parametrize("offset", [0, 4, 20], ids=["stored size", "plain size", "content"])
def test_a_damaged_chunk_costs_only_itself(compression, offset):
    trace = numbered(1000, compression=compression, pages_in_chunk=1)
    data = trace.bytes()
    at = (
        data.index(trace.compressed_block(trace.pages(trace.buffers[""][0])[PAGE : 2 * PAGE]))
        + offset
    )
    data[at : at + 4] = b"\xff\xff\xff\x7f"
    lines, message = read_damaged(data)
    assert numbers(lines) == [*range(IN_PAGE), *range(2 * IN_PAGE, 1000)]
    assert losses(lines) == [("damaged", None)]
    assert ("the limit is 16" in message) == (offset == 4)


def test_an_unreadable_format_spoils_only_its_event():
    broken = Format("test:broken", 3, [("int x", 4)], '"%d", REC->x')
    broken.text = broken.text.replace("offset:8", "offset:?")
    trace = numbered(2)
    trace.formats.insert(0, broken)
    assert "broken" in weft("report", trace.write()).stderr
    trace.add(5000, broken, 0x11223344)
    trace.add(6000, Format("test:absent", 9, [], ""))
    trace.add(7000, EVENT, 2, 0)
    lines, _ = read_damaged(trace.bytes())
    assert [line["name"] for line in lines] == ["test:ev"] * 2 + [
        "test:broken",
        "unknown:unknown",
        "test:ev",
    ]
    assert lines[2]["fields"]["data"].endswith("44332211")


def test_a_record_shorter_than_its_format():
    trace = Dat([EVENT])
    trace.put((1, trace.record(EVENT, 5, 6)[:12]))
    assert events(trace.write())[0]["fields"] == {"a": 5, "b": None}
    assert "a=5 b=0" in weft("report", "trace.dat").stdout


def test_a_damaged_time_shift_leaves_times_unshifted():
    trace = numbered(2)
    trace.option(dat.TIME_SHIFT, b"\xff" * 50)
    assert [line["ts"] for line in read_damaged(trace.bytes())[0]] == [1000, 2000]


def test_a_loop_of_options():
    data = numbered(2).bytes()
    data[-8:] = data[24:32]
    lines, message = read_damaged(data)
    assert numbers(lines) == [0, 1] and "loop" in message


def test_a_section_past_the_limit_is_not_decompressed():
    trace = numbered(2, compression="zstd")
    data = trace.bytes()
    at = data.index(trace.compressed_block(trace.metadata()[5])) + 4
    data[at : at + 4] = b"\xff" * 4
    lines, message = read_damaged(data)
    assert numbers(lines) == [0, 1] and "the limit is 128" in message


@pytest.mark.parametrize(
    "old,new,words",
    [
        (b"tracing7", b"tracing9", "versions 6 and 7"),
        (b"none", b"lzma", "zstd and zlib"),
        (b"\x08\0\4\0\0\0\2\0\0\0", b"\x08\0\4\0\0\0\0\0\0\1", "the limit is 16384"),
    ],
)
def test_what_cannot_be_read_is_refused(old, new, words):
    Path("bad.dat").write_bytes(numbered(2).bytes().replace(old, new))
    assert words in weft("report", "bad.dat", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("version,compression", ENCODINGS)
def test_random_damage_never_crashes(version, compression):
    generator = random.Random(1)
    trace = numbered(60, cpus=2, version=version, compression=compression, page_size=256)
    trace.time_shift([[(0, 1, 1, 0), (9, 2, 1, 0)]], 1)
    intact = trace.bytes()
    commands = [
        ["report"],
        ["report", "-R"],
        ["dump"],
        ["export", "--format", "dat", "-o", "out.dat"],
    ]
    for attempt in range(200):
        data = bytearray(intact)
        for _ in range(generator.randrange(1, 6)):
            data[generator.randrange(len(data))] = generator.choice(
                [0, 1, 0x7F, 0xFF, generator.randrange(256)]
            )
        Path("bad.dat").write_bytes(data)
        result = weft(*commands[attempt % 4], "bad.dat", status=None, timeout=20)
        assert result.returncode in (0, 1, 3) and "Sanitizer" not in result.stderr, result.stderr
        assert "runtime error" not in result.stderr


def test_cpus_that_follow_each_other_in_time_are_told_apart_by_their_counts():
    trace = Dat([EVENT])
    for cpu in range(2):
        trace.add(1000 + cpu, EVENT, cpu, 0, cpu=cpu)
        trace.option(dat.CPUSTAT, f"CPU: {cpu}\nread events: 1\n")
    lines, _ = read_damaged(trace.bytes()[:-90])
    assert [line["cpu"] for line in lines] == [0, 1]


def test_a_file_with_no_data_left_can_be_exported():
    Path("bad.dat").write_bytes(numbered(2, version=6).bytes().replace(b"flyrecord", b"scribbled"))
    weft("export", "--format", "dat", "-o", "out.dat", "bad.dat", status=3)
    assert numbers(events("out.dat")) == []
