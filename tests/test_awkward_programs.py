"""Tracepoints in the places where tracers tend to fail."""

import signal
import sys
from pathlib import Path

import pytest
from recordings import (
    AWKWARD,
    CPUS,
    EMIT,
    NO_RSEQ,
    SCRIPTED,
    STATIC,
    Session,
    check_ticks,
    check_victims,
    check_with_babeltrace,
    compile_program,
    losses,
    named,
    needs_babeltrace,
    numbers,
    record,
    record_script,
    recorded_session,
    wait_until,
)
from support import BIN, WEFT, events, needs, needs_root, not_sanitized, stats

WAYS = {
    "per-cpu": ["--"],
    "per-thread": ["--buffers", "per-thread", "--"],
    "mono": ["-C", "mono", "--"],
    "no-rseq": ["--", *NO_RSEQ],
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def check_marks(count):
    marks = named(events(), "test:mark")
    assert len(marks) == count
    for mark in marks:
        assert {key: mark[key] for key in ("pid", "tid", "comm")} == mark["fields"]
    return marks


@every_way
def test_signal_handlers(way):
    emitted = int(record("--when-full", "block", "-x", "life:*", *way, AWKWARD, "signals").stdout)
    lines = events()
    assert losses(lines) == {}
    check_ticks(lines, emitted)


@every_way
def test_a_handler_in_the_middle_of_an_event(way):
    record("--strict", "-x", "life:*", *way, AWKWARD, "fault_inside_event")
    lines = events()
    assert numbers(lines) == list(range(5))
    assert [line["fields"] for line in named(lines, "test:guarded")] == [{"bytes": "00" * 20}]


@every_way
def test_static_constructors_destructors_and_exiting_threads(way):
    record(*way, AWKWARD, "exiting_threads")
    lives = [(line["name"], line["fields"]["of"]) for line in events()]
    threads = 50 * [("life:begin", "thread"), ("life:end", "thread")]
    assert lives == [("life:begin", "static"), *threads, ("life:end", "static")]
    assert len(list(Path("trace.weft/user").glob("pool*"))) < 10  # rings are reused


@every_way
def test_fork_without_exec(way):
    record(*way, AWKWARD, "forks")
    assert len({mark["pid"] for mark in check_marks(41)}) == 21


def test_after_closing_every_descriptor():
    record(AWKWARD, "closed_descriptors")
    check_marks(3)


def test_names_are_right_at_each_moment():
    record(AWKWARD, "renames")
    assert check_marks(302)[-1]["comm"] == "by another"


@pytest.mark.slow
@not_sanitized
def test_renames_and_static_constructors_in_a_static_binary():
    compile_program("g++", "awkward.cpp", "-std=c++20", "-static", *STATIC)
    record("./program", "renames")
    check_marks(302)
    assert stats()["by_name"] == {"test:mark": 302, "life:begin": 1, "life:end": 1}


@not_sanitized
def test_a_rename_that_libweft_cannot_see_is_noticed():
    script = (
        f"import ctypes, pathlib, sys; tick = ctypes.CDLL('{BIN}/plugin_weft.so').run; tick(0);"
        "pathlib.Path('/proc/self/comm').write_text('quietly'); print('done 0', flush=True);"
        "sys.stdin.read(); tick(1)"
    )
    with Session(WEFT, "record", sys.executable, "-c", script) as session:
        names = Path("trace.weft/threads.jsonl")
        wait_until(lambda: names.exists() and "quietly" in names.read_text(), "the new name")
        session.finish()
    assert events()[-1]["comm"] == "quietly"


@pytest.mark.parametrize("buffers", ["per-cpu", "per-thread"])
@pytest.mark.parametrize("plugin", ["plugin_weft.so", "plugin_static.so"])
def test_a_plugin_loaded_and_unloaded_a_thousand_times(plugin, buffers):
    result = record("--buffers", buffers, AWKWARD, "plugins", BIN / plugin)
    assert numbers(events()) == list(range(1000))
    assert int(result.stdout) < 50  # mappings gained; a sanitizer adds a few


@not_sanitized
def test_no_system_call_no_thread_and_no_descriptor():
    record(AWKWARD, "no_system_calls")
    assert stats()["by_name"]["test:tick"] == 100_000

    with Session(SCRIPTED) as plain, recorded_session() as traced:
        traced.do("tick 100000")
        for part in ("fd", "task"):
            own, other = (list(Path(f"/proc/{s.pid}/{part}").iterdir()) for s in (traced, plain))
            assert len(own) == len(other) == (3 if part == "fd" else 1)
        traced.finish()


@not_sanitized
def test_single_stepping_makes_progress():
    record(AWKWARD, "single_steps")
    assert numbers(events()) == [0, 1, 2]


@not_sanitized
@needs("valgrind")
def test_under_valgrind():
    record("valgrind", "-q", "--error-exitcode=9", EMIT, 2, 1000)
    lines = events()
    check_ticks(lines, 2000)
    assert losses(lines) == {} and all("cpu" not in line for line in lines)


@every_way
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT])
def test_a_crash_keeps_every_event(number, way):
    record(*way, SCRIPTED, input=f"tick 1000 raise {number.value}", status=128 + number)
    assert numbers(events()) == list(range(1000))


@needs_babeltrace
def test_gaps_longer_than_the_short_timestamp():
    record_script("tick 1 sleep 60 tick 1 sleep 140 tick 1 sleep 280 tick 1")
    times = [line["ts"] for line in check_with_babeltrace()]
    for (before, after), slept in zip(zip(times, times[1:]), (60, 140, 280), strict=True):
        assert after - before >= slept * 999_000


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_cpus_that_the_recorder_was_not_allowed():
    first, second = CPUS[:2]
    with Session("taskset", "-c", first, WEFT, "record", SCRIPTED) as session:
        session.do("tick 5", f"cpu {second}", "tick 20000")
        session.finish()
    lines = events()
    check_ticks(lines, 20005)
    assert losses(lines) == {}
    assert [line.get("cpu") for line in lines[4:6]] == [first, None]


@needs_root
@needs_babeltrace
@not_sanitized
def test_two_pid_namespaces_stay_two_processes():
    # They must overlap: the kernel gives the number of a namespace that has ended to the next.
    both = "until [ -s done1 ] && [ -s done2 ]; do sleep 0.01; done"
    script = f"echo name $0 tick 100; {both}; echo tick 100"
    one = f"({script}) | unshare --pid --fork {SCRIPTED} >done$0"
    record("sh", "-c", f"sh -c '{one}' 1 & sh -c '{one}' 2 & wait")
    lines = check_with_babeltrace()
    check_ticks(lines, 400)
    who = {(line["comm"], line["pid"], line["tid"], line["vpid"], line["vtid"]) for line in lines}
    first, second = sorted(who)
    assert (first[0], second[0]) == ("name1", "name2") and first[3:] == second[3:] == (1, 1)
    assert first[1] == first[2] != second[1] == second[2] and 1 not in (first[1], second[1])


@pytest.mark.parametrize(
    "kills", [50, pytest.param(1000, marks=pytest.mark.slow)], ids=["few", "thousand"]
)
@pytest.mark.parametrize("way", ["per-cpu", "per-thread", "no-rseq"])
def test_killed_writers_leave_no_torn_event_and_no_hole(kills, way):
    result = record("--when-full", "block", *WAYS[way], BIN / "killed_writers", kills)
    check_victims(result.stdout, kills)
