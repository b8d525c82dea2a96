"""tidy.py BUILD: runs clang-tidy on every file of a finished Ninja build.

A file is passed over if it was clean before, and nothing that it reads has changed since.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLEAN = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/tidy"
COMMAND = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def inputs_by_source(build: Path) -> dict[Path, set[Path]]:
    inputs: dict[Path, set[Path]] = {}
    for block in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        paths = [Path(os.path.normpath(build / line.strip())) for line in block.splitlines()[1:]]
        if paths:
            inputs.setdefault(paths[0], set()).update(paths)
    return inputs


def plain_commands(build: Path) -> list[dict[str, str]]:
    """Without the precompiled headers: clang cannot read GCC's, and they hide missing includes."""
    commands = json.loads((build / "compile_commands.json").read_text())
    return [
        command | {"command": re.sub(r" -include \S+/cmake_pch\.hxx", "", command["command"])}
        for command in commands
        if "cmake_pch" not in command["file"] and Path(command["file"]).name != "empty.cpp"
    ]


def main(build: Path, scratch: Path) -> int:
    inputs = inputs_by_source(build)
    setup = output_of("clang-tidy", "--version").encode() + digest(ROOT / ".clang-tidy")
    commands = plain_commands(build)
    (scratch / "compile_commands.json").write_text(json.dumps(commands))
    CLEAN.mkdir(parents=True, exist_ok=True)

    def is_clean(source: Path) -> bool:
        read = (path for path in inputs[source] if path.exists() and "cmake_pch" not in path.name)
        contents = sorted(map(digest, read))
        stamp = CLEAN / hashlib.sha256(setup + b"".join(contents)).hexdigest()
        if stamp.exists():
            return True
        result = subprocess.run(
            [*COMMAND, "-p", str(scratch), source], capture_output=True, text=True
        )
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        stamp.touch()
        return True

    sources = sorted({Path(command["file"]) for command in commands})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, sources))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        sys.exit(main(Path(sys.argv[1]).resolve(), Path(directory)))
