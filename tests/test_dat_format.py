"""The container, the ring buffer and the times, on files built from the format's description."""

import itertools
from fractions import Fraction
from pathlib import Path

import dat_builder as dat
import pytest
from dat_builder import Dat, Format, Lost, Raw
from dat_support import (
    ENCODINGS,
    EVENT,
    TEXT,
    losses,
    numbered,
    numbers,
    report,
    their_report,
    times,
)
from support import events, needs, stats, weft


def varied(**settings):
    """Every kind of record, a loss of each kind, an idle CPU and an instance."""
    trace = Dat([EVENT, TEXT], cpu_count=4, **settings)
    for a in range(600):
        trace.add(10**9 + 1000 * a, EVENT, -a, 2**63 + a, cpu=a % 2 * 3)
    trace.add(2 * 10**9, TEXT, b"x" * 300 + b"\0")
    trace.put(Lost(42))
    trace.add(3 * 10**9, EVENT, 1, 1)
    trace.put(Raw(dat.TIME_STAMP, 4 * 10**9 % 2**27, 4 * 10**9 >> 27, time=4 * 10**9))
    trace.add(4 * 10**9 + 5, EVENT, 2, 2)
    trace.put(Raw(dat.PADDING, 7, 12, time=4 * 10**9 + 12, tail=bytes(8)))
    trace.add(4 * 10**9 + 20, EVENT, 3, 3)
    trace.put(Lost())
    trace.add(5 * 10**9, EVENT, 4, 4)
    trace.add(6 * 10**9, EVENT, 5, 5, cpu=1, instance="other")
    return trace


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("endian,long_size", itertools.product(["little", "big"], [4, 8]))
def test_every_encoding_gives_the_same_events(encoding, endian, long_size):
    settings = dict(
        version=encoding[0], compression=encoding[1], endian=endian, long_size=long_size
    )
    lines = events(varied(**settings).write())
    assert [
        (line["ts"], line["cpu"], line["tid"], line["comm"], line["fields"]) for line in lines[:600]
    ] == [
        (10**9 + 1000 * a, a % 2 * 3, 7, "task", {"a": -a, "b": 2**63 + a}) for a in range(600)
    ]
    assert [(line["ts"], line["fields"]) for line in lines[600:]] == [
        (2 * 10**9, {"s": "x" * 300}),
        (3 * 10**9, {"count": 42, "reason": "overwritten"}),
        (3 * 10**9, {"a": 1, "b": 1}),
        (4 * 10**9 + 5, {"a": 2, "b": 2}),
        (4 * 10**9 + 20, {"a": 3, "b": 3}),
        (5 * 10**9, {"count": None, "reason": "overwritten"}),
        (5 * 10**9, {"a": 4, "b": 4}),
        (6 * 10**9, {"a": 5, "b": 5}),
    ]
    assert lines[0]["name"] == "test:ev"


@needs("trace-cmd")
@pytest.mark.parametrize(
    "settings",
    [
        dict(version=6, endian="big", long_size=4),
        dict(compression="zstd", endian="big"),
        dict(page_size=65536),
        dict(clock="x86-tsc"),
        dict(clock="boot", version=6),
    ],
)
def test_same_bytes_as_trace_cmd(settings):
    path = varied(**settings).write()
    for style in [[], ["-t"], ["-l"], ["-R"]]:
        assert report(path, *style) == their_report(path, *style)


@needs("trace-cmd")
def test_hooks_and_unknown_options():
    trace = numbered(3)
    trace.option(dat.HOOK, "s:a,f,p/t:b,g,ps")
    trace.option(dat.HOOK, "a,f/b,g")
    trace.option(999, b"\1\2\3")
    assert report(trace.write()) == their_report("trace.dat")


@pytest.mark.parametrize("version,compression", ENCODINGS)
def test_latency_text(version, compression):
    path = Dat([], version=version, compression=compression, latency=b"# tracer: irqsoff\n").write()
    assert report(path) == "cpus=2\n# tracer: irqsoff\n\n"
    weft("export", "--format", "dat", "-o", "out.dat", path)
    assert report("out.dat") == report(path)


def test_events_that_the_kernel_refused_are_counted():
    trace = numbered(2)
    trace.option(dat.CPUSTAT, "CPU: 0\ncommit overrun: 2\ndropped events: 30\n")
    trace.option(dat.CPUSTAT, "CPU: 1\ndropped events: 400\n")
    assert sorted(losses(events(trace.write()))) == [("full", 32), ("full", 400)]
    assert stats("trace.dat")["lost"] == 432
    assert "DROPPED" not in report("trace.dat")


def test_a_loss_with_no_event_after_it_is_kept():
    trace = numbered(2)
    trace.put(Lost(9))
    assert losses(events(trace.write())) == [("overwritten", 9)]


