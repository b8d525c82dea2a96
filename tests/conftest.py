import ctypes
import os
import signal
import subprocess

import pytest

CLONE_NEWNS = 0x20000


@pytest.fixture(autouse=True, scope="session")
def with_own_shared_memory():
    """Every recorder clears stale rings out of /dev/shm, and one in a chroot cannot keep them for
    their recording. Only root's tests have such recorders, and only root can keep them apart."""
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
