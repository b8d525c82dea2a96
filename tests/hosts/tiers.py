"""Records examples/tiers.cpp, with its front on the near host and the rest on the far one."""

import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .namespaces import Hosts, Word

MIDDLE_PORT = 7100
BACK = ["127.0.0.1", "7101"]


class Tiers:
    """The third tier is an unmodified redis-server, or else `tiers back`."""

    def __init__(self, hosts: Hosts, redis: bool = False, preloads: bool = True):
        self._hosts = hosts
        self._preload = ["--preload"] if preloads else []
        helper = hosts.programs.parent / "lib/weft/libweft-preload.so"
        far: list[Word] = [*hosts.far, "env", f"LD_PRELOAD={helper if preloads else ''}"]
        tiers = hosts.programs / "tiers"
        if redis:
            options = ["--save", "", "--enable-debug-command", "yes", "--loglevel", "warning"]
            server = ["redis-server", "--bind", BACK[0], "--port", BACK[1], *options]
            hosts.start("sh", "-c", 'echo ready; exec "$@" >/dev/null', "sh", *far, *server)
            self._await_back()
        else:
            hosts.start(*far, tiers, "back", *BACK)
        hosts.start(*far, tiers, "middle", "0.0.0.0", MIDDLE_PORT, *BACK)

    def _await_back(self) -> None:
        deadline = time.monotonic() + 60
        listing = [*self._hosts.far, "ss", "-Hltn"]
        while f":{BACK[1]}".encode() not in subprocess.run(listing, capture_output=True).stdout:
            if time.monotonic() > deadline:
                raise RuntimeError("redis-server did not start")
            time.sleep(0.02)

    def record(
        self,
        output: Path,
        address: str,
        requests: list[str],
        launcher: Sequence[Word] = (),
    ) -> None:
        """The front sends the requests to `address`, one after another."""
        hosts = self._hosts
        record: list[Word] = [hosts.programs / "weft", "record", "-q", "-o", output, "-C", "mono"]
        peer = ["--via", hosts.via_pipe(), "--name", "far"]
        front: list[Word] = ["--", hosts.programs / "tiers", "front", address, MIDDLE_PORT]
        command = [*hosts.near, *launcher, *record, *self._preload, *peer, *front]
        lines = "".join(f"{request}\n" for request in requests).encode()
        words = [str(word) for word in command]
        subprocess.run(words, input=lines, stdout=subprocess.DEVNULL, check=True, timeout=120)
