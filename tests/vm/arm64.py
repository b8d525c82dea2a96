"""An arm64 guest. Its kernel and its root are the packages that the cross-build is made against."""

from dataclasses import dataclass
from pathlib import Path

from .kernels import CACHE, Kernel


@dataclass(frozen=True)
class Arm64Kernel(Kernel):
    directory: Path = CACHE.with_name("arm64-root")  # made by scripts/arm64-root
    cpu: str = "neoverse-n1"

    emulator = "qemu-system-aarch64"
    console = "console=ttyAMA0"

    def machine(self, console: Path) -> tuple[str, ...]:
        return (
            *("-machine", "virt", "-cpu", self.cpu, "-serial", f"file:{console}"),
            *("-chardev", "null,id=unused", "-chardev", "stdio,id=scripts"),
            *("-device", "pci-serial-2x,chardev1=unused,chardev2=scripts"),
        )

    @property
    def image(self) -> Path:
        return next(self.directory.glob("boot/vmlinuz-*"))

    @property
    def root(self) -> Path:
        return self.directory

    @property
    def busybox(self) -> Path:
        return self.directory / "bin/busybox"
