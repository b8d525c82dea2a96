"""First inputs for the fuzz targets: the traces that weft and its format tests make."""

import hashlib
import json
import os
import re
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

from fuzz.http_seeds import from_browser
from fuzz.wire_seeds import from_wire

ROOT = Path(__file__).resolve().parent.parent
SEPARATOR = b"\n--next file--\n"
LARGEST = 48_000
SUITES = ["ctf_format", "ctf_recordings", "dat_format", "dat_text", "export", "profile", "report"]
SUITES += ["chrome_json", "ftrace_text", "perf_format", "perf_data"]
TEXTS = {"trace.json": "chrome_json", "trace.txt": "ftrace_text"}
FILTERS = [
    'cache:miss: size > 512 && path =~ "^/a+(b|c)*$"',
    "cache/miss, weft:lost: !(key & 0x10) || ratio <= 1.5e3",
    "miss: COMM == 'a' && CPU != 1 && (key % 2 || key << 63 || key / -1)",
    'c.*: path ~ "/[a-z]*?" && path !~ "x{2,3}"',
]

Seeds = Iterator[tuple[str, bytes]]


def content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and path.stat().st_size < 4 * LARGEST else b""


def streams_of(trace: Path) -> list[Path]:
    return sorted(path for path in trace.iterdir() if path.is_file() and path.name != "metadata")


def from_ctf(trace: Path) -> Seeds:
    metadata = content(trace / "metadata")
    yield "ctf2_metadata" if metadata.startswith(b"\x1e") else "tsdl", metadata
    if streams := streams_of(trace):
        files = [streams[0], trace / "index" / f"{streams[0].name}.idx", *streams[1:2]]
        yield "ctf_stream", SEPARATOR.join([metadata, *map(content, files)])


def from_dat(data: bytes) -> Seeds:
    yield "dat", data
    yield "tracecmd_data", data + SEPARATOR + data[-4096:]
    for text in re.findall(rb"name: \w+\nID: \d+\n.*?\nprint fmt: .*?\n", data, re.DOTALL):
        first_word = re.split(rb"[_\n]", text[len("name: ") :])[0]
        for system in (b"ftrace", first_word):
            yield "print_format", system + b"\n" + text + SEPARATOR + b"\x10\0\0\0\0\0\0\0" * 16


def from_recording(path: Path) -> Seeds:
    streams = streams_of(path / "user") if (path / "user").is_dir() else []
    stream = str(streams[0]) if streams else "none"
    names = ["weft.json", "threads.jsonl", "user/metadata", stream, "kernel.dat"]
    yield "recording", SEPARATOR.join(content(path / name) for name in names)


def from_test_runs(build: Path, scratch: Path) -> Seeds:
    suites = [ROOT / f"tests/test_{name}.py" for name in SUITES]
    subprocess.run(
        ["pytest-3", "-q", "-m", "not slow and not vm", f"--basetemp={scratch}", *map(str, suites)],
        env={**os.environ, "WEFT_BUILD": str(build), "PYTHONDONTWRITEBYTECODE": "1"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    for directory, _, names in os.walk(scratch):
        path = Path(directory)
        if "metadata" in names:
            yield from from_ctf(path)
        if "weft.json" in names:
            yield from from_recording(path)
        for name in names:
            if name.endswith(".dat"):
                yield from from_dat(content(path / name))
            elif name in TEXTS:
                yield TEXTS[name], content(path / name)
            elif name.endswith(".data"):
                yield "perf", content(path / name)


def from_segments(build: Path, scratch: Path) -> Seeds:
    """Copies of the shared memory, taken while the recorder is stopped."""
    for mode in ("discard", "overwrite"):
        for buffers in ("per-cpu", "per-thread"):
            programs = f"{build}/bin/fields_c; {build}/bin/emit 2 600"
            script = f"kill -STOP $PPID; {programs}; cp $WEFT_SEGMENT rings; kill -CONT $PPID"
            options = ["--memory", "32K", "--when-full", mode, "--buffers", buffers]
            command = [str(build / "bin/weft"), "record", *options, "sh", "-c", script]
            subprocess.run(command, cwd=scratch, capture_output=True, check=True)
            clock = json.loads((scratch / "trace.weft/weft.json").read_text())["clock"]
            runs = re.finditer(rb"[^\0](?:\0{0,6}[^\0]){0,35}", (scratch / "rings").read_bytes())
            patches = (struct.pack("<IB", run.start(), len(run[0])) + run[0] for run in runs)
            yield "segment", struct.pack("<Q", clock["anchor"]) + b"".join(patches)


def from_subjects(build: Path, scratch: Path) -> Seeds:
    for library in sorted((build / "src/symbols/subjects").glob("*.so")):
        yield "unwind", content(library)


def from_slow_spans(build: Path, scratch: Path) -> Seeds:
    for what in ("sleepy-holder", "deadlock", "tcp"):
        command = [str(build / "bin/weft"), "record", str(build / "bin/slow"), what, "50"]
        subprocess.run(command, cwd=scratch, capture_output=True, check=True)
        stored = content(scratch / "trace.weft/samples.bin")
        yield "samples", subprocess.run(
            ["zstd", "-d"], input=stored[24:], capture_output=True
        ).stdout


def write_seeds(build: Path, scratch: Path, corpus: Path) -> None:
    filters = (("filter", text.encode()) for text in FILTERS)
    makers = (from_test_runs, from_segments, from_wire, from_subjects, from_slow_spans)
    for seeds in (*(make(build, scratch) for make in makers), from_browser(), filters):
        for target, seed in seeds:
            if 0 < len(seed) <= LARGEST:
                (corpus / target).mkdir(parents=True, exist_ok=True)
                (corpus / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
