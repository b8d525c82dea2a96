"""The corners of CTF 1.8 and CTF 2, on traces that the tests write."""

import resource
import struct

import pytest
from ctf_files import (
    HEAD_BYTES,
    TYPES,
    assert_same_as_babeltrace,
    counting_packet,
    event,
    fields,
    json_metadata,
    metadata,
    packet,
    times,
    write_trace,
)
from support import events, needs, stats, weft

UUID = "11111111-2222-4333-8444-555555555555"
FLOAT = "floating_point { exp_dig = 8; mant_dig = 24; align = 8; }"
DOUBLE = "floating_point { exp_dig = 11; mant_dig = 53; align = 8; }"

# A declaration, little-endian bytes, and the fields that they hold.
CASES = {
    "bit-fields": (
        "integer { size = 3; } a; integer { size = 13; } b;",
        b"\xb5\x4c",
        {"a": 5, "b": 2454},
    ),
    "nine-bytes": (
        "integer { size = 4; } a; integer { size = 64; align = 1; signed = 1; } b;"
        "integer { size = 4; } c;",
        b"\xe1" + b"\xff" * 7 + b"\x2f",
        {"a": 1, "b": -2, "c": 2},
    ),
    "bases": (
        "integer { size = 8; signed = 1; base = x; } a;"
        "integer { size = 8; signed = 1; base = o; } b;"
        "integer { size = 8; base = binary; } c; integer { size = 24; byte_order = network; } d;",
        b"\xfe\xfe\x05\x01\x02\x03",
        {"a": -2, "b": -2, "c": 5, "d": 0x010203},
    ),
    "reals": (
        f"{FLOAT} a; {DOUBLE} b[4];",
        struct.pack("<f4d", 0.5, 1e6, 999999, -0.0, 1.5e-7),
        {"a": 0.5, "b": [1e6, 999999, 0, 1.5e-7]},
    ),
    "escapes": (
        "string s; letter t[6];",
        b"0123456789abcdef \a\b\x1b\f\n\r\t\v\\'\"?\x01\x7f\xc3\xa9 and a long tail\0ab\0cd\0",
        {"s": "0123456789abcdef \a\b\x1b\f\n\r\t\v\\'\"?\x01\x7fé and a long tail", "t": "ab"},
    ),
    "enums": (
        'enum : u8 { A, "b c" = 3 ... 9, D, A = 4, } e[4];',
        b"\x00\x04\x0a\x0b",
        {"e": [0, 4, 10, 11]},
    ),
    "underscores": ("u8 _a; u8 __b; u8 _n; u8 s[_n];", b"\1\2\1\3", dict(a=1, _b=2, n=1, s=[3])),
    "dimensions": ("u8 n; u8 a[2][n], b;", b"\1\5\6\7", {"n": 1, "a": [[5], [6]], "b": 7}),
    "outer-length": (
        "u8 n; struct { u8 m; struct { u8 a[n]; u8 b[m]; } inner; } s; u8 c[event.fields.s.m];",
        b"\1\2\7\x08\x09\3\4",
        {"n": 1, "s": {"m": 2, "inner": {"a": [7], "b": [8, 9]}}, "c": [3, 4]},
    ),
    "variants": (
        "enum : u8 { small, _long } k; variant <k> { u8 small; string _long; } v;"
        "struct { enum : u8 { a, b } k; variant <k> { u8 a; string b; } v; } s[2];",
        b"\1hi\0\0\7\1x\0",
        {"k": 1, "v": "hi", "s": [{"k": 0, "v": 7}, {"k": 1, "v": "x"}]},
    ),
    "aliases": (
        "typealias u16 := unsigned short; typealias u8 := void *; typedef u8 pair[2];"
        "unsigned short a; void *p; pair b; struct { } nothing;",
        b"\1\0\2\3\4",
        {"a": 1, "p": 2, "b": [3, 4], "nothing": {}},
    ),
}


