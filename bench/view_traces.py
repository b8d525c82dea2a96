"""Large traces with something on every kind of lane, made by repeating packets with later times."""

import random
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

from read_traces import HEADER, METADATA, PACKET_NS

CPUS = 4
PACKET_BYTES = 256 << 10

PROGRAM_TYPES = [("request", "begin"), ("request", "end"), ("query", "begin"), ("query", "end")]
PROGRAM_TYPES += [("miss", "instant"), ("busy", "counter")]
PROGRAM_EVENT = """event {{
  id = {}; stream_id = 0; name = "bench:{}"; model.emf.uri = "weft:{}:i32,i32";
  fields := struct {{ i32 value; i32 key; }};
}};
"""
KERNEL_EVENTS = """
typealias integer { size = 8; align = 8; encoding = UTF8; } := letter;
event {
  id = 0; stream_id = 0; name = "sched_switch";
  fields := struct {
    letter prev_comm[16]; i32 prev_tid; i32 prev_state; letter next_comm[16]; i32 next_tid;
  };
};
event { id = 1; stream_id = 0; name = "sched_waking"; fields := struct { i32 tid; }; };
event { id = 2; stream_id = 0; name = "softirq_entry"; fields := struct { u32 vec; }; };
event { id = 3; stream_id = 0; name = "softirq_exit"; fields := struct { u32 vec; }; };
"""

# An event's id, and its bytes after the header.
Record = tuple[int, bytes]


def write_streams(path: Path, events: int, records_of: Callable[[int], list[Record]]) -> None:
    """Each CPU repeats its records, which leave nothing open, every PACKET_NS."""
    for cpu in range(CPUS):
        records = records_of(cpu)
        times = sorted(random.Random(cpu).sample(range(PACKET_NS), len(records)))
        packets: list[tuple[list[int], bytearray]] = []
        for time, (type_id, body) in zip(times, records):
            if not packets or len(packets[-1][1]) >= PACKET_BYTES:
                packets.append(([], bytearray()))
            packets[-1][0].append(time)
            packets[-1][1].extend(struct.pack("<I", time << 5 | type_id) + body)
        with open(path / f"cpu{cpu}", "wb") as stream:
            for turn in range(-(-events // (CPUS * len(records)))):
                for held, content in packets:
                    first, last = turn * PACKET_NS + held[0], turn * PACKET_NS + held[-1]
                    bits = 8 * (HEADER.size + len(content))
                    stream.write(HEADER.pack(0xC1FC1FC1, 0, first, last, bits, bits, cpu) + content)


def write_program_trace(path: Path, events: int, threads: int) -> None:
    """Threads that are all busy all the time, which is the hardest case for a summary."""

    def requests(cpu: int) -> Iterator[Record]:
        chance = random.Random(cpu)
        for key in range(10_000):
            tid = 1000 + cpu + CPUS * chance.randrange(threads // CPUS)
            for type_id in chance.choice([(0, 2, 3, 1), (0, 4, 2, 3, 2, 3, 5, 1)]):
                yield type_id, struct.pack("<iii", tid, chance.randrange(100), key)

    path.mkdir()
    types = (PROGRAM_EVENT.format(i, *words) for i, words in enumerate(PROGRAM_TYPES))
    (path / "metadata").write_text(METADATA + "".join(types))
    write_streams(path, events, lambda cpu: list(requests(cpu)))


def write_kernel_trace(path: Path, events: int, threads: int = 200) -> None:
    """As LTTng records a busy scheduler."""

    def switch(old: int, new: int) -> Record:
        return 0, struct.pack("<i16sii16si", old, b"task %d" % old, old, 1, b"task %d" % new, new)

    def turns(cpu: int) -> Iterator[Record]:
        chance = random.Random(cpu)
        for _ in range(10_000):
            tid = 1000 + cpu + CPUS * chance.randrange(threads // CPUS)
            for type_id, value in (2, 1), (1, tid), (3, 1):
                yield type_id, struct.pack("<ii", 0, value)
            yield from (switch(0, tid), switch(tid, 0))

    path.mkdir()
    tracer = 'tracer_name = "lttng-modules"; domain = "kernel";'
    (path / "metadata").write_text(
        METADATA.replace('tracer_name = "weft";', tracer) + KERNEL_EVENTS
    )
    write_streams(path, events, lambda cpu: list(turns(cpu)))
