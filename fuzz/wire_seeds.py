"""First inputs for the targets of the wire protocols: what weft says to its peers, and as one."""

import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests"
KERNEL_OPTIONS = [
    "-e",
    "sched",
    "-f",
    "pid > 1",
    "-R",
    "stacktrace",
    "-p",
    "function",
    "-l",
    "vfs*",
]
# The roles of targets/tracecmd_messages.cpp.
AGENT, RECORDER, LEAD_PTP, LEAD_KVM, FOLLOW_PTP, FOLLOW_KVM = (bytes([n]) for n in range(6))

Seeds = Iterator[tuple[str, bytes]]


def record(build: Path, scratch: Path, *options: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [str(build / "bin/weft"), "record", *options],
        cwd=scratch,
        env={**os.environ, "PATH": f"{build}/bin:{os.environ['PATH']}"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def from_weft_agents(build: Path, scratch: Path) -> Seeds:
    tap = 'tap() { tee asked | "$@" | tee answered; }; tap'
    pipe = subprocess.PIPE
    for mode in ("discard", "overwrite"):
        with subprocess.Popen([build / "bin/scripted"], stdin=pipe, stdout=pipe) as program:
            assert program.stdin and program.stdout
            os.write(program.stdin.fileno(), b"tick 0\n")
            program.stdout.readline()
            files = f"/proc/{program.pid}/fd"
            script = "; ".join(
                f"echo {line} >{files}/0; head -n1 {files}/1"
                for line in ("tick 20", "span 1", "text 9")
            )
            peer = ["--via", tap, "--attach", str(program.pid)]
            options = ["--when-full", mode, "--tsync-interval", "-1", *peer]
            record(build, scratch, *options, "--", "sh", "-c", script).communicate()
        yield "agent_request", (scratch / "asked").read_bytes()
        yield "agent_stream", (scratch / "answered").read_bytes()

    # Seeds must not need a kernel to trace, so the tests' stand-in speaks for one.
    mock = f"{tap} {sys.executable} {TESTS}/mock_agent.py db kernel finish"
    record(build, scratch, "--tsync-interval", "-1", "--via", mock, *KERNEL_OPTIONS).communicate()
    yield "agent_request", (scratch / "asked").read_bytes()
    yield "agent_stream", (scratch / "answered").read_bytes()


def message(command: int, fixed: bytes, tail: bytes) -> bytes:
    return struct.pack(">III", 12 + len(fixed) + len(tail), command, len(fixed)) + fixed + tail


def steps(protocol: bytes, *payloads: tuple[int, bytes]) -> bytes:
    return b"".join(message(9, struct.pack(">16sI", protocol, n), it) for n, it in payloads)


def from_tracecmd_dialect(build: Path, scratch: Path) -> Seeds:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with record(build, scratch, "-A", address, *KERNEL_OPTIONS), listener.accept()[0] as link:
            request = link.recv(8192)
    response = message(7, struct.pack(">IIIQ16sI", 0, 2, 4096, 1, b"ptp", 9), b"10\x0011\x00")
    turn = steps(b"none", (1, b"\0\0"))
    start = (1, struct.pack(">II", 1, 3))
    probes = [(2, struct.pack(">I", k)) for k in range(1, 340)]
    for seed in (
        AGENT + request,
        RECORDER + response,
        LEAD_PTP + steps(b"ptp", start, *probes[:5], (5, b""), (4, bytes(16))),
        LEAD_KVM + steps(b"kvm", (1, b"\1" * 32)),
        FOLLOW_PTP + turn + steps(b"ptp", start, *probes, (3, struct.pack(">IIQI", 1, 1, 7, 1))),
        FOLLOW_KVM + turn + steps(b"kvm", (2, bytes(32))),
    ):
        yield "tracecmd_messages", seed


def from_wire(build: Path, scratch: Path) -> Seeds:
    yield from from_weft_agents(build, scratch)
    yield from from_tracecmd_dialect(build, scratch)