def repeated(payload, count=40):
    """Enough events for both the compiled loop and, near the file's end, the general decoder."""
    return packet(b"".join(event(time, payload) for time in range(count)))


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    declaration, payload, expected = CASES[name]
    write_trace(metadata(declaration), s=repeated(payload))
    assert fields("trace") == [expected] * 40
    weft("export", "--format", "ctf", "-o", "out", "trace")
    assert fields("out") == [expected] * 40


@needs("babeltrace2")
@pytest.mark.parametrize("name", CASES)
def test_text(name):
    declaration, payload, _ = CASES[name]
    env = 'hostname = "h"; procname = "p"; vpid = 7;'
    write_trace(metadata(declaration, env=env), s=repeated(payload))
    ours, theirs = assert_same_as_babeltrace("trace")
    assert ours.stdout == theirs.stdout
    weft("export", "--format", "ctf", "-o", "out", "trace")
    assert assert_same_as_babeltrace("out")[1].stdout == theirs.stdout


@pytest.mark.parametrize(
    "declaration, payload, expected",
    [
        ("u8 a : 3; u8 b : 5;", b"\xb5", {"a": 5, "b": 22}),
        ("variant c { u8 a; }; enum : u8 { a } k; variant c <k> v;", b"\0\2", {"k": 0, "v": 2}),
        ("u8 a; u8 _a;", b"\1\2", {"a": 1, "_a": 2}),
        ("integer { size = 128; } a;", bytes(range(16)), {"a": bytes(range(16)).hex()}),
        ("floating_point { exp_dig = 5; mant_dig = 11; } h;", b"\x00\xc1", {"h": -2.5}),
        ("u8 a[env.size];", b"\1\2", {"a": [1, 2]}),
        (
            "u8 a[stream.packet.context.cpu_id]; u8 b[stream.event.header.id];",
            b"",
            dict(a=[], b=[]),
        ),
    ],
)
def test_what_the_specification_allows_beyond_the_usual(declaration, payload, expected):
    write_trace(metadata(declaration, env="size = 2;"), s=repeated(payload, 2))
    assert fields("trace") == [expected] * 2


def lttng_header(id_bits, time_bits, aligned):
    def integer(size, extra=""):
        align = 1 if size % 8 else size if aligned else 8
        return f"integer {{ size = {size}; align = {align}; {extra} }}"

    last, clock = 2**id_bits - 1, "map = clock.ticks.value;"
    return f"""struct {{
        enum : {integer(id_bits)} {{ compact = 0 ... {last - 1}, extended = {last} }} id;
        variant <id> {{
            struct {{ {integer(time_bits, clock)} timestamp; }} compact;
            struct {{ {integer(32)} id; {integer(64, clock)} timestamp; }} extended;
        }} v;
    }} align({(32 if id_bits == 5 else 16) if aligned else 8})"""


@pytest.mark.parametrize("order", ["le", "be"])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("id_bits, time_bits", [(5, 27), (16, 32)])
def test_lttng_headers_in_every_layout(order, aligned, id_bits, time_bits):
    mark, body, time, expected = "<" if order == "le" else ">", bytearray(), 0, []

    def put(code, value, align=None):
        body.extend(bytes(-(HEAD_BYTES + len(body)) % (align or struct.calcsize(code)) * aligned))
        body.extend(struct.pack(mark + code, value))

    for n in range(200):
        extended = n % 7 == 3
        time += 2**time_bits * 3 if extended else 2**time_bits // 3
        low = time % 2**time_bits
        if extended:
            put("H", 65535) if id_bits == 16 else put("B", 31 if order == "le" else 31 << 3, 4)
            put("I", 0, 8)
            put("Q", time)
        elif id_bits == 16:
            put("H", 0)
            put("I", low)
        else:
            put("I", low << 5 if order == "le" else low)
        put("i", 1000 + n)
        put("B", n, 8)
        body.extend(b"x" * (n % 5) + b"\0")
        put("Q", n << 40)
        body.extend(b"y" * (n % 3) + b"\0")
        expected.append(
            (time, 1000 + n, {"a": n, "s": "x" * (n % 5), "b": n << 40, "t": "y" * (n % 3)})
        )
    text = metadata(
        f"u8 a; string s; integer {{ size = 64; align = {64 if aligned else 8}; }} b; string t;",
        order=order,
        header=lttng_header(id_bits, time_bits, aligned),
        context=f"integer {{ size = 32; signed = 1; align = {32 if aligned else 8}; }} _vtid;",
    )
    write_trace(text, s=packet(bytes(body), end=time, order=mark))
    assert [(e["ts"], e["tid"], e["fields"]) for e in events("trace")] == expected


