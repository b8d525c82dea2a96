"""A KVM guest inside the emulated one, which is then its host."""

import shlex
import time
import warnings
from pathlib import Path

from . import Guest, GuestFailed, Result
from .guest import KERNEL_ARGUMENTS
from .kernels import QEMU, prepare
from .shell import prelude

VERSION = "6.12"
CID = 3
NAME = "inner"
CPUS = 2
ATTEMPTS = 3
SCRIPT_SECONDS = 400

# A nested guest hangs unless the emulator's CPUs run at once, and then the emulator may fault
# while a kernel patches its own code. A tracepoint with two users needs no patch for a third, so
# two idle instances take the likely ones before the second CPU starts.
START_SECOND_CPU = """
for idle in $T/instances/idle{1,2}; do
    mkdir $idle
    echo 0 > $idle/tracing_on
    echo 4 > $idle/buffer_size_kb
    for events in $idle/events/{sched,task,irq,irq_vectors,ipi,kvm/kvm_{entry,exit,cpuid}}; do
        if [ -e $events ]; then echo 1 > $events/enable; fi
    done
done
echo 1 > /sys/devices/system/cpu/cpu1/online
"""

# trace-cmd reads them all several times, which takes most of its time under emulation.
HIDE_SYMBOLS = "head -n 100 /proc/kallsyms > /run/few; mount --bind /run/few /proc/kallsyms"

FUNCTIONS = f"""
N=/run/nested
CID={CID}
# Runs a script in the guest as it would run here, and passes on its output and status.
in_guest() {{
    local status
    {{ cat $N/prelude; echo "$1"; }} > $N/share/script
    echo > $N/io.in
    read -r -t {SCRIPT_SECONDS} status < $N/io.out
    cat $N/share/out
    cat $N/share/err >&2
    return $status
}}
# Starts weft's or trace-cmd's agent in the guest, and returns once it listens.
start_agent() {{
    in_guest "stop_agent; stdbuf -oL $1 agent > /run/agent.log 2>&1 & echo \\$! > /run/agent.pid
        until_true 'grep -qi listening /run/agent.log'"
}}
"""

GUEST_FUNCTIONS = """
stop_agent() {
    [ -e /run/agent.pid ] || return 0
    local agent=$(< /run/agent.pid)
    rm /run/agent.pid /run/agent.log
    kill $agent 2> /dev/null || true
    until_true "! grep -qs '^State:.[^Z]' /proc/$agent/status"
}
"""


def boot_script(guest_prelude: str) -> str:
    qemu = [
        *(QEMU, "-enable-kvm", "-cpu", "host", "-smp", str(CPUS), "-m", "400"),
        *("-name", f"guest={NAME}", "-device", f"vhost-vsock-pci,guest-cid={CID}"),
        *("-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"),
        *("-kernel", str(prepare(VERSION).image), "-initrd", "/share/initrd"),
        *("-append", " ".join(["console=ttyS0", *KERNEL_ARGUMENTS, "maxcpus=1"])),
        *("-serial", "file:/run/nested/console", "-serial", "pipe:/run/nested/io"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        *("-virtfs", "local,path=/run/nested/share,mount_tag=share,security_model=none"),
    ]
    return f"""
        mount -t debugfs none /sys/kernel/debug
        {HIDE_SYMBOLS}
        modprobe -a kvm_amd vhost_vsock
        mkdir -p $N/share
        mkfifo $N/io.in $N/io.out
        echo {shlex.quote(guest_prelude + GUEST_FUNCTIONS)} > $N/prelude
        # KVM patches code when its first guest starts.
        setsid {shlex.join(qemu)} -daemonize -pidfile $N/pid
        until_true "ls /sys/kernel/debug/kvm/*/vcpu{CPUS - 1} &> /dev/null"
        {START_SECOND_CPU}
        read -r -t {SCRIPT_SECONDS} < $N/io.out
        in_guest 'modprobe vmw_vsock_virtio_transport; {HIDE_SYMBOLS}; {START_SECOND_CPU}'
    """


class Nested:
    """Boots when first used, and again if the emulator failed."""

    def __init__(self, programs: Path) -> None:
        prepare(VERSION)
        self._prelude = prelude(programs)
        self._host: Guest | None = None

    def close(self) -> None:
        if self._host:
            self._host.close()
        self._host = None

    def sh(self, script: str, fetch: tuple[str, ...] = (), into: Path = Path()) -> Result:
        """Runs a script on the host, in an empty /scratch, and copies the files `fetch` here.

        The script has `in_guest`, `start_agent`, $CID, and all that `Machine.sh` gives. It must
        rely on no earlier script: after the emulator's one known fault, it runs again on a new
        boot. Any other crash or hang of either kernel may be weft's doing, and fails the test.
        """
        for attempt in range(1, ATTEMPTS + 1):
            has_begun = False
            try:
                if not self._host:
                    self._boot()
                has_begun = True
                return self._attempt(script, fetch, into.resolve())
            except GuestFailed as failure:
                self.close()
                if attempt == ATTEMPTS or (has_begun and not failure.is_the_emulator_s):
                    raise
                warnings.warn(f"booting again: {failure}")
        raise AssertionError("unreachable")

    def _attempt(self, script: str, fetch: tuple[str, ...], into: Path) -> Result:
        assert self._host
        result = self._run("rm -rf /scratch/*\n" + script)
        if result.status != 0:
            # The read drops the answer to an `in_guest` that the script did not wait for.
            self._check(self._run("read -r -t 1 < $N/io.out || true; in_guest true", 100))
            log = self._run("cat $N/console; in_guest 'cat /run/agent.log'", 100).stdout
            raise AssertionError(f"status {result.status}\n{result.stdout}{result.stderr}{log}")
        self._check(self._run("in_guest true", 100))
        for name in fetch:
            self._host.fetch(name, into)
        return result

    def _boot(self) -> None:
        start = time.monotonic()
        self._host = Guest(VERSION, CPUS, memory_mb=1536, parallel=True)
        self._check(self._run(boot_script(self._prelude)))
        # A kernel that was held up while it measured its TSC would rush through every timeout.
        uptime = float(self._run("cat /proc/uptime").stdout.split()[0])
        if uptime > 1.5 * (time.monotonic() - start):
            raise GuestFailed(f"the emulated clock runs fast: it is at {uptime} s")

    def _run(self, script: str, seconds: int = SCRIPT_SECONDS) -> Result:
        """The limit is kept inside the host, so that a script's own hang is not the emulator's."""
        assert self._host
        whole = shlex.quote(self._prelude + FUNCTIONS + script)
        return self._host.run(f"timeout -k 5 {seconds} bash -c {whole}", timeout=seconds + 60)

    def _check(self, result: Result) -> None:
        if result.status != 0:
            console = self._run("cat $N/console", 30).stdout
            raise GuestFailed(f"the nested guest does not answer: {result}", console)
