"""Writes a perf.data by hand, for what the real perf cannot make here."""

import struct
from pathlib import Path

IP, TID, TIME, CALLCHAIN, CPU, PERIOD, RAW, BRANCHES, IDENTIFIER = (
    1 << bit for bit in (0, 1, 2, 5, 7, 8, 10, 11, 16)
)
USUAL = IDENTIFIER | IP | TID | TIME | CPU | PERIOD | CALLCHAIN
IN_KERNEL, IN_USER = 2**64 - 128, 2**64 - 512
KERNEL, USER = 1, 2
SAMPLE_ID_ALL, WRITE_BACKWARD = 18, 27
CYCLES, CPU_CLOCK, PAGE_FAULTS = (0, 0), (1, 0), (1, 2)


def padded(text):
    data = text.encode() + b"\0"
    return data + bytes(-len(data) % 8)


class PerfData:
    """The event at place N in `kinds` has the id N + 1."""

    def __init__(self, kinds=(CPU_CLOCK,), parts=USUAL, order="<", branch_type=0):
        self.kinds, self.parts, self.order, self.branch_type = kinds, parts, order, branch_type
        self.records = []
        self.features = {}
        self.flags = [SAMPLE_ID_ALL]

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def framed(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, len(body) + 8) + body

    def part(self, bit, layout, *values):
        return self.pack(layout, *values) if self.parts & bit else b""

    def origin(self, time, tid, cpu):
        pid, tid = tid if isinstance(tid, tuple) else (tid, tid)
        return self.pack("ii", pid, tid) + self.part(TIME, "Q", time) + self.part(CPU, "ii", cpu, 0)

    def news(self, kind, body, time, tid=0, cpu=0, misc=0):
        trailer = self.origin(time, tid, cpu) + self.pack("Q", 1)
        self.records.append(self.framed(kind, body + trailer, misc))

    def sample(self, time, tid, ip=1, cpu=0, period=1000, chain=(), kind=0, mode=USER, rest=b""):
        body = self.pack("QQ", kind + 1, ip) + self.origin(time, tid, cpu) + self.pack("Q", period)
        body += self.part(CALLCHAIN, f"Q{len(chain)}Q", len(chain), *chain)
        self.records.append(self.framed(9, body + rest, mode))

    def name(self, time, tid, comm, is_exec=False):
        self.news(3, self.pack("ii", tid, tid) + padded(comm), time, tid, misc=is_exec << 13)

    def fork(self, time, parent, child):
        self.news(7, self.pack("iiiiQ", child, parent, child, parent, time), time, parent)

    def map(self, time, pid, start, size, path, offset=0, mode=USER):
        body = self.pack("iiQQQ", pid, pid, start, size, offset) + padded(path)
        self.news(1, body, time, pid, misc=mode)

    def switch(self, time, tid, way, cpu=0):
        misc = {"in": 0, "out": 1 << 13, "preempted": 3 << 13}[way]
        self.news(14, b"", time, tid, cpu, misc)

    def lose(self, time, count, cpu=0):
        self.news(2, self.pack("QQ", 1, count), time, cpu=cpu)

    def end_round(self):
        self.records.append(self.framed(68, b""))

    def build_id(self, path, digest):
        entry = self.framed(0, self.pack("i24s", -1, digest) + padded(path), KERNEL)
        self.features[2] = self.features.get(2, b"") + entry

    def command(self, line):
        words = [padded(word) for word in line.split()]
        sized = (self.pack("I", len(word)) + word for word in words)
        self.features[11] = self.pack("I", len(words)) + b"".join(sized)

    def describe_tracepoints(self, system, *formats):
        def sized(text):
            return self.pack("Q", len(text)) + text.encode()

        head = b"\x17\x08\x44tracing0.6\0" + self.pack("BBI", self.order == ">", 8, 4096)
        head += b"header_page\0" + sized("") + b"header_event\0" + sized("")
        systems = self.pack("II", 0, 1) + system.encode() + b"\0" + self.pack("I", len(formats))
        self.features[1] = head + systems + b"".join(map(sized, formats)) + bytes(16)

    def attr(self, kind):
        flags = sum(1 << (bit if self.order == "<" else 63 - bit) for bit in self.flags)
        fields = (kind[0], 128, kind[1], 1000, self.parts, 0, flags, self.branch_type)
        return self.pack("IIQQQQQ24xQ48x", *fields)

    def content(self, pipe=False):
        magic = self.pack("Q", int.from_bytes(b"PERFILE2", "little"))
        data = b"".join(self.records)
        ids = [self.pack("Q", place + 1) for place in range(len(self.kinds))]
        if pipe:
            attrs = (self.framed(64, self.attr(kind) + one) for kind, one in zip(self.kinds, ids))
            return magic + self.pack("Q", 16) + b"".join(attrs) + data
        attrs = b"".join(
            self.attr(kind) + self.pack("QQ", 104 + 8 * place, 8)
            for place, kind in enumerate(self.kinds)
        )
        at_attrs = 104 + 8 * len(ids)
        at_data = at_attrs + len(attrs)
        bits = sum(1 << bit for bit in self.features)
        head = self.pack("9Q24x", 104, 144, at_attrs, len(attrs), at_data, len(data), 0, 0, bits)
        table, bodies = b"", b""
        for _, body in sorted(self.features.items()):
            at = at_data + len(data) + 16 * len(self.features) + len(bodies)
            table, bodies = table + self.pack("QQ", at, len(body)), bodies + body
        return magic + head + b"".join(ids) + attrs + data + table + bodies

    def write(self, path="perf.data", pipe=False):
        Path(path).write_bytes(self.content(pipe))
        return path
