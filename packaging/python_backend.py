"""Builds the Python package for pip, by the hooks of PEP 517. CMake does the work.

It needs nothing from a package index, so a checkout also installs on a machine without a network.
"""

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = re.findall(r"project\(weft VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
RELEASE = f"weft-{VERSION}"
METADATA = f"""Metadata-Version: 2.1
Name: weft
Version: {VERSION}
Summary: Spans, events and counters for weft, a Linux tracer
License: MIT
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.11
""".encode()
SOURCES = ["CMakeLists.txt", "LICENSE", "pyproject.toml", "packaging/python_backend.py"]
SOURCES += ["cmake", "include", "src/probe", "src/python", "src/ring"]


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    missing = [] if shutil.which("cmake") else ["cmake>=3.25"]
    return missing if shutil.which("ninja") or shutil.which("make") else [*missing, "ninja"]


def built_files() -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as build:
        settings = ["-DCMAKE_BUILD_TYPE=Release", "-DWEFT_TOOL=OFF", "-DWEFT_PYTHON=ON"]
        settings += [f"-DPython_EXECUTABLE={sys.executable}"]
        settings += ["-GNinja"] if shutil.which("ninja") else []
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        for arguments in (
            ["-S", str(ROOT), "-B", build, *settings],
            ["--build", build, "--target", "weft_python_package", "--parallel", jobs],
        ):
            if subprocess.run(["cmake", *arguments]).returncode != 0:
                sys.exit("Building weft needs CMake 3.25, a C++20 compiler and Python's headers.")
        files = sorted(Path(build, "python/weft").iterdir())
        return {f"weft/{path.name}": path.read_bytes() for path in files}


def record_of(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    if (
        sys.platform != "linux"
        or sys.implementation.name != "cpython"
        or sys.hexversion < 0x30B0000
    ):
        sys.exit("weft's Python package needs CPython 3.11 or later, on Linux.")
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-{python}{sys.abiflags}-{sysconfig.get_platform().replace('-', '_')}"
    info = f"{RELEASE}.dist-info"
    wheel = f"Wheel-Version: 1.0\nGenerator: weft\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = built_files() | {
        f"{info}/LICENSE": (ROOT / "LICENSE").read_bytes(),
        f"{info}/METADATA": METADATA,
        f"{info}/WHEEL": wheel.encode(),
    }
    record = "".join(record_of(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = record.encode()
    path = Path(wheel_directory, f"{RELEASE}-{tag}.whl")
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    path = Path(sdist_directory, f"{RELEASE}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for source in SOURCES:
            archive.add(ROOT / source, f"{RELEASE}/{source}")
        entry = tarfile.TarInfo(f"{RELEASE}/PKG-INFO")
        entry.size = len(METADATA)
        archive.addfile(entry, io.BytesIO(METADATA))
    return path.name
