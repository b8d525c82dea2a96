"""Builds trace.dat files from the format's description, sharing no code with weft's writer."""

import re
import struct
import subprocess
import zlib
from dataclasses import dataclass, field
from pathlib import Path

DATE, CPUSTAT, BUFFER, TRACECLOCK, UNAME, HOOK, OFFSET, CPUCOUNT = range(1, 9)
TRACEID, TIME_SHIFT, GUEST, TSC2NSEC = range(11, 15)
BUFFER_TEXT = 22
PADDING, TIME_EXTEND, TIME_STAMP = 29, 30, 31

COMMON = [
    ("unsigned short common_type", 2),
    ("unsigned char common_flags", 1),
    ("unsigned char common_preempt_count", 1),
    ("int common_pid", 4),
]


class Format:
    """An event's format. Each field is (declaration, size), and they are packed without gaps."""

    def __init__(self, name, id, fields, print_fmt):
        self.system, self.name = name.split(":")
        self.id = id
        self.fields = COMMON + fields
        lines = []
        offset = 0
        for declaration, size in self.fields:
            signed = int(bool(re.match(r"(int|long|short|s\d+) ", declaration)))
            lines.append(
                f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n"
            )
            offset += size
        lines.insert(len(COMMON), "\n")
        self.size = offset
        self.text = (
            f"name: {self.name}\nID: {id}\nformat:\n{''.join(lines)}\nprint fmt: {print_fmt}\n"
        )


@dataclass
class Lost:
    """Among a CPU's records: starts a sub-buffer that says events were overwritten."""

    count: int = None


@dataclass
class Raw:
    """Among a CPU's records: a header and a word, after which the running time is `time`."""

    kind: int
    delta: int
    word: int
    time: int
    tail: bytes = b""


def compressed(name, plain):
    if name == "zlib":
        return zlib.compress(plain)
    return subprocess.run(["zstd", "-q", "-c"], input=plain, capture_output=True, check=True).stdout


