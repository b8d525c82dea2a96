"""Where the build and the sample traces are, and how tests run weft."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build/release")).resolve()
BIN = BUILD / "bin"
WEFT = BIN / "weft"
SAMPLES = Path(os.environ.get("WEFT_SAMPLES", ROOT.parent / "shared/traces"))
# Where scripts/test puts the tools that Debian lacks.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft"
SANITIZERS = re.search("WEFT_SANITIZE:STRING=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
SANITIZED = bool(SANITIZERS)

needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="no sample traces: set WEFT_SAMPLES to their directory"
)
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode != 0,
    reason="needs root, with the right to mount",
)
not_sanitized = pytest.mark.skipif(SANITIZED, reason="cannot run under a sanitizer")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def run(*command, status=0, timeout=120, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=timeout,
        **options,
    )
    assert status is None or result.returncode == status, (result.returncode, result.stderr[-4000:])
    return result


def weft(*arguments, **options):
    return run(WEFT, *arguments, **options)


def events(*arguments, **options):
    """The lines of `weft report --format json`."""
    output = weft("report", "--format", "json", *arguments, **options).stdout
    return [json.loads(line) for line in output.split("\n") if line]


def stats(*arguments, **options):
    return json.loads(weft("stats", "--format", "json", *arguments, **options).stdout)
