"""What the trace.dat tests share."""

import re

from dat_builder import Dat, Format
from support import SAMPLES, events, run, weft

EVENT = Format("test:ev", 1, [("int a", 4), ("u64 b", 8)], '"a=%d b=%llu", REC->a, REC->b')
TEXT = Format("test:text", 2, [("__data_loc char[] s", 4)], '"%s", __get_str(s)')

ENCODINGS = [(6, "none"), (7, "none"), (7, "zstd"), (7, "zlib")]
SAMPLE_FILES = sorted(str(path.relative_to(SAMPLES)) for path in SAMPLES.glob("**/*.dat"))


def numbered(count, cpus=1, **settings):
    """A trace whose event number `a` is at 1000 * (a + 1) ns, on the CPUs in turn."""
    trace = Dat([EVENT, TEXT], cpu_count=max(cpus, 2), **settings)
    for a in range(count):
        trace.add(1000 * (a + 1), EVENT, a, a * a, cpu=a % cpus)
    return trace


def numbers(lines):
    return [line["fields"]["a"] for line in lines if line["kind"] != "lost"]


def losses(lines):
    return [
        (line["fields"]["reason"], line["fields"]["count"])
        for line in lines
        if line["kind"] == "lost"
    ]


def times(path, *options):
    return [line["ts"] for line in events(path, *options)]


def report(path, *options):
    return weft("report", *options, "-i", path).stdout


def their_report(path, *options):
    return run("trace-cmd", "report", *options, "-i", path).stdout


def bodies(path, *options):
    """The text after each event's name."""
    return re.findall(r"^.*?\] +[\d.]+: \w+: +(.*)$", report(path, *options), re.M)