@dataclass
class Dat:
    formats: list
    version: int = 7
    compression: str = "none"
    endian: str = "little"
    long_size: int = 8
    page_size: int = 4096
    pages_in_chunk: int = 10
    cpu_count: int = 2
    clock: str = "local"
    kallsyms: str = ""
    printk: str = ""
    cmdlines: str = "7 task\n"
    latency: bytes = None
    options: list = field(default_factory=list)
    # By instance and CPU: (time, record), Lost or Raw.
    buffers: dict = field(default_factory=lambda: {"": {}})

    def pack(self, layout, *values):
        return struct.pack(("<" if self.endian == "little" else ">") + layout, *values)

    def integer(self, value, size):
        return (value % (1 << 8 * size)).to_bytes(size, self.endian)

    def record(self, event, *values, pid=7, flags=0, preempt=0):
        fixed, dynamic = b"", b""
        for (declaration, size), value in zip(
            event.fields, (event.id, flags, preempt, pid) + values
        ):
            if isinstance(value, int):
                value = self.integer(value, size)
            elif "_loc" in declaration:
                start = event.size + len(dynamic)
                start -= len(fixed) + 4 if "__rel" in declaration else 0
                dynamic += value
                value = self.integer(len(value) << 16 | start, 4)
            fixed += value.ljust(size, b"\0")
        return fixed + dynamic

    def add(self, time, event, *values, cpu=0, instance="", **common):
        self.put((time, self.record(event, *values, **common)), cpu, instance)

    def put(self, item, cpu=0, instance=""):
        self.buffers.setdefault(instance, {}).setdefault(cpu, []).append(item)

    def option(self, id, payload):
        self.options.append((id, payload.encode() + b"\0" if isinstance(payload, str) else payload))

    def time_shift(self, cpus, flags, layout="3.0", peer=0x1234):
        """Each CPU has a list of (time, offset, scaling, fraction bits)."""

        def column(samples, index):
            return b"".join(self.integer(sample[index], 8) for sample in samples)

        payload = self.pack("Q", peer) + (b"" if layout == "2.9" else self.pack("I", flags))
        payload += b"" if layout.startswith("2.9") else self.pack("I", len(cpus))
        for samples in cpus:
            payload += self.pack("I", len(samples)) + column(samples, 0) + column(samples, 1)
            payload += b"" if layout == "2.9" else column(samples, 2)
        if layout == "3.0":
            payload += b"".join(column(samples, 3) for samples in cpus)
        self.option(TIME_SHIFT, payload)

    def header(self, kind, delta):
        return self.pack("I", delta << 5 | kind if self.endian == "little" else kind << 27 | delta)

    def encode(self, data, delta):
        data += bytes(-len(data) % 4)
        extend = b""
        if delta >> 27:
            extend = self.header(TIME_EXTEND, delta % (1 << 27)) + self.pack("I", delta >> 27)
            delta = 0
        if len(data) <= 112:
            return extend + self.header(len(data) // 4, delta) + data
        return extend + self.header(0, delta) + self.pack("I", len(data) + 4) + data

    def page(self, base, body, lost):
        commit = len(body)
        if lost:
            commit |= -1 << 31 | (0 if lost.count is None else 1 << 30)
            body += self.integer(lost.count or 0, self.long_size)
        page = self.pack("Q", base) + self.integer(commit, self.long_size) + body
        return page.ljust(self.page_size, b"\0")

    def pages(self, items):
        pages, body, base, now, lost = [], b"", 0, 0, None
        for item in items:
            if isinstance(item, Raw):
                body += self.header(item.kind, item.delta) + self.pack("I", item.word) + item.tail
                now = item.time
                continue
            ends = isinstance(item, Lost) or item[0] < now
            if body and (ends or len(body) + len(item[1]) + 48 > self.page_size):
                pages.append(self.page(base, body, lost))
                body, lost = b"", None
            if isinstance(item, Lost):
                lost = item
                continue
            if not body:
                base = now = item[0]
            body += self.encode(item[1], item[0] - now)
            now = item[0]
        return b"".join(pages + [self.page(base, body, lost)])

    def sized(self, layout, text):
        data = text.encode("latin-1")
        return self.pack(layout, len(data)) + data

    def metadata(self):
        def formats(system):
            texts = [self.sized("Q", each.text) for each in self.formats if each.system == system]
            return self.pack("I", len(texts)) + b"".join(texts)

        data = 8 + self.long_size
        page = (
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
            f"\tfield: local_t commit;\toffset:8;\tsize:{self.long_size};\tsigned:1;\n"
            "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
            f"\tfield: char data;\toffset:{data};\tsize:{self.page_size - data};\tsigned:1;\n"
        )
        systems = sorted({each.system for each in self.formats} - {"ftrace"})
        return [
            b"header_page\0" + self.sized("Q", page) + b"header_event\0" + self.sized("Q", "#\n"),
            formats("ftrace"),
            self.pack("I", len(systems))
            + b"".join(s.encode() + b"\0" + formats(s) for s in systems),
            self.sized("I", self.kallsyms),
            self.sized("I", self.printk),
            self.sized("Q", self.cmdlines),
        ]

    def encoded_options(self, options):
        return b"".join(self.pack("HI", id, len(payload)) + payload for id, payload in options)

    def align(self, out):
        out += bytes(-len(out) % self.page_size)

    def write_version6(self, out, options):
        out += b"".join(self.metadata()) + self.pack("I", self.cpu_count) + b"options  \0"
        out += self.encoded_options(options)
        pointers = {}
        for name in filter(None, self.buffers):
            pointers[name] = len(out) + 6
            out += self.encoded_options([(BUFFER, bytes(8) + name.encode() + b"\0")])
        out += bytes(2)
        if self.latency is not None:
            out += b"latency  \0" + self.latency
            return
        for name, cpus in self.buffers.items():
            if name:
                out[pointers[name] : pointers[name] + 8] = self.pack("Q", len(out))
            table = len(out) + 10
            out += b"flyrecord\0" + bytes(16 * self.cpu_count) + self.sized("Q", f"[{self.clock}]")
            self.align(out)
            for cpu, items in sorted(cpus.items()):
                data = self.pages(items)
                out[table + 16 * cpu : table + 16 * cpu + 16] = self.pack("QQ", len(out), len(data))
                out += data

    def compressed_block(self, plain):
        stored = compressed(self.compression, plain)
        return self.pack("II", len(stored), len(plain)) + stored

    def chunks(self, data):
        if self.compression == "none":
            return data
        size = self.pages_in_chunk * self.page_size
        blocks = [self.compressed_block(data[at : at + size]) for at in range(0, len(data), size)]
        return self.pack("I", len(blocks)) + b"".join(blocks)

    def write_version7(self, out, options):
        """Lays the file out as trace-cmd does, with each BUFFER option after its data."""
        is_compressed = self.compression != "none"
        out += self.compression.encode() + b"\0\0" + bytes(8)
        pointer = len(out) - 8

        def write_options(options):
            nonlocal pointer
            body = self.encoded_options(options + [(0, bytes(8))])
            out[pointer : pointer + 8] = self.pack("Q", len(out))
            out.extend(self.pack("HHIQ", 0, 0, 0, len(body)) + body)
            pointer = len(out) - 8

        for id, plain in enumerate(self.metadata(), 16):
            options.append((id, self.pack("Q", len(out))))
            body = self.compressed_block(plain) if is_compressed else plain
            out += self.pack("HHIQ", id, is_compressed, 0, len(body)) + body
        write_options(options + [(CPUCOUNT, self.pack("I", self.cpu_count))])
        for name, cpus in self.buffers.items():
            start = len(out)
            out += bytes(16)
            id = BUFFER if self.latency is None else BUFFER_TEXT
            option = self.pack("Q", start) + f"{name}\0{self.clock}\0".encode()
            if id == BUFFER:
                option += self.pack("II", self.page_size, len(cpus))
            else:
                out += self.chunks(self.latency)
            for cpu, items in sorted(cpus.items()):
                self.align(out)
                data = self.chunks(self.pages(items))
                option += self.pack("IQQ", cpu, len(out), len(data) - 4 * is_compressed)
                out += data
            out[start : start + 16] = self.pack("HHIQ", id, is_compressed, 0, len(out) - start - 16)
            write_options([(id, option)])

    def bytes(self):
        out = bytearray(b"\x17\x08\x44tracing%d\0" % self.version)
        out += self.pack("BBI", self.endian == "big", self.long_size, self.page_size)
        options = [(TRACECLOCK, f"[{self.clock}] counter\n\0".encode())] + self.options
        (self.write_version6 if self.version == 6 else self.write_version7)(out, options)
        return out

    def write(self, path="trace.dat"):
        Path(path).write_bytes(self.bytes())
        return path
