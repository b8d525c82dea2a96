"""`weft stream` and `weft profile` with real agents at the other end of a pipe."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest
from agents import agent_pid, peer
from recordings import CPUS, SCRIPTED, Session, losses, numbers
from streams import WORKLOAD, check_order, next_event, private_kb, rest, streaming, summary_of
from support import WEFT, needs, needs_root, not_sanitized, run, weft


@contextlib.contextmanager
def session(*options):
    """Streams a program that writes an event when asked. It starts once every peer is tracing."""
    with streaming("--name", "near", *options, "--", WORKLOAD, "quiet", "user", 0) as process:
        assert own_event(process)["host"] == "near"
        yield process


def own_event(process):
    process.stdin.write("0\n")
    return next_event(process)


def peers_event(process, program):
    program.do("tick 1")
    return next_event(process)


def finish(process):
    process.stdin.close()
    lines = rest(process)
    assert process.wait() == 0
    return lines, process.stderr.read()


@needs_root
@needs("nsenter")
def test_a_peer_on_another_clock_is_corrected_to_within_its_bound():
    unshare = "unshare", "--time", "--monotonic", 5000, "--fork", "--kill-child"
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("no time namespaces")
    with Session(*unshare, SCRIPTED) as program:
        far = peer("far", program)
        far[1] = f"nsenter --time --target {program.pid} {far[1]}"
        with session("-C", "mono", "--tsync-interval", 20, *far) as process:
            lines = []
            for get in 5 * [lambda: peers_event(process, program), lambda: own_event(process)]:
                before = time.monotonic_ns()
                lines.append((before, get(), time.monotonic_ns()))
            last, errors = finish(process)
    assert not last and summary_of(errors) == [11, 0]
    assert [(line["host"], line["comm"], "error_ns" in line) for _, line, _ in lines] == 5 * [
        ("far", "scripted", True),
        ("near", "live_workload", False),
    ]
    # One origin must fit every event's true time.
    earliest = max(before - line["ts"] - line.get("error_ns", 0) for before, line, _ in lines)
    latest = min(after - line["ts"] + line.get("error_ns", 0) for _, line, after in lines)
    assert earliest <= latest
    assert all(line.get("error_ns", 0) < 60 * 10**9 for _, line, _ in lines)


def test_a_silent_peer_stops_holding_the_merge_and_a_dead_one_costs_only_its_own_events():
    with Session(SCRIPTED) as program, session(*peer("far", program)) as process:
        assert peers_event(process, program)["host"] == "far"
        agent = agent_pid("far")
        os.kill(agent, signal.SIGSTOP)
        try:
            process.stdin.write("0\n")
            lines = [next_event(process)]
        finally:
            os.kill(agent, signal.SIGKILL)
        lines.append(next_event(process))
        assert sorted((line["host"], line["kind"]) for line in lines) == [
            ("far", "lost"),
            ("near", "instant"),
        ]
        assert own_event(process)["host"] == "near"
        assert "far ended early" in finish(process)[1]


def test_a_peer_that_is_not_synchronised_is_marked():
    with Session(SCRIPTED) as program, session(
        "--tsync-interval", -1, *peer("far", program)
    ) as process:
        line = peers_event(process, program)
        assert line["unsynchronised"] is True and "error_ns" not in line
        assert "far was not synchronised" in finish(process)[1]


def test_a_remark_on_a_peer_is_made_after_the_consumer_has_gone():
    with Session(SCRIPTED) as program, session(
        "--tsync-interval", -1, *peer("far", program)
    ) as process:
        peers_event(process, program)
        process.stdout.close()
        assert process.wait() == 0
        assert "far was not synchronised" in process.stderr.read()


def test_the_last_events_of_a_peer_come_after_the_command_has_ended():
    with Session(SCRIPTED) as program, session(*peer("far", program)) as process:
        program.do("tick 3000")
        lines, _ = finish(process)
    assert sorted(numbers(lines)) == list(range(3000))


def test_a_session_of_peers_alone_ends_with_them():
    with Session(SCRIPTED) as program, streaming(*peer("far", program)) as process:
        maps = Path(f"/proc/{program.pid}/maps")
        while "weft-rings-" not in maps.read_text():
            assert process.poll() is None
            program.do("tick 1", "sleep 5")
        program.do("text 3")
        program.finish()
        lines = rest(process)
        assert process.wait() == 0
    check_order(lines)
    assert "test:text" in [line["name"] for line in lines]


def test_a_peer_that_cannot_be_reached_runs_no_command():
    result = weft("stream", "--via", "false", "--", "touch", "ran", status=125)
    assert "--via 'false'" in result.stderr and not Path("ran").exists()


def test_profile_pairs_each_machines_spans():
    with Session(SCRIPTED) as program:
        command = WEFT, "profile", "--format", "json", "--name", "near", *peer("far", program)
        with Session(*command, "--", SCRIPTED) as profiler:
            # In this order the peer's spans cannot be late, however long it is held up.
            profiler.do("span 1", "sleep 50")
            program.do("span 1", "span 1", "span 1")
            output, _ = profiler.process.communicate(timeout=60)
    pairs = json.loads(output)["pairs"]
    assert sorted((pair["host"], pair["count"]) for pair in pairs) == [("far", 3), ("near", 1)]


@pytest.mark.slow
@not_sanitized
def test_a_stalled_consumer_costs_a_peers_events_and_bounded_memory():
    count = 12_000_000
    selected = "--filter", "live:quiet", "--filter", "test:tick: n < 40000"
    with Session(SCRIPTED) as program:
        with session(*selected, *peer("far", program), "--memory", "16M") as process:
            # The first fill the pipe. All of them are six times what weft will hold.
            program.do(f"cpu {CPUS[0]}", "tick 40000")
            next_event(process)
            for _ in range(120):
                program.do(f"tick {count // 120}", "sleep 5")
            assert private_kb(process) < 80_000
            lines, errors = finish(process)
    assert numbers(lines) == list(range(1, 40000))
    assert losses(lines)["full"] > count / 2 and "lost on far" in errors
