"""What becomes of samples and events when a recording that is watched ends, or is killed."""

import os
import select
import socket
import struct
import subprocess
from pathlib import Path

import pytest
from recordings import record, recorded_session, segment_of, wait_until
from support import WEFT, not_sanitized, weft
from watching import SLOW, needs_stacks

pytestmark = [needs_stacks, not_sanitized]
MISSING = "samples of slow spans are missing"


@pytest.mark.parametrize("is_moved", [False, True], ids=["in-memory", "moved"])
def test_a_killed_flight_recorders_samples_are_recovered(is_moved):
    with recorded_session("--when-full", "overwrite") as session:
        segment = segment_of()
        size = segment.stat().st_size

        def has_samples():
            session.do("span 200")
            return segment.stat().st_size > size

        wait_until(has_samples, "samples")
        assert not Path("trace.weft/samples.bin").exists()
        session.kill()
    if is_moved:
        wait_until(
            lambda: record("--replace", "-o", "x", "true") and not segment.exists(), "a move"
        )
    assert MISSING in weft("recover").stderr
    stacks = weft("export", "--format", "folded", "-o", "-").stdout
    assert "obey" in stacks or "main" in stacks


@pytest.mark.parametrize(
    "options, order, is_said",
    [([], "span 0", True), ([], "tick 1", False), (["--events-only"], "span 0", False)],
)
def test_recover_says_that_the_last_samples_are_missing(options, order, is_said):
    with recorded_session(*options) as session:
        session.do(order)
        session.kill()
    assert (MISSING in weft("recover").stderr) == is_said


def test_programs_stop_writing_before_the_wait_for_the_last_names():
    def is_closed():
        # The token, and the generation, as ring/segment.h lays them out.
        token, generation = struct.unpack("<16xQ232xQ", os.pread(rings.fileno(), 264, 0))
        return token != generation

    def is_asked():
        return select.select([server], [], [], 0)[0]

    server = socket.create_server(("127.0.0.1", 0))
    environment = os.environ | {
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
        "DEBUGINFOD_CACHE_PATH": str(Path("cache").resolve()),
        "no_proxy": "*",
    }
    subprocess.run(["strip", "--strip-debug", "-o", "slow", SLOW], check=True)
    command = [WEFT, "record", "--", "./slow", "serve", "50"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as recorder, server:
        wait_until(Path("trace.weft/threads.jsonl").exists, "the program")
        with segment_of().open("rb") as rings:
            recorder.stdin.write(b"\n")
            recorder.stdin.close()
            wait_until(lambda: is_asked() or recorder.poll() is not None, "a download")
            if not is_asked():
                pytest.skip("no debuginfod client")
            wait_until(is_closed, "the rings to close")
        assert not Path("trace.weft/samples.bin").exists(), "it has stopped waiting"
    assert recorder.returncode == 0
    assert Path("trace.weft/samples.bin").exists()
