import contextlib
import ctypes
import os
import signal
import subprocess
from pathlib import Path

import pytest

CLONE_NEWNS = 0x20000


@pytest.fixture(autouse=True, scope="session")
def with_own_shared_memory():
    """The rings of the recorders that tests kill stay in /dev/shm. Root can have one that goes
    with the tests."""
    if os.geteuid() == 0 and ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0:
        # Where / is no mount point, as in a plain chroot, the second mount could spread.
        subprocess.run("mount --make-rslave / && mount -t tmpfs shm /dev/shm", shell=True)


@pytest.fixture(autouse=True, scope="session")
def with_sigint():
    """A shell's background job ignores it, and so would every program that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    # weft keeps a killed recorder's rings for good, once pytest has removed their recording.
    for segment in Path("/dev/shm").glob("weft-rings-" + 16 * "?"):
        with contextlib.suppress(OSError), open(segment, "rb") as file:
            if os.fsencode(tmp_path.resolve()) + b"/" in file.read(1 << 16):
                for path in segment.parent.glob(segment.name + "*"):
                    path.unlink()