@pytest.mark.parametrize(
    "clock, value, ts",
    [
        ("freq = 3; offset_s = 10; offset = 4;", 2, 11_999_999_999),
        ("offset_s = -5; offset = -1;", 2, -4_999_999_999),
        ("freq = 1000000;", 1_700_000_000_123_457, 1_700_000_000_123_457_000),
    ],
)
def test_clocks(clock, value, ts):
    write_trace(metadata("", clock=clock), s=packet(event(value), value, value))
    assert times("trace") == [ts]
    weft("export", "--format", "ctf", "-o", "out", "trace")
    assert times("out") == [ts]


@pytest.mark.parametrize("order", "<>")
def test_packetized_metadata_may_split_a_token(order):
    text, wrapped = metadata("u32 n;").encode(), b""
    for start in range(0, len(text), 11):
        piece = text[start : start + 11]
        head = struct.pack(order + "I20xII3xBB", 0x75D11D57, 8 * (37 + len(piece)), 8 * 64, 1, 8)
        wrapped += (head + piece).ljust(64, b"\xff")
    write_trace(wrapped, s=counting_packet(0, 2))
    assert times("trace") == [0, 1]


def test_losses_come_from_both_counters():
    packets = [counting_packet(0, 1), counting_packet(1, 1, discarded=7)]
    write_trace(metadata("u32 n;"), s=b"".join(packets + [counting_packet(5, 1, discarded=7)]))
    expected = [
        0,
        {"count": 7, "reason": "full"},
        100,
        {"count": None, "reason": "overwritten"},
        500,
    ]
    assert times("trace") == expected
    weft("export", "--format", "ctf", "-o", "out", "trace")
    assert events("out") == events("trace")
    assert stats("out")["losses"] == stats("trace")["losses"]


@pytest.mark.parametrize("seq, count", [(0, 7), (3, None)])
def test_a_first_packets_count_is_trusted_only_at_the_start(seq, count):
    write_trace(metadata("u32 n;"), s=counting_packet(seq, 1, discarded=7))
    assert times("trace") == [{"count": count, "reason": "full"}, 100 * seq]


def test_a_loss_counter_that_was_left_at_zero_counts_nothing_twice():
    counts = [0, 5, 9, 0, 12, 0, 12, 20]
    packets = [counting_packet(n, 1, discarded=count) for n, count in enumerate(counts)]
    write_trace(metadata("u32 n;"), s=b"".join(packets))
    assert stats("trace")["lost"] == 20
    assert stats("trace", "--from", "450ns")["lost"] == 11


def test_a_narrow_loss_counter_wraps():
    text = TYPES + "trace { major = 1; minor = 8; byte_order = le; };"
    text += "stream { packet.context := struct { u8 packet_size; u8 events_discarded; }; };"
    write_trace(text, s=bytes([16, 0, 16, 250, 16, 4]))
    assert stats("trace")["lost"] == 260


def test_rotated_files_and_overlapping_snapshots_are_one_stream():
    text = metadata("u32 n;", uuid=UUID)
    run = [counting_packet(seq, 2) for seq in range(6)]
    write_trace(text, "tree/b", c_0_1=run[0] + run[1], c_0_0=run[2] + run[3])
    write_trace(text, "tree/a", c_0=b"".join(run[1:]))
    assert times("tree") == [100 * seq + n for seq in range(6) for n in (0, 1)]
    assert times("tree", "--from", "301ns") == [301, 400, 401, 500, 501]