def test_time_that_runs_backwards_is_a_warning():
    trace = numbered(3)
    trace.add(500, EVENT, 3, 0)
    assert numbers(events(trace.write())) == [0, 1, 2, 3]
    assert "time runs backwards at byte" in weft("report", "trace.dat").stderr


def test_an_absolute_stamp_keeps_the_top_bits():
    start = 3 << 59 | 1000
    trace = Dat([EVENT], clock="tai")
    trace.add(start, EVENT, 0, 0)
    trace.put(Raw(dat.TIME_STAMP, 5000, 0, time=start + 4000))
    trace.add(start + 4001, EVENT, 1, 0)
    assert times(trace.write()) == [start, start + 4001]


def test_fields_of_every_shape():
    fields = [("s8 small", 1), ("u8 mac[3]", 3), ("short pair[2]", 4), ("void * p", 8)]
    fields += [("char comm[16]", 16), ("__rel_loc char[] near", 4), ("__data_loc u32[] list", 4)]
    event = Format("test:shapes", 1, fields, '""')
    trace = Dat([event], endian="big")
    trace.add(
        1,
        event,
        -2,
        b"\1\2\xff",
        trace.pack("hh", -1, 2),
        0xABC,
        b"sh",
        b"near\0",
        trace.pack("II", 8, 9),
    )
    (line,) = events(trace.write())
    assert line["fields"].pop("mac").endswith("0102ff")
    assert line["fields"] == dict(
        small=-2, pair=[-1, 2], p="0xabc", comm="sh", near="near", list=[8, 9]
    )


def at(moments, **settings):
    trace = Dat([EVENT], **settings)
    for moment in moments:
        trace.add(moment, EVENT, 0, 0)
    return trace


@pytest.mark.parametrize("layout", ["2.9", "2.9.2", "development", "3.0"])
@pytest.mark.parametrize("endian", ["little", "big"])
def test_every_layout_of_time_shift(layout, endian):
    trace = at([500, 1500, 2500, 4000], endian=endian)
    trace.time_shift([[(2000, 200, 1, 0), (1000, 100, 1, 0), (3000, 400, 1, 0)]], 1, layout)
    # trace-cmd's rounding makes the first 1 too high.
    assert times(trace.write()) == [551, 1650, 2800, 4600]


def test_without_the_flag_the_earlier_sample_counts():
    trace = at([500, 1999, 2000, 2999])
    trace.time_shift([[(1000, 100, 1, 0), (2000, 200, 1, 0), (3000, 400, 1, 0)]], 0)
    assert times(trace.write()) == [600, 2099, 2200, 3199]


def test_each_cpu_and_each_instance_is_shifted():
    trace = Dat([EVENT], cpu_count=3)
    for cpu in range(3):
        trace.add(1000, EVENT, 0, 0, cpu=cpu)
    trace.add(1001, EVENT, 0, 0, cpu=1, instance="other")
    trace.time_shift([[(0, -10, 1, 0)], [(0, 20, 1, 0)]], 0)
    assert times(trace.write()) == [990, 1000, 1020, 1021]


