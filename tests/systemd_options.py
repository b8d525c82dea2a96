"""The words that run a command under the seccomp filters of systemd's options."""

import errno
import functools

from support import BIN, needs, run

needs_systemd = needs("systemd-analyze")

SUID_SGID = [errno.ENOSYS, "openat2"]
WRITE_EXECUTE = ["no-exec", "mprotect,pkey_mprotect"]
NO_SOCKETS = [errno.EAFNOSUPPORT, "socket"]
NAMESPACES = [errno.ENOSYS, "clone3", errno.EPERM, "unshare,setns"]


@functools.cache
def calls_in(name):
    """By systemd's own lists."""
    if not name.startswith("@"):
        return {name}
    lines = run("systemd-analyze", "syscall-filter", name).stdout.splitlines()[1:]
    members = [line.strip() for line in lines if line.strip() and "#" not in line]
    return set().union(*map(calls_in, members))


def listed(names, without=""):
    wanted, unwanted = (set().union(*map(calls_in, each.split())) for each in (names, without))
    return ",".join(sorted(wanted - unwanted))


def system_service(without=""):
    """SystemCallFilter=@system-service, and ~WITHOUT. It forbids more filters, so it is last."""
    return ["only", listed("@system-service", without)]


def hardened():
    """What `systemd-analyze security` asks of a service, as far as filters go."""
    return [*SUID_SGID, *NAMESPACES, *system_service("@privileged @resources")]


def confined(*rules):
    return [str(word) for word in (BIN / "confine", *rules, "--")]
