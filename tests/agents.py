"""Recording peers that are this machine, reached through a pipe."""

import json
import os
import signal
import subprocess
from pathlib import Path

from recordings import wait_until
from support import BIN, WEFT

# Runs the weft under test as the agent, and leaves its pid in a file.
LOCAL = f"sh -c 'echo $$ >{{}}.pid; PATH={BIN}:$PATH exec \"$@\"' -"


def peer(name, program, *options):
    """The options for a peer whose only program is the Session `program`."""
    return ["--via", LOCAL.format(name), "--name", name, "--attach", program.pid, *options]


def agent_pid(name):
    return int(Path(f"{name}.pid").read_text())


def listed_peers(recording="trace.weft"):
    return {it["name"]: it for it in json.loads(Path(recording, "peers.json").read_text())}


def of_host(lines, name):
    return [line for line in lines if line["host"] == name]


class Recorder:
    """A `weft record` with peers, all of which are tracing."""

    def __init__(self, *options):
        self.process = subprocess.Popen(
            [str(word) for word in (WEFT, "record", *options)], stderr=subprocess.PIPE, text=True
        )
        wait_until(
            lambda: os.path.exists("trace.weft/peers.json") or self.process.poll() is not None,
            "the peers to start",
        )
        assert self.process.poll() is None, self.process.stderr.read()

    def finish(self, status=0):
        _, errors = self.process.communicate(timeout=120)
        assert self.process.returncode == status, errors
        return errors

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        return self.finish(status)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
