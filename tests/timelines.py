"""Small traces with chosen times, threads and losses, for the tests of the reading commands."""

import json
import struct
from collections import namedtuple
from pathlib import Path

BOOT = "11111111-2222-3333-4444-555555555555"
OTHER_BOOT = "99999999-2222-3333-4444-555555555555"
WALL = 1_700_000_000 * 10**9  # 2023-11-14T22:13:20Z

Event = namedtuple("Event", "ts name fields tid kind span_id")
Loss = namedtuple("Loss", "ts until count reason suspect", defaults=["full", 0])
NO_SUSPECT = 2**32 - 1
REASONS = ["unknown", "full", "overwritten", "too_big", "no_ring", "damaged"]


def event(ts, name, tid=7, **fields):
    return Event(ts, name, fields, tid, "instant", None)


def begin(ts, name, tid=7, span_id=None, **fields):
    return Event(ts, name, fields, tid, "begin", span_id)


def end(ts, name, tid=7, span_id=None, **fields):
    return Event(ts, name, fields, tid, "end", span_id)


PRELUDE = """/* CTF 1.8 */
typealias integer {{ size = 8; align = 8; signed = false; }} := u8;
typealias integer {{ size = 32; align = 8; signed = false; }} := u32;
typealias integer {{ size = 32; align = 8; signed = true; }} := i32;
typealias integer {{ size = 64; align = 8; signed = false; }} := u64;
typealias integer {{ size = 64; align = 8; signed = true; }} := i64;
typealias floating_point {{ exp_dig = 11; mant_dig = 53; align = 8; }} := f64;
trace {{
  major = 1; minor = 8; byte_order = le;
  packet.header := struct {{ u32 magic; u32 stream_id; u64 stream_instance_id; }};
}};
env {{ hostname = "{host}"; tracer_name = "{tracer}"; domain = "ust"; }};
clock {{ name = monotonic; uuid = "{boot}"; freq = 1000000000; offset = {wall}; absolute = true; }};
typealias integer {{ size = 64; align = 8; map = clock.monotonic.value; }} := time;
stream {{
  id = 0;
  packet.context := struct {{
    time timestamp_begin; time timestamp_end; u64 content_size; u64 packet_size;
    u64 events_discarded; i32 cpu_id;
  }};
  event.header := struct {{ u32 id; time timestamp; }};
  event.context := struct {{ i32 vtid; }};
}};
"""
TYPES = {int: "i64", float: "f64", str: "string", bytes: "string", list: "i32"}


def declaration(item):
    fields = "".join(
        f"{TYPES[type(value)]} _{name}{f'[{len(value)}]' if isinstance(value, list) else ''}; "
        for name, value in item.fields.items()
    )
    context = "context := struct { u64 span_id; };" if item.span_id is not None else ""
    payload = f"fields := struct {{ {fields}}};" if fields else ""
    return f'name = "{item.name}"; model.emf.uri = "weft:{item.kind}:"; {context} {payload}'


def encode(value):
    if isinstance(value, list):
        return struct.pack(f"<{len(value)}i", *value)
    if isinstance(value, (str, bytes)):
        return (value.encode() if isinstance(value, str) else value) + b"\0"
    return struct.pack("<q" if isinstance(value, int) else "<d", value)


def ctf_stream(cpu, items, types, per_packet):
    packets, run, lost = [], [], 0

    def packet(first, last, body=b"", reason=0, suspect=0):
        bits = 8 * (60 + len(body))
        header = struct.pack("<IIQ", 0xC1FC1FC1, 0, cpu + 1)
        context = struct.pack("<5Qi", first, last, bits, bits + 8 * 48, lost, cpu)
        packets.append(header + context + body + struct.pack("<32xIIQ", reason, suspect, last))

    def flush():
        if run:
            packet(run[0][0], run[-1][0], b"".join(body for _, body in run))
            run.clear()

    for item in items:
        if isinstance(item, Loss):
            flush()
            packet(item.ts, item.ts)
            lost += item.count
            packet(item.ts, item.until, reason=REASONS.index(item.reason), suspect=item.suspect)
            continue
        type_id = types.setdefault(declaration(item), len(types))
        span_id = b"" if item.span_id is None else struct.pack("<Q", item.span_id)
        head = struct.pack("<IQi", type_id, item.ts, item.tid)
        run.append((item.ts, head + span_id + b"".join(map(encode, item.fields.values()))))
        if len(run) == per_packet:
            flush()
    flush()
    return b"".join(packets)


def write_ctf(path, streams, boot=BOOT, wall=WALL, host="box", tracer="lttng-ust", per_packet=50):
    """`streams` maps a CPU to its events and losses. `wall` is the Unix time of the raw time 0."""
    path = Path(path)
    path.mkdir(parents=True)
    types = {}
    for cpu, items in streams.items():
        (path / f"cpu{cpu}_0").write_bytes(ctf_stream(cpu, items, types, per_packet))
    text = PRELUDE.format(host=host, tracer=tracer, boot=boot, wall=wall)
    for body, type_id in types.items():
        text += f"event {{ id = {type_id}; stream_id = 0; {body} }};\n"
    (path / "metadata").write_text(text)
    return path


