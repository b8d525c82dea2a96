"""Runs the writer built with Tracy, with a stand-in for its server that throws the data away.

Tracy listens and broadcasts, so it gets a network namespace with only loopback. It is also kept
from tracing the kernel, which it does by default when it may.
"""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from harness import BIN, run

WRITER = BIN / "bench_write_tracy"
PORT = 8086
SETTINGS = {"TRACY_ONLY_LOCALHOST": "1", "TRACY_ONLY_IPV4": "1", "TRACY_NO_SYS_TRACE": "1"}


def measure(kind: str, rounds: int) -> dict[str, Any]:
    private = ["unshare", "--user", "--map-root-user", "--net"]
    result = run(*private, sys.executable, __file__, kind, rounds, keep_output=True)
    figures: dict[str, Any] = json.loads(result.output)
    return figures


def _protocol_version() -> int:
    cache = (BIN.parent / "CMakeCache.txt").read_text()
    (package,) = re.findall(r"^Tracy_DIR:\w+=(.*)", cache, re.MULTILINE)
    header = Path(package).parents[2] / "include/tracy/common/TracyProtocol.hpp"
    return int(re.findall(r"ProtocolVersion = (\d+)", header.read_text())[0])


def _receive(received: list[int]) -> None:
    with socket.socket() as server:
        while server.connect_ex(("127.0.0.1", PORT)) != 0:
            time.sleep(0.005)
        server.sendall(b"TracyPrf" + struct.pack("<I", _protocol_version()))
        buffer = bytearray(1 << 20)
        while size := server.recv_into(buffer):
            received.append(size)


def _run_inside(kind: str, rounds: str) -> None:
    run("ip", "link", "set", "lo", "up")
    received: list[int] = []
    threading.Thread(target=_receive, args=[received], daemon=True).start()
    command = [str(WRITER), kind, "1", rounds]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | SETTINGS) as writer:
        assert writer.stdout
        line = writer.stdout.readline()
        # At its exit it would wait for the server's questions.
        writer.kill()
    if sum(received) < json.loads(line)["events"] / 10:
        raise SystemExit("Tracy did not send its events")
    print(line.decode())


if __name__ == "__main__":
    _run_inside(*sys.argv[1:])