def test_twenty_minutes_at_10_ppm_do_not_overflow():
    span = 20 * 60 * 10**9
    trace = at([span // 2, span - 10**9])
    trace.time_shift([[(0, 0, 1, 0), (span, span // 10**5, 1, 0)]], 1)
    assert times(trace.write()) == [t + t // 10**5 for t in (span // 2, span - 10**9)]


@pytest.mark.parametrize("bits", [32, 48])
def test_the_whole_pipeline(bits):
    raw, ratio, origin = 10**15 + 7, int(Fraction(11, 10) * 2**bits), 10**15
    trace = at([raw], clock="x86-tsc")
    trace.time_shift([[(0, -5000, ratio, bits), (2 * raw, -5000, ratio, bits)]], 0)
    trace.option(dat.TSC2NSEC, trace.pack("IIQ", 878167365, 31, origin))
    trace.option(dat.DATE, "0x10")
    trace.option(dat.OFFSET, "-7")
    trace.option(dat.OFFSET, "010")
    shifted = (raw * ratio >> bits) - 5000
    assert times(trace.write()) == [((shifted - origin) * 878167365 >> 31) + 16000 - 7 + 8]
    assert times("trace.dat", "--raw-ts") == [raw]


@needs("trace-cmd")
@pytest.mark.parametrize("flags", [0, 1])
def test_shifted_times_are_trace_cmds_where_it_does_not_overflow(flags):
    trace = at(range(10**9, 2 * 10**9, 7654321))
    samples = [(11 * 10**8 + i * 10**8, 5000 - 3777 * i * (-1) ** i, 1, 0) for i in range(7)]
    trace.time_shift([samples, samples], flags)
    trace.option(dat.TSC2NSEC, trace.pack("IIQ", 878167365, 31, 0))
    trace.option(dat.DATE, "0x5f5e100")
    assert report(trace.write(), "-t") == their_report("trace.dat", "-t")


def test_dump_shows_options_clocks_and_samples():
    trace = numbered(3, compression="zlib", endian="big", clock="x86-tsc")
    trace.time_shift([[(1000, -77, 1, 0), (2000, 88, 3, 1)]], 1)
    trace.option(dat.GUEST, b"vm1\0" + trace.pack("QIIi", 0xABC, 1, 0, 4242))
    trace.option(dat.UNAME, "Linux db1 6.1 x86_64")
    text = weft("dump", trace.write()).stdout
    for part in [
        "version 7, big-endian",
        "compression: zlib",
        "clock: x86-tsc",
        "peer 0x1234, protocol flags 0x1 (interpolate)",
        "time 1000, offset -77",
        "time 2000, offset 88, scaling 3, fraction bits 1",
        "vCPU 0: host thread 4242",
        "Linux db1",
    ]:
        assert part in text


@pytest.mark.parametrize("version,compression", ENCODINGS)
def test_a_cut_by_time_is_exact(version, compression):
    trace = numbered(
        4000, cpus=2, version=version, compression=compression, page_size=512, pages_in_chunk=8
    )
    path = trace.write()
    for first in [0, 1, 367, 368, 2000, 3990]:
        cut = events(
            path, "--from", f"{1000 * (first + 1)}ns", "--to", f"{1000 * (first + 5) + 1}ns"
        )
        assert numbers(cut) == list(range(first, first + 5))


@pytest.mark.parametrize("compression", ["none", "zstd", "zlib"])
def test_a_cut_does_not_read_what_lies_before_it(compression):
    data = numbered(8000, compression=compression, pages_in_chunk=2).bytes()
    data[4096 + 8 : 4096 + 60] = b"\xee" * 52
    Path("trace.dat").write_bytes(data)
    weft("stats", "trace.dat", status=3)
    assert numbers(events("trace.dat", "--from", "7999us")) == [7998, 7999]


EXPORTS = [["--file-version", "6"]] + [["--compression", name] for name in ["none", "zstd", "zlib"]]


@pytest.mark.parametrize("options", EXPORTS)
@pytest.mark.parametrize(
    "source", [dict(version=6, endian="big", long_size=4), dict(compression="zlib")]
)
def test_export_keeps_events_losses_options_and_times(source, options):
    trace = varied(clock="x86-tsc", **source)
    trace.time_shift([[(0, 5, 1, 0), (10**10, 9000, 1, 0)]] * 4, 1)
    trace.option(dat.TSC2NSEC, trace.pack("IIQ", 878167365, 31, 1000))
    trace.option(dat.CPUSTAT, "CPU: 3\ndropped events: 30\n")
    trace.option(999, b"private payload")
    weft("export", "--format", "dat", *options, "-o", "out.dat", trace.write())
    assert events("out.dat") == events("trace.dat")
    assert times("out.dat", "--raw-ts") == times("trace.dat", "--raw-ts")
    assert b"private payload" in Path("out.dat").read_bytes()


@needs("trace-cmd")
@pytest.mark.parametrize("options", EXPORTS[:3])
@pytest.mark.parametrize("clock", ["mono", "x86-tsc"])
def test_trace_cmd_reads_an_export(options, clock):
    weft("export", "--format", "dat", *options, "-o", "out.dat", varied(clock=clock).write())
    assert their_report("out.dat", "-t") == their_report("trace.dat", "-t")


def test_export_cuts_by_time_cpu_and_filter():
    trace = numbered(20000, cpus=2)
    trace.option(dat.CPUSTAT, "CPU: 0\ndropped events: 30\n")
    choice = ["--cpu", "1", "--from", "2ms", "-F", "ev: a < 15000"]
    weft("export", "--format", "dat", "-o", "out.dat", *choice, trace.write())
    lines = events("out.dat")
    assert [(line["ts"], line["fields"].get("a")) for line in lines] == [
        (1000 * (a + 1), a) for a in range(1999, 15000, 2)
    ]


@pytest.mark.parametrize("end, kept", [(1500, []), (2500, [2500]), (9000, [9000])])
def test_a_range_that_ends_inside_a_gap_keeps_its_loss(end, kept):
    trace = numbered(2)
    trace.put(Lost(42))
    trace.add(9000, EVENT, 8, 64)
    to = ["--to", f"{end}ns"]
    lines = events(trace.write(), *to)
    assert [line["ts"] for line in lines if line["kind"] == "lost"] == kept
    for kind in ("dat", "ctf"):
        weft("export", "--format", kind, "-o", f"part.{kind}", *to, "trace.dat")
        assert losses(events(f"part.{kind}")) == losses(lines) == [("overwritten", 42)] * len(kept)
