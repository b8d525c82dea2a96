"""Checks that each folder of src/ includes only the folders that it builds on."""

import re
import sys
from pathlib import Path

# What each folder builds on directly. It may also include what those build on.
BUILDS_ON: dict[str, list[str]] = {
    "base": [],
    "ring": [],
    "probe": ["ring"],
    "preload": ["probe"],
    "lttng": ["probe"],
    "python": ["ring"],
    "clock": ["base"],
    "event": ["clock"],
    "kevent": ["event"],
    "ctf": ["event", "clock"],
    "dat": ["event", "clock", "kevent"],
    "recording": ["clock", "event"],
    "ftrace": ["base"],
    "symbols": ["base", "ring"],
    "capture": ["ring", "ftrace", "symbols", "ctf", "dat", "timeline"],
    "functions": ["capture"],
    "live": ["capture", "output"],
    "remote": ["capture"],
    "formats": ["ctf", "dat", "recording", "symbols"],
    "archive": ["formats"],
    "timeline": ["formats", "recording", "ring"],
    "model": ["timeline"],
    "analysis": ["model"],
    "output": ["model"],
    "render": ["analysis", "output"],
    "view": ["render"],
    "cli": ["remote", "live", "view", "functions", "archive"],
}

# Above the table of formats, only these may include a format's own folder, to write that format.
WRITERS = {"capture", "remote", "output", "cli"}


def reachable(folder: str) -> set[str]:
    return {folder}.union(*(reachable(lower) for lower in BUILDS_ON[folder]))


def allowed(folder: str) -> set[str]:
    below = reachable(folder)
    if "formats" in below - {folder} and folder not in WRITERS:
        return below - {"ctf", "dat"}
    return below


def violations(source: Path) -> list[str]:
    found = []
    for path in sorted(source.glob("*/**/*.[hc]*")):
        folder = path.relative_to(source).parts[0]
        if folder not in BUILDS_ON:
            found.append(f"{path}: the folder {folder} is not in {Path(__file__).name}")
            continue
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = re.match(r'\s*#\s*include\s*["<]([\w.]+)/', line)
            if match and match[1] in {*BUILDS_ON, ".."} - allowed(folder):
                found.append(f"{path}:{number}: {folder} does not build on {match[1]}")
    return found


if __name__ == "__main__":
    problems = violations(Path(sys.argv[1] if len(sys.argv) > 1 else "src"))
    sys.exit("\n".join(problems) or None)
