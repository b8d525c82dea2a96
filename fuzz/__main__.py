"""Runs the fuzz targets of build/asan. What they learn stays in its corpus directory."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.seeds import LARGEST, ROOT, write_seeds

BUILD = ROOT / "build/asan"
CORPUS = BUILD / "corpus"
TARGETS = sorted(path.stem for path in (ROOT / "fuzz/targets").glob("*.cpp"))
SHORT_RUN = 1500
# An input that passes one of these is a fault: a hang, or a runaway allocation.
LIMITS = [f"-max_len={LARGEST}", "-timeout=30", "-malloc_limit_mb=512", "-rss_limit_mb=3000"]


def fuzz(target: str, seconds: int | None, scratch: str) -> bool:
    seeds = len(list((CORPUS / target).iterdir()))
    length = (
        [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={seeds + SHORT_RUN}"]
    )
    program = [str(BUILD / f"bin/fuzz_{target}"), f"-artifact_prefix={BUILD}/{target}-"]
    result = subprocess.run(
        ["setarch", "--addr-no-randomize", *program, *LIMITS, *length, str(CORPUS / target)],
        env={**os.environ, "TMPDIR": scratch},
        capture_output=True,
        text=True,
        errors="replace",
    )
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr)
    if result.returncode != 0 or not done:
        print(f"{target} FAILED\n{result.stderr[-8000:]}", flush=True)
        return False
    print(f"{target}: {done[1]} inputs reached {done[2]} edges", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, help="for each target; default: a short seeded run")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    # Every input is written to files, so memory is the quickest place.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        if not CORPUS.exists():
            with tempfile.TemporaryDirectory() as made:
                write_seeds(ROOT / "build/release", Path(made), CORPUS)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = pool.map(
                lambda target: fuzz(target, arguments.seconds, scratch),
                arguments.targets or TARGETS,
            )
            return 0 if all(list(passed)) else 1


if __name__ == "__main__":
    sys.exit(main())
