"""Writes small CTF traces for the tests of the CTF reader and exporter."""

import json
import re
import struct
from pathlib import Path

from support import events, run, weft

MAGIC = 0xC1FC1FC1
HEAD_BYTES = 64

TYPES = """/* CTF 1.8 */
typealias integer { size = 8; } := u8;
typealias integer { size = 16; } := u16;
typealias integer { size = 32; } := u32;
typealias integer { size = 64; } := u64;
typealias integer { size = 32; signed = true; } := int;
typealias integer { size = 8; encoding = UTF8; } := letter;
"""

# What packet() writes.
PREAMBLE = (
    TYPES
    + """
trace {
    major = 1; minor = 8; byte_order = ORDER; UUID
    packet.header := struct { u32 magic; u32 stream_id; u32 stream_instance_id; };
};
env { ENV };
clock { name = ticks; CLOCK };
typealias integer { size = 64; map = clock.ticks.value; } := time64;
stream {
    id = 0;
    packet.context := struct {
        time64 timestamp_begin; time64 timestamp_end; u64 content_size; u64 packet_size;
        u64 packet_seq_num; u64 events_discarded; u32 cpu_id;
    };
    event.header := HEADER;
    CONTEXT
};
"""
)


def metadata(
    *payloads,
    order="le",
    header="struct { u8 id; time64 timestamp; }",
    context="",
    env="",
    clock="freq = 1000000000;",
    uuid=None,
):
    """TSDL with the events e0, e1 and so on, whose fields are `payloads`."""
    parts = {
        "ORDER": order,
        "HEADER": header,
        "CONTEXT": context and f"event.context := struct {{ {context} }};",
        "ENV": env,
        "CLOCK": clock,
        "UUID": f'uuid = "{uuid}";' if uuid else "",
    }
    text = re.sub("|".join(parts), lambda match: parts[match[0]], PREAMBLE)
    for number, fields in enumerate(payloads):
        text += (
            f'event {{ name = "e{number}"; id = {number}; fields := struct {{ {fields} }}; }};\n'
        )
    return text


def packet(body, begin=0, end=1000, seq=0, discarded=0, cpu=0, size=None, order="<", spare_bits=0):
    content = HEAD_BYTES + len(body)
    size = size or content
    counters = (begin, end, 8 * content - spare_bits, 8 * size, seq, discarded)
    head = struct.pack(order + "III6QI", MAGIC, 0, cpu, *counters, cpu)
    return (head + body).ljust(size, b"\0")


def event(time, payload=b"", event_id=0, order="<"):
    return struct.pack(order + "BQ", event_id, time) + payload


def counting_packet(seq, count=10, **options):
    """For metadata("u32 n;"): events whose `n` is their time, from 100 * seq on."""
    times = range(100 * seq, 100 * seq + count)
    body = b"".join(event(time, struct.pack("<I", time)) for time in times)
    return packet(body, 100 * seq, 100 * seq + 99, seq, **options)


def json_metadata(*fragments):
    fragments = ({"type": "preamble", "version": 2},) + fragments
    return "".join(f"\x1e{json.dumps(fragment)}\n" for fragment in fragments)


def write_trace(text, directory="trace", **streams):
    path = Path(directory)
    path.mkdir(parents=True, exist_ok=True)
    for name, content in {"metadata": text, **streams}.items():
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def fields(*arguments, **options):
    return [line["fields"] for line in events(*arguments, **options)]


def times(*arguments, **options):
    """The times of the events, with the fields of each loss in its place."""
    lines = events(*arguments, **options)
    return [line["fields"] if line["kind"] == "lost" else line["ts"] for line in lines]


def loss_warnings(result):
    return [line for line in result.stderr.split("\n") if line.startswith("WARNING: Tracer")]


def assert_same_lines(ours, theirs):
    """babeltrace2 2.0 prints earlier text for an empty string; all else must be equal."""
    ours, theirs = ours.split("\n"), theirs.split("\n")
    assert len(ours) == len(theirs)
    for mine, other in zip(ours, theirs):
        if mine != other:
            assert same_but_for_empty_strings(mine, other), (mine, other)


def same_but_for_empty_strings(mine, other):
    string = r'(?<== )("(?:[^"\\]|\\.)*")'
    mine, other = re.split(string, mine), re.split(string, other)
    return len(mine) == len(other) and all(a in (b, '""') for a, b in zip(mine, other))


def assert_same_as_babeltrace(path):
    ours = weft("report", "--format", "babeltrace", path)
    theirs = run("babeltrace2", path)
    assert_same_lines(ours.stdout, theirs.stdout)
    return ours, theirs
