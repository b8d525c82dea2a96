"""One running guest, and the scripts that it runs."""

import contextlib
import lzma
import re
import select
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .kernels import Kernel, prepare, tool

BOOT_SECONDS = 900
KERNEL_ARGUMENTS = [
    # Stack traces are of level 4.
    "loglevel=5 panic=-1 oops=panic reboot=t",
    # These save time under emulation, and keep the TSC as the clock source.
    "mitigations=off cryptomgr.notests no_timer_check tsc=reliable",
]


class GuestFailed(Exception):
    """The guest crashed or hung, so a script gave no result."""

    def __init__(self, what: str, console: str = ""):
        super().__init__(f"{what}. Its console:\n{console[-6000:]}" if console else what)
        self.console = console

    @property
    def is_the_emulator_s(self) -> bool:
        """With a thread for each CPU, QEMU can run a breakpoint that the kernel put into its own
        code while patching it, and has since removed. Only a first oops of that kind counts."""
        first = re.search(r"^.*\[#1\]", self.console, re.M)
        return first is not None and "int3: " in first[0]


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


def initramfs(kernel: Kernel, root: Path) -> bytes:
    (root / "bin").mkdir(parents=True)
    (root / "modules").mkdir()
    shutil.copy(kernel.busybox, root / "bin/busybox")
    shutil.copyfile(Path(__file__).with_name("init"), root / "init")
    (root / "init").chmod(0o755)
    (root / "kernel-modules").symlink_to(kernel.modules)
    for index, module in enumerate(
        kernel.load_order("virtio_pci", "9pnet_virtio", "9p", "overlay")
    ):
        data = module.read_bytes()
        plain = lzma.decompress(data) if module.suffix == ".xz" else data
        (root / f"modules/{index:02}.ko").write_bytes(plain)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    return tool("cpio", "--create", "--format=newc", cwd=root, stdin=names.encode())


class Guest:
    """Sees this machine's files as they were at its boot, under an overlay that it throws away.

    It has no network. Scripts run as root in bash, in /scratch, which is in the guest's memory.
    """

    def __init__(
        self,
        kernel: str | Kernel,
        cpus: int = 2,
        possible_cpus: int = 0,
        memory_mb: int = 1024,
        parallel: bool = False,
    ):
        """With `parallel`, the CPUs run at once, and all but the first start offline."""
        kernel = prepare(kernel) if isinstance(kernel, str) else kernel
        self.version = kernel.modules.name
        self._directory = Path(tempfile.mkdtemp(prefix="weft-guest-"))
        self._share = self._directory / "share"
        self._share.mkdir()
        self._console = self._directory / "console"
        initrd = self._share / "initrd"  # where a guest inside this one can boot from it too
        initrd.write_bytes(initramfs(kernel, self._directory / "root"))
        options = [
            # With a thread for each CPU, the emulator now and then faults while the kernel
            # patches its own code, as it does for every tracepoint.
            ("-accel", "tcg,thread=multi" if parallel else "tcg,thread=single"),
            kernel.machine(self._console),
            ("-smp", f"{cpus},maxcpus={max(cpus, possible_cpus)}"),
            ("-m", str(memory_mb)),
            ("-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"),
            ("-kernel", str(kernel.image), "-initrd", str(initrd)),
            ("-append", " ".join([kernel.console, *KERNEL_ARGUMENTS] + ["maxcpus=1"] * parallel)),
            (
                "-virtfs",
                f"local,path={kernel.root},mount_tag=host,security_model=none,"
                "readonly=on,multidevs=remap",
            ),
            ("-virtfs", f"local,path={self._share},mount_tag=share,security_model=none"),
        ]
        self._qemu = subprocess.Popen(
            [kernel.emulator, *(word for option in options for word in option)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.closed = False  # a crash closes it only once GuestFailed has told of that
        self._answer(BOOT_SECONDS)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._qemu.kill()
            self._qemu.communicate()
        shutil.rmtree(self._directory, ignore_errors=True)

    def run(self, script: str, timeout: float = 600) -> Result:
        assert self._qemu.stdin
        (self._share / "script").write_text(script)
        with contextlib.suppress(BrokenPipeError):
            self._qemu.stdin.write(b"\n")
        status = int(self._answer(timeout))
        streams = [(self._share / name).read_text(errors="replace") for name in ("out", "err")]
        return Result(status, *streams)

    def put(self, *paths: Path) -> None:
        """Copies files or trees into /scratch."""
        for path in paths:
            if path.is_dir():
                shutil.copytree(path, self._share / "put")
            else:
                shutil.copy(path, self._share / "put")
            result = self.run(f"cp -r /share/put {shlex.quote(path.name)} && rm -r /share/put")
            if result.status != 0:
                raise OSError(result.stderr)

    def fetch(self, name: str, into: Path) -> Path:
        """Copies a file or a tree out of /scratch."""
        result = self.run(f"cp -r {shlex.quote(name)} /share/fetched")
        if result.status != 0:
            raise FileNotFoundError(result.stderr)
        return Path(shutil.move(self._share / "fetched", into / Path(name).name))

    def _answer(self, timeout: float) -> bytes:
        assert self._qemu.stdout
        answered = select.select([self._qemu.stdout], [], [], timeout)[0]
        line = self._qemu.stdout.readline() if answered else b""
        if line.endswith(b"\n"):
            return line
        console = self._console.read_text(errors="replace") if self._console.exists() else ""
        # A kernel that resets makes QEMU exit with 0, and a signal is QEMU's own crash.
        status = self._qemu.wait() if answered else None
        self.close()
        what = f"ended with QEMU's status {status}" if answered else f"was silent for {timeout} s"
        raise GuestFailed(f"Linux {self.version} {what}", console)
