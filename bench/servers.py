"""Debian's own servers, each with a stall planted among fast requests. The tests use them too."""

import contextlib
import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/nonexistent")
NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
AS_USER = NOBODY if os.geteuid() == 0 else []

NGINX = """daemon off; worker_processes 1; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:PORT;
        location ~ ^/(a|aa)+$ { return 404; }
        location / { return 200 "$uri"; }
    }
}"""
PYTHON = """import re, socketserver, sys
class Lines(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(b"%r\\n" % bool(re.match(rb"(a+)+$", line)))
socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Lines).serve_forever()"""
NODE = """require("net").createServer((client) => client.on("data", (line) => {
  const key = require("crypto").pbkdf2Sync("a", "b", Number(line), 8, "sha1");
  client.write(key.toString("hex") + "\\n");
})).listen(Number(process.argv[1]), "127.0.0.1");"""


def connect(port: int) -> socket.socket:
    deadline = time.monotonic() + 120
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=120)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def exchange(port: int, lines: Sequence[str]) -> list[bytes]:
    """One line of reply for each."""
    with connect(port) as client, client.makefile("rwb", buffering=0) as stream:
        replies = []
        for line in lines:
            stream.write(line.encode() + b"\n")
            replies.append(stream.readline())
        return replies


def among(fast: str, slow: str) -> list[str]:
    return [*50 * [fast], slow, *50 * [fast]]


def start_redis(directory: Path, port: int) -> list[str]:
    options = "--bind 127.0.0.1 --enable-debug-command yes --loglevel warning --save"
    return ["redis-server", "--port", str(port), *options.split(), ""]


def ask_redis(port: int) -> list[bytes]:
    filling = [f"DEBUG POPULATE 1000 {'a' * 24}{number}" for number in range(50)]
    return exchange(port, [*filling, *among("INCR n", "KEYS *a*a*a*z")])


def start_nginx(directory: Path, port: int) -> list[str]:
    (directory / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
    return ["/usr/sbin/nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "errors"]


def ask_nginx(port: int) -> list[bytes]:
    replies = []
    for path in among("/fast", "/" + "a" * 30 + "b"):
        with connect(port) as client, client.makefile("rb") as stream:
            client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            replies.append(re.sub(rb"Date: .*", b"", stream.read()))
    return replies


def start_postgres(directory: Path, port: int) -> list[str]:
    if not (directory / "data").exists():
        initdb = [f"{POSTGRES}/initdb", "--no-sync", "-A", "trust", "-U", "test", "-D", "data"]
        subprocess.run([*AS_USER, *initdb], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    options = f"-D data -p {port} -h 127.0.0.1 -k {directory} -F -c jit=off"
    return [f"{POSTGRES}/postgres", *options.split()]


def ask_postgres(port: int) -> list[bytes]:
    connect(port).close()
    address = ["-h", "127.0.0.1", "-p", str(port), "-U", "test", "-d", "postgres"]
    while subprocess.run([f"{POSTGRES}/pg_isready", "-q", *address]).returncode == 1:
        time.sleep(0.05)
    script = "".join(among("select 1;\n", "select sum(length(factorial(20000)::text));\n"))
    psql = [f"{POSTGRES}/psql", "-XAt", *address]
    return subprocess.run(psql, input=script.encode(), capture_output=True).stdout.split()


@dataclass(frozen=True)
class Server:
    program: str
    stall: str
    function: str  # a regular expression for a frame of the stall
    start: Callable[[Path, int], list[str]]
    ask: Callable[[int], list[bytes]]

    @property
    def is_installed(self) -> bool:
        return shutil.which(self.program) is not None

    def is_named_by(self, cause: dict[str, Any]) -> bool:
        frames = cause.get("stack", [])
        return cause["kind"] == "running" and any(
            re.search(self.function, f"{frame['function']} {frame['module']}") for frame in frames
        )


SERVERS = {
    "redis": Server("redis-server", "`KEYS` with a pattern", "keysCommand", start_redis, ask_redis),
    "nginx": Server(
        "/usr/sbin/nginx", "A location's regular expression", "pcre2_match", start_nginx, ask_nginx
    ),
    "postgres": Server(
        f"{POSTGRES}/postgres", "A large factorial", "numeric_fac", start_postgres, ask_postgres
    ),
    "python": Server(
        "/usr/bin/python3",
        "A regular expression",
        "_PyEval_EvalFrame",
        lambda _, port: ["/usr/bin/python3", "-c", PYTHON, str(port)],
        lambda port: exchange(port, among("a", "a" * 22 + "b")),
    ),
    "node": Server(
        "node",
        "`pbkdf2Sync`",
        "(?i)pbkdf2",
        lambda _, port: ["node", "-e", NODE, str(port)],
        lambda port: exchange(port, among("1", "1000000")),
    ),
}


@contextlib.contextmanager
def public_copy_of(build: Path) -> Iterator[Path]:
    """A directory that any user can use, with bin/weft and the helper library in it."""
    with tempfile.TemporaryDirectory(prefix="weft-servers-") as name:
        directory = Path(name)
        directory.chmod(0o777)
        (directory / "bin").mkdir()
        shutil.copy(build / "bin/weft", directory / "bin")
        shutil.copytree(build / "lib/weft", directory / "lib/weft")
        yield directory


@contextlib.contextmanager
def running(server: Server, directory: Path, *tool: str) -> Iterator[tuple[int, int]]:
    """Yields the port, and the pid of the tool or else the server. It never runs as root."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [*AS_USER, *tool, *server.start(directory, port)]
    with open(directory / "log", "wb") as log:
        with subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process:
            try:
                yield port, process.pid
            finally:
                process.send_signal(signal.SIGTERM)
