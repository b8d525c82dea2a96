"""Building the program that perf records, and reading `perf script`."""

import re

from support import ROOT, run

FIELDS = ["--ns", "-F", "comm,tid,time,event,ip,sym,dso"]
HEAD = re.compile(r" *(.*?) +(-?\d+) +(\d+)\.(\d{9}): +(\S+): ?(.*)")
FRAME = re.compile(r"\s*[0-9a-f]+ (.*) \((.*)\)")


def build(output, *flags):
    run("gcc", "-O1", "-g", "-pthread", *flags, ROOT / "tests/perf/profiled.c", "-o", output)
    return output


def parse_script(text):
    """Each sample's time, tid, comm, event, and the (function, file) of its frames."""
    samples = []
    for line in text.splitlines():
        if head := HEAD.fullmatch(line):
            samples.append((int(head[3] + head[4]), int(head[2]), head[1], head[5], []))
            line = head[6]
        if frame := FRAME.fullmatch(line):
            samples[-1][4].append(frame.groups())
    return samples


def frames_of(line):
    """(function, place) for each frame of an event of `report`."""
    frames = line["fields"].get("stack", "").split(" < ")
    return [re.fullmatch(r"(.*?)(?: \((.*)\))?", frame).groups("") for frame in frames if frame]


def heads(lines):
    return [(line["ts"], line["tid"], line["comm"], line["name"]) for line in lines]