def test_the_fullest_metadata_of_a_trace_is_used():
    write_trace(metadata("u32 n;", uuid=UUID), "tree/1", s=counting_packet(0, 1))
    later = packet(event(100, b"\7", 1), 100, 199, 1)
    write_trace(metadata("u32 n;", "u8 m;", uuid=UUID), "tree/2", s=later)
    assert fields("tree") == [{"n": 0}, {"m": 7}]


def index_of(packets, shift):
    index, offset = struct.pack(">4I", 0xC1F1DCC1, 1, 0, 56), 0
    for seq, data in enumerate(packets):
        index += struct.pack(
            ">7Q", offset + shift, 8 * len(data), 0, 100 * seq, 100 * seq + 99, 0, 0
        )
        offset += len(data)
    return index


@pytest.mark.parametrize("index", ["none", "right", "wrong"])
@pytest.mark.parametrize("size", [None, 256])
def test_seeking_skips_packets_and_keeps_all_that_is_wanted(index, size):
    packets = [counting_packet(n, 1 + n % 9, size=size, discarded=n // 5) for n in range(200)]
    trace = write_trace(metadata("u32 n;"), s=b"".join(packets))
    if index != "none":
        (trace / "index").mkdir()
        (trace / "index/s.idx").write_bytes(index_of(packets, 3 * (index == "wrong")))
    everything = events("trace")
    # A read that passed this packet would end with status 3.
    packets[2] = packets[2][:HEAD_BYTES].ljust(len(packets[2]), b"\xff")
    (trace / "s").write_bytes(b"".join(packets))
    for start in (700, 1001, 1050, 12345, 19900, 30000):
        wanted = [e for e in everything if e["ts"] + 100 * (e["kind"] == "lost") >= start]
        assert events("trace", "--from", f"{start}ns") == wanted


def test_many_streams_need_few_descriptors():
    streams = {f"s{cpu}": counting_packet(cpu % 7, 2, cpu=cpu) for cpu in range(2000)}
    write_trace(metadata("u32 n;"), **streams)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    weft("export", "--format", "ctf", "-o", "out", "trace", preexec_fn=limit)
    for path in ("trace", "out"):
        assert stats(path, preexec_fn=limit)["events"] == 4000


def member(name, field_class):
    return {"name": name, "field-class": field_class}


def structure(**members):
    return {"type": "structure", "member-classes": [member(*item) for item in members.items()]}


def located(kind, key, *path, **rest):
    return {"type": kind, f"{key}-field-location": {"path": list(path)}, **rest}


BYTE = {"type": "fixed-length-unsigned-integer", "length": 8, "byte-order": "little-endian"}


def option(low, field_class):
    return {"selector-field-ranges": [[low, low]], "field-class": field_class}


CTF2_CASES = {
    "leb128": (
        structure(
            u={"type": "variable-length-unsigned-integer"},
            s={"type": "variable-length-signed-integer"},
        ),
        b"\xff" * 9 + b"\x01" + b"\x80" * 9 + b"\x7f",
        {"u": 2**64 - 1, "s": -(2**63)},
    ),
    "step-out": (
        structure(_n="byte", s=structure(b=located("dynamic-length-blob", "length", None, "_n"))),
        b"\2\xab\xcd",
        {"_n": 2, "s": {"b": "abcd"}},
    ),
    "through-a-variant": (
        structure(
            k="byte",
            v=located(
                "variant",
                "selector",
                "k",
                options=[option(0, structure(n="byte")), option(1, structure(x="byte", n="byte"))],
            ),
            a={
                "type": "static-length-array",
                "length": 2,
                "element-field-class": located("dynamic-length-string", "length", "v", "n"),
            },
        ),
        b"\1\7\2abcd",
        {"k": 1, "v": {"x": 7, "n": 2}, "a": ["ab", "cd"]},
    ),
    "optionals": (
        structure(
            k="byte",
            yes=located("optional", "selector", "k", **option(3, "byte")),
            no=located("optional", "selector", "k", **option(4, "byte")),
        ),
        b"\3\7",
        {"k": 3, "yes": 7, "no": None},
    ),
    "bits": (
        structure(
            r={**BYTE, "bit-order": "last-to-first"},
            b={**BYTE, "type": "fixed-length-boolean"},
            s={"type": "null-terminated-string", "encoding": "utf-16be"},
        ),
        b"\x03\x10" + "a😀\0".encode("utf-16-be"),
        {"r": 0xC0, "b": True, "s": "a😀"},
    ),
}


@needs("babeltrace2")
@pytest.mark.parametrize("name", CTF2_CASES)
def test_ctf2_and_its_export(name):
    payload, data, expected = CTF2_CASES[name]
    text = json_metadata(
        {"type": "field-class-alias", "name": "byte", "field-class": BYTE},
        {"type": "data-stream-class"},
        {"type": "event-record-class", "name": "e", "payload-field-class": payload},
    )
    write_trace(text, s=data * 2)
    assert fields("trace") == [expected] * 2
    weft("export", "--format", "ctf", "-o", "out", "trace")
    assert fields("out") == [expected] * 2
    assert_same_as_babeltrace("out")


@needs("babeltrace2")
def test_an_export_is_cut_by_time_cpu_and_filter():
    streams = {
        f"s{cpu}": b"".join(counting_packet(n, cpu=cpu, discarded=n * cpu) for n in range(4))
        for cpu in range(3)
    }
    write_trace(metadata("u32 n;"), "one", **streams)
    write_trace(metadata("u32 n;", env='hostname = "far";'), "two", s=counting_packet(2, cpu=1))
    cut = ["--from", "205ns", "--to", "302ns", "--cpu", "1,2", "-F", "e0: n != 206", "one", "two"]
    weft("export", "--format", "ctf", "-o", "out", *cut)
    assert events("out") == events(*cut)
    assert stats("out")["events"] == 18
    assert_same_as_babeltrace("out")


def test_dump_shows_clocks_streams_and_types():
    write_trace(metadata("u8 n; int a[n];"), s=packet(b"", 5, 9, discarded=2, cpu=3))
    text = weft("dump", "trace").stdout
    for part in ["1000000000 Hz", "CPU 3", "1 packet, clock 5 to 9, 2 events", "a: i32[n]"]:
        assert part in text


def test_a_stream_for_all_cpus_takes_each_event_s_from_its_context():
    """As LTTng writes them with --buffer-allocation=per-channel."""
    text = metadata("u32 cpu_id;", context="int _cpu_id;")
    text = text.replace("events_discarded; u32 cpu_id;", "events_discarded; u32 unused;")
    cpus = [3, 0, 3, -1, 1, 0]
    items = [event(10 + n, struct.pack("<iI", cpu, 9)) for n, cpu in enumerate(cpus)]
    first, second = b"".join(items[:4]), b"".join(items[4:])
    write_trace(text, s=packet(first, 0, 13) + packet(second, 14, 20, seq=1, discarded=2))

    def places(*arguments):
        return [(line["ts"], line.get("cpu")) for line in events(*arguments)]

    lost = (13, None)
    assert places("trace") == [(10, 3), (11, 0), (12, 3), (13, None), lost, (14, 1), (15, 0)]
    assert places("trace", "--cpu", "0") == [(11, 0), lost, (15, 0)]
    assert "[003]" in weft("report", "trace").stdout.split("\n")[1]
    assert weft("report", "--cpu", "3", "trace").stderr == weft("report", "trace").stderr
    weft("export", "--format", "ctf", "-o", "copy", "trace")
    assert places("copy", "--cpu", "3") == [(10, 3), (12, 3), lost]
