"""A near host and a far one, joined by a veth pair. The far one runs sshd."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

FAR_ADDRESS = "192.0.2.2"
FAR_WIRE_ADDRESS = "198.51.100.2"
SSH_PORT = 22
RALLY_PORT = 7000
SSHD = "/usr/sbin/sshd"

Word = str | int | float | Path
Process = subprocess.Popen[str]


class Unavailable(Exception):
    """This machine cannot make the namespaces."""


def _run(*command: Word) -> None:
    subprocess.run([str(word) for word in command], check=True, timeout=60)


def _check_machine() -> None:
    for program in (SSHD, "ssh", "ssh-keygen", "ip", "unshare", "nsenter"):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    trial = "unshare --net --mount --time --fork ip link add name near type veth peer name far"
    if os.geteuid() != 0 or subprocess.run(trial.split(), capture_output=True).returncode != 0:
        raise Unavailable("needs root, veth, and network and time namespaces")


class Hosts(contextlib.ExitStack):
    """The far host's monotonic clock is `seconds_ahead`, and its /dev/shm is its own.

    `near` and `far` are the words that run a command there. Files go into `directory`.
    """

    def __init__(self, directory: Path, programs: Path, seconds_ahead: int):
        _check_machine()
        super().__init__()
        self.directory = directory
        self.programs = programs
        self.seconds_ahead = seconds_ahead
        self.far_address = FAR_ADDRESS  # as the near host reaches it
        try:
            self._create()
            self._start_sshd()
        except BaseException:
            self.close()
            raise

    def start(self, *command: Word) -> Process:
        """Returns once the command has printed "ready". It is killed at the end."""
        words = [str(word) for word in command]
        pipe = subprocess.PIPE
        process = self.enter_context(subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True))
        self.callback(process.kill)
        assert process.stdout
        if "ready" not in process.stdout.readline():
            raise RuntimeError(f"{shlex.join(words)} did not start")
        return process

    def slow_down(self, outward: float, homeward: float, jitter: float) -> Process:
        """Sends later connections through a relay. To stop that process is to cut the link."""
        self.far_address = "127.0.0.1"
        relay: list[Word] = [sys.executable, Path(__file__).with_name("relay.py"), FAR_ADDRESS]
        return self.start(*self.near, *relay, outward, homeward, jitter, SSH_PORT, RALLY_PORT)

    def add_long_wire(self, seconds: float) -> str:
        """A second link, which takes that long each way. Returns the far host's address on it."""
        if not os.access("/dev/net/tun", os.W_OK):
            raise Unavailable("needs /dev/net/tun")
        wire: list[Word] = [sys.executable, Path(__file__).with_name("long_wire.py")]
        self.start(*self.near, *wire, "198.51.100.1", FAR_WIRE_ADDRESS, self._far_net, seconds)
        return FAR_WIRE_ADDRESS

    def via_ssh(self) -> str:
        options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
        words = ["ssh", "-F", "none", "-q", "-i", str(self.directory / "key")]
        return shlex.join([*words, *(f"-o{option}" for option in options), self.far_address])

    def via_pipe(self) -> str:
        return shlex.join([*self.far, "env", f"PATH={self._path()}"])

    def _path(self) -> str:
        return f"{self.programs}:/usr/bin:/bin"

    def _create(self) -> None:
        hold = "ip link set lo up && echo ready && exec cat"
        near = self.start("unshare", "--net", "sh", "-c", hold).pid
        own_files = "mount -t tmpfs shm /dev/shm && mount -t tmpfs run /run && mkdir /run/sshd"
        clock = ["--time", "--monotonic", str(self.seconds_ahead)]
        far = self.start(
            "unshare", "--net", "--mount", *clock, "sh", "-c", f"{own_files} && {hold}"
        ).pid
        self._far_net = f"/proc/{far}/ns/net"
        self.near = ["nsenter", f"--target={near}", "--net"]
        # Before Linux 6.0, only the children of the process enter its new time namespace.
        far_time = f"--time=/proc/{far}/ns/time_for_children"
        self.far = ["nsenter", f"--target={far}", "--net", "--mount", far_time]
        _run(*self.near, *f"ip link add name near type veth peer name far netns {far}".split())
        for host, name, address in (self.near, "near", "192.0.2.1"), (self.far, "far", FAR_ADDRESS):
            _run(*host, "sh", "-c", f"ip addr add {address}/24 dev {name} && ip link set {name} up")

    def _start_sshd(self) -> None:
        key = self.directory / "key"
        _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        settings = {
            "ListenAddress": FAR_ADDRESS,
            "HostKey": key,
            "AuthorizedKeysFile": f"{key}.pub",
            "StrictModes": "no",
            "PidFile": "none",
            "LogLevel": "ERROR",
            "SetEnv": f"PATH={self._path()} HOME={self.directory}",
        }
        config = self.directory / "sshd_config"
        config.write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        announce = f"until ss -Hltn | grep -q :{SSH_PORT}; do kill -0 $$ || exit; sleep 0.02; done"
        script = f"({announce}; echo ready) & exec {SSHD} -D -e -f {shlex.quote(str(config))}"
        self.start(*self.far, "sh", "-c", script)
