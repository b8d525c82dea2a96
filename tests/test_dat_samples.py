"""Real trace.dat files, against their reference counts and trace-cmd."""

import csv
import random
import re
import types

import pytest
from dat_builder import Dat
from dat_support import SAMPLE_FILES, report, their_report
from support import SAMPLES, needs, needs_samples, run, stats, weft

pytestmark = needs_samples

READ_BY_TRACE_CMD = [name for name in SAMPLE_FILES if "gpuvis" not in name]
QUICK = ["recorded/function-graph.dat", "recorded/function.dat", "dat/trappy-trace.dat"]


def agree(theirs, ours):
    """Whether two lines differ only as docs/guides/from-trace-cmd.md says."""
    if "[FAILED TO PARSE]" in theirs:
        return ours.startswith(theirs.split("[FAILED")[0]) and "FAILED" not in ours
    if " caller=ARRAY[" in theirs:
        return theirs.startswith(ours[:-1]) and int(re.search(r"size=(\d+)", ours)[1]) < 8
    for name, listed in [
        ("sched_switch:", r"\] \S+ ==>"),
        ("timer_start:", r"flags=[DPI|]*$"),
        ("9p_protocol_dump:", r" line=.*"),
    ]:
        if name in theirs:
            return re.sub(listed, "", theirs) == re.sub(listed, "", ours)
    return False


def assert_same_text(theirs, ours):
    theirs, ours = theirs.split("\n"), ours.split("\n")
    assert [(a, b) for a, b in zip(theirs, ours) if a != b and not agree(a, b)][:3] == []
    assert len(theirs) == len(ours)


def test_counts():
    with open(SAMPLES / "SOURCES.tsv", newline="") as table:
        rows = [
            row for row in csv.DictReader(table, delimiter="\t") if row["path"].endswith(".dat")
        ]
    assert rows
    for row in rows:
        counted = stats(SAMPLES / row["path"])["events"]
        assert counted == int(row["events"]) if row["events"] else counted > 50000


@needs("trace-cmd")
@pytest.mark.parametrize("name", QUICK)
def test_same_bytes_as_trace_cmd(name):
    assert report(SAMPLES / name) == their_report(SAMPLES / name)


@needs("trace-cmd")
@pytest.mark.slow
@pytest.mark.parametrize("name", READ_BY_TRACE_CMD)
def test_same_text_as_trace_cmd_in_every_style(name):
    for style in [[], ["-t", "-l"], ["-R"], ["-N"]]:
        assert_same_text(their_report(SAMPLES / name, *style), report(SAMPLES / name, *style))


@needs("trace-cmd")
@pytest.mark.parametrize("pair", ["pair-kvm", pytest.param("pair-ptp", marks=pytest.mark.slow)])
def test_host_and_guest_together(pair):
    inputs = [
        "-i",
        SAMPLES / "recorded" / pair / "host.dat",
        "-i",
        SAMPLES / "recorded" / pair / "guest.dat",
    ]
    assert_same_text(run("trace-cmd", "report", *inputs).stdout, weft("report", *inputs).stdout)


def test_an_idle_task_is_not_shown_as_waking():
    text = report(SAMPLES / "recorded/stack.dat")
    assert "rcu_preempt:19 [120] I ==>" in text and " W ==>" not in text


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLE_FILES)
def test_export_keeps_the_text(name):
    original = report(SAMPLES / name, "-t")
    for options in [["--file-version", "6"], ["--compression", "zstd"]]:
        weft("export", "--format", "dat", *options, "-o", "out.dat", SAMPLES / name)
        assert report("out.dat", "-t") == original


# Where trace-cmd groups operators against C's rules, or cannot show the bytes of an array.
MISREAD = {
    "timer_start",
    "aer_event",
    "spi_setup",
    "mm_page_alloc_extfrag",
    "smbus_write",
    "smbus_reply",
}


def random_record(trace, id, text, generator):
    fields = re.findall(r"field:(.*?);\s*offset:(\d+);\s*size:(\d+)", text)[4:]
    fields = [(declaration, int(offset), int(size)) for declaration, offset, size in fields]
    record = bytearray(trace.pack("HBBi", id, 0, 0, 7))
    record += bytes(max([8] + [offset + size for _, offset, size in fields]) - 8)
    for declaration, offset, size in fields:
        value = generator.choice([1, 2, generator.randrange(1, 140), generator.getrandbits(64), -5])
        if re.search("len|cnt|count|num|nr_|size|digits", declaration):
            value = generator.randrange(1, 5)
        content = trace.integer(value, size)
        if "_loc" in declaration:
            content = trace.pack("I", 32 << 16 | len(record))
            record += b"dynamic".ljust(32, b"\0")
        elif "[" in declaration:
            content = b"abc".ljust(size, b"\0")[: max(size - 1, 0)]
        record[offset : offset + len(content)] = content
    return bytes(record) + bytes(64)


@needs("trace-cmd")
@pytest.mark.slow
def test_every_print_fmt_of_a_kernel_on_random_records():
    dump = run("trace-cmd", "dump", "--events", "-i", SAMPLES / "recorded/all-events.dat").stdout
    trace, generator = Dat([], version=6), random.Random(1)
    for text, name, id in re.findall(
        r"^(name: (\S+)\nID: (\d+)\n.*?\nprint fmt: .*?\n)\n", dump, re.M | re.S
    ):
        trace.formats.append(types.SimpleNamespace(system="all", text=text))
        for _ in range(0 if name in MISREAD or "%c" in text else 4):
            record = random_record(trace, int(id), text, generator)
            if len(record) < 3000:
                trace.put((10**9, record))
    assert len(trace.formats) > 1000
    path = trace.write()
    start = r"\n(?= +task-7)"
    theirs, ours = re.split(start, their_report(path, "-N")), re.split(start, report(path, "-N"))
    assert [(a, b) for a, b in zip(theirs, ours) if a != b and "FAILED TO" not in a][:3] == []
    assert len(theirs) == len(ours) > 4000
