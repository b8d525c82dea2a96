"""Fetches Debian's kernels into a cache, without installing them."""

import fcntl
import lzma
import os
import platform
import re
import shutil
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

# "current" is the newest in the backports to Debian's stable release, when it is first fetched.
VERSIONS = ["6.1", "6.12", "current"]
# The one that every test runs in. It may also be another series that those backports have.
USUAL = os.environ.get("WEFT_KERNEL", "6.12")
BACKPORTS = (
    "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
    "http://deb.debian.org/debian trixie-backports main\n"
)
QEMU = "qemu-system-x86_64"
PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/kernels"

# Each program, and the Debian package that has it.
TOOLS = {
    QEMU: "qemu-system-x86",
    "busybox": "busybox-static",
    "cpio": "cpio",
    "depmod": "kmod",
    "zstd": "zstd",
    "apt-get": "apt",
}


class Unavailable(Exception):
    """No guest can run on this machine."""


@dataclass(frozen=True)
class Kernel:
    """An unpacked kernel package, and the machine that runs it."""

    directory: Path

    emulator = QEMU
    console = "console=ttyS0"

    def machine(self, console: Path) -> tuple[str, ...]:
        """QEMU's options for the processor, the console, and a second serial port on stdio."""
        return ("-cpu", "max", "-serial", f"file:{console}", "-serial", "stdio")

    @property
    def root(self) -> Path:
        return Path("/")

    @property
    def busybox(self) -> Path:
        return Path(busybox())

    @property
    def image(self) -> Path:
        return self.directory / "vmlinux"

    @property
    def modules(self) -> Path:
        return next((self.directory / "lib/modules").iterdir())

    def load_order(self, *names: str) -> list[Path]:
        """The modules with these names, each after those that it needs."""
        query = ["-d", str(self.directory), "-S", self.modules.name, "-a", "--show-depends"]
        lines = [line.split() for line in tool("modprobe", *query, *names).decode().splitlines()]
        return [Path(path) for path in dict.fromkeys(w[1] for w in lines if w[0] == "insmod")]


def tool(*command: str, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    environment = {**os.environ, "PATH": PATH}
    return subprocess.run(
        command, cwd=cwd, env=environment, input=stdin, capture_output=True, check=True
    ).stdout


def check_machine() -> None:
    if platform.machine() != "x86_64":
        raise Unavailable("the guest runs this machine's programs, so it must be x86-64")
    missing = [package for name, package in TOOLS.items() if not shutil.which(name, path=PATH)]
    if missing:
        raise Unavailable(f"these packages are not installed: {' '.join(missing)}")
    if subprocess.run(["ldd", busybox()], capture_output=True).returncode == 0:
        raise Unavailable("busybox is not the static one: install busybox-static")


def busybox() -> str:
    return str(shutil.which("busybox", path=PATH))


def use_backports(directory: Path) -> list[str]:
    """apt's options for an index of its own, which leaves the machine's as it is."""
    (directory / "lists/partial").mkdir(parents=True)
    (directory / "sources.list").write_text(BACKPORTS)
    settings = {
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": directory / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": directory,
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    tool("apt-get", *options, "update")
    return options


def newest_packages(version: str, apt: list[str]) -> list[str]:
    """From Linux 6.19 on, the image and the modules have packages of their own."""
    names = tool("apt-cache", *apt, "pkgnames", "linux-").decode().split()
    series = r"\d+\.\d+" if version == "current" else re.escape(version)
    found = [re.fullmatch(rf"linux-image-({series}\..*\d-amd64)", name) for name in names]
    releases = [match[1] for match in found if match]
    if not releases:
        return []
    newest = max(releases, key=lambda name: [int(part) for part in re.findall(r"\d+", name)])
    parts = [f"linux-{part}-{newest}" for part in ("image", "base", "binary", "modules")]
    return [name for name in parts if name in names]


def download(version: str, into: Path) -> None:
    try:
        with tempfile.TemporaryDirectory() as index:
            apt = [] if version in VERSIONS[:-1] else use_backports(Path(index))
            packages = newest_packages(version, apt)
            if not packages:
                raise Unavailable(f"apt has no Linux {version}: use Debian 12, and apt-get update")
            tool("apt-get", *apt, "download", *packages, cwd=into)
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"cannot download Linux {version}: {error.stderr.decode()}") from error
    for package in list(into.glob("*.deb")):
        tool("dpkg-deb", "--extract", str(package), str(into))
        package.unlink()
    if not (into / "lib").exists():
        (into / "lib").symlink_to("usr/lib")


def unpacked(bzimage: bytes) -> bytes:
    """The ELF image inside a bzImage. A kernel is slow to unpack itself under emulation."""
    setup_sectors = bzimage[0x1F1]
    offset, length = struct.unpack_from("<II", bzimage, 0x248)
    start = (setup_sectors + 1) * 512 + offset
    end = start + length - 4  # the plain size follows
    payload = bzimage[start:end]
    if payload.startswith(b"\xfd7zXZ"):
        return lzma.decompress(payload)
    return tool("zstd", "--decompress", "--stdout", stdin=payload)


def prepare(version: str) -> Kernel:
    check_machine()
    kernel = Kernel(CACHE / version)
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if kernel.image.exists():
            return kernel
        shutil.rmtree(kernel.directory, ignore_errors=True)
        kernel.directory.mkdir()
        download(version, kernel.directory)
        tool("depmod", "-b", str(kernel.directory), kernel.modules.name)
        partial = kernel.directory / "partial"
        partial.write_bytes(unpacked(next(kernel.directory.rglob("vmlinuz*")).read_bytes()))
        partial.rename(kernel.image)
    return kernel