def thread(tid, comm, since=0, **overrides):
    return {"from": since, "key": tid, "vpid": 5, "pid": 5, "tid": tid, "comm": comm, **overrides}


def write_recording(
    path, streams=None, threads=(), boot=BOOT, wall=WALL, mult=1, shift=0, **manifest
):
    path = Path(path)
    path.mkdir(parents=True)
    if streams is not None:
        write_ctf(path / "user", streams, boot, wall, tracer="weft")
    (path / "threads.jsonl").write_text("".join(json.dumps(line) + "\n" for line in threads))
    clock = {"name": "mono", "mult": mult, "shift": shift, "anchor": 0, "anchor_wall_ns": wall}
    usual = {"version": 1, "finished": True, "command": ["server"], "host": "db1", "boot_id": boot}
    usual.update(cpu_count=2, clock=clock, when_full="discard", events=0, lost={})
    usual.update(has_programs=streams is not None)
    (path / "weft.json").write_text(json.dumps({**usual, **manifest}))
    return path


HEADER_PAGE = """\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;
"""
COMMON = [
    ("unsigned short common_type", 2),
    ("unsigned char common_flags", 1),
    ("unsigned char common_preempt_count", 1),
    ("int common_pid", 4),
]
SWITCH = [("char prev_comm[16]", 16), ("pid_t prev_pid", 4), ("int prev_prio", 4)]
SWITCH += [("long prev_state", 8), ("char next_comm[16]", 16)]
SWITCH += [("pid_t next_pid", 4), ("int next_prio", 4)]
NOTE = [("int value", 4), ("char text[16]", 16)]


def kernel_format(name, type_id, fields, print_fmt):
    lines, offset = [f"name: {name}", f"ID: {type_id}", "format:"], 0
    for field, size in COMMON + fields:
        signed = int(not field.startswith("unsigned"))
        lines.append(f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:{signed};")
        offset += size
        if field == COMMON[-1][0]:
            lines.append("")
    return "\n".join(lines + ["", f"print fmt: {print_fmt}", ""])


def note(ts, tid, value=0, text=b"", flags=0):
    return ts, struct.pack("<HBBii16s", 301, flags, 0, tid, value, text)


def switch(ts, tid, comm, next_tid, next_comm):
    fields = comm.encode(), tid, 120, 1, next_comm.encode(), next_tid, 120
    return ts, struct.pack("<HBBi16siiq16sii", 300, 1, 2, tid, *fields)


def kernel_pages(items):
    """A page for each event; a number in place of an event says how many were overwritten."""
    pages, missed = [], 0
    for item in items:
        if isinstance(item, int):
            missed = item
            continue
        ts, body = item
        commit = 4 + len(body) | (3 << 30 if missed else 0)
        page = struct.pack("<QQI", ts, commit, len(body) // 4) + body + struct.pack("<Q", missed)
        pages.append(page.ljust(4096, b"\0"))
        missed = 0
    return b"".join(pages)


def write_dat(path, cpus, comms=None, clock="mono", tasks=(), date_us=None):
    """A trace.dat 6. `tasks` are weft's own (from, tid, pid, comm)."""

    def sized(text, size_format="<Q"):
        return struct.pack(size_format, len(text.encode())) + text.encode()

    def option(option_id, payload):
        return struct.pack("<HI", option_id, len(payload)) + payload

    out = b"\x17\x08Dtracing6\0\0\x08" + struct.pack("<I", 4096)
    out += b"header_page\0" + sized(HEADER_PAGE) + b"header_event\0" + sized("")
    out += struct.pack("<II", 0, 2) + b"sched\0" + struct.pack("<I", 1)
    out += sized(kernel_format("sched_switch", 300, SWITCH, '"next=%d", REC->next_pid'))
    out += b"test\0" + struct.pack("<I", 1)
    out += sized(kernel_format("note", 301, NOTE, '"value=%d text=%s", REC->value, REC->text'))
    out += sized("", "<I") * 2
    out += sized("".join(f"{tid} {comm}\n" for tid, comm in (comms or {}).items()))
    out += struct.pack("<I", len(cpus)) + b"options  \0" + option(4, f"[{clock}]\n\0".encode())
    if date_us is not None:
        out += option(1, f"{date_us:#x}\0".encode())
    if tasks:
        table = (struct.pack("<Qii", *task[:3]) + task[3].encode() + b"\0" for task in tasks)
        out += option(0x7701, b"".join(table))
    out += b"\0\0flyrecord\0"
    data, offset = [kernel_pages(items) for items in cpus], 8192
    for pages in data:
        out += struct.pack("<QQ", offset, len(pages))
        offset += len(pages)
    out += sized(f"[{clock}]\n")
    Path(path).write_bytes(out.ljust(8192, b"\0") + b"".join(data))
    return Path(path)
