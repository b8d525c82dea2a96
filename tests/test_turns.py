"""Turns as spans: when they are used, and how they are found in a kernel's system calls."""

import json
import random
import struct

import pytest
from export_support import needs_parquet, query, table
from scripted_kernel import ASLEEP, CALLS, MS, ON_DISK, Kernel
from scripted_lttng import switch, write_lttng
from support import events, not_sanitized, stats, weft
from timelines import begin, end, event, thread, write_recording
from viewing import viewing
from why_support import why

START = begin(0, "weft:start"), end(900, "weft:start")
TURN = begin(1000, "weft:turn"), event(1100, "weft:wait", ns=50), end(1400, "weft:turn")
OWN = begin(1200, "fn:serve"), end(1300, "fn:serve")


def helped(*items):
    stream = sorted([event(2000, "app:tick"), *items], key=lambda item: item.ts)
    return write_recording("trace.weft", {0: stream}, [thread(7, "server")])


def profiled(*words):
    pairs = json.loads(weft("report", "--profile", "--format", "json", *words).stdout)["pairs"]
    return {pair["name"] for pair in pairs if pair["kind"] == "span"}


@pytest.mark.parametrize(
    "items, used, ns",
    [
        (START, "weft:start", 900),
        (START + TURN, "weft:turn", 400),
        (START + TURN + OWN, "fn:serve", 100),
    ],
)
def test_the_best_spans_are_used(items, used, ns):
    helped(*items)
    assert set(stats()["spans"]) == profiled() == {used}
    assert [(answer["name"], answer["duration_ns"]) for answer in why("--top", 9)] == [(used, ns)]
    shown = {"app:tick", used} - {"weft:start", "weft:turn"}
    assert set(stats()["by_name"]) == {line["name"] for line in events()} == shown


def test_naming_the_helpers_events_shows_them():
    helped(*START, *TURN, *OWN)
    assert [line["fields"] for line in events("-F", "weft:wait")] == [{"ns": 50}]
    assert events("-F", "weft:.*") == [] and len(events("-v", "-F", "weft:wait")) == 3
    counted = stats("-F", "weft/turn")
    assert counted["by_name"] == {"weft:turn": 2} and list(counted["spans"]) == ["weft:turn"]
    assert why("--span", "weft:turn")[0]["duration_ns"] == 400
    assert why("--span", "weft:*")[0]["name"] == "weft:start"
    assert why("--span", "*")[0]["name"] == "fn:serve"


def test_a_ctf_export_keeps_them():
    helped(*START, *TURN)
    weft("export", "--format", "ctf", "-o", "copy")
    assert len(events("-F", "weft:wait,weft:start", "copy")) == 3


@not_sanitized
def test_a_live_stream_hides_them_too():
    assert weft("stream", "--preload", "true").stdout == ""
    assert "weft:start" in weft("stream", "--filter", "weft:start", "--preload", "true").stdout


MUTEX, CONDITION, JOIN = (0, 128, 2), (0, 393, 0), (0, 265, 4711)


class Server(Kernel):
    """Thread 7 runs on CPU 0, and thread 8 on CPU 1."""

    def __init__(self, name="server"):
        calls = {
            "raw_syscalls:sys_enter": [("long id", 8), ("unsigned long args[3]", 24)],
            "raw_syscalls:sys_exit": [("long id", 8), ("long ret", 8)],
        }
        super().__init__({7: name, 8: "other"}, more_events=calls)
        self.run(1, 0, 7)
        self.run(1, 1, 8)

    def call(self, since, until, name, arguments=(0, 0, 0), state=ASLEEP, result=1, cpu=0):
        """With no `state` it does not sleep, and with no `until` it never returns."""
        tid = self.current[cpu]
        self.at(since, cpu, "sys_enter", CALLS[name], struct.pack("<3Q", *arguments))
        if state:
            self.run(since, cpu, 0, state)
        if state and until:
            self.wake(until, cpu, tid, cpu)
            self.run(until, cpu, tid)
        if until:
            self.at(until, cpu, "sys_exit", CALLS[name], result)


def turns(*words):
    """The times of their begins and ends, in milliseconds."""
    return [line["ts"] / MS for line in events("-F", "weft:turn", *words) if line["kind"] != "lost"]


@pytest.mark.parametrize(
    "name, how, expected",
    [
        ("poll", {"state": None}, [10, 20, 30, 40]),
        ("read", {}, [10, 20, 30, 40]),
        ("read", {"state": None}, [10, 40]),
        ("read", {"state": ON_DISK}, [10, 40]),
        ("write", {}, [10, 40]),
        ("clock_nanosleep", {}, [10, 40]),
        ("futex", {"arguments": MUTEX}, [10, 40]),
        ("futex", {"arguments": CONDITION}, [10, 20, 30, 40]),
        ("futex", {"arguments": JOIN}, [10, 20]),
        ("wait4", {}, [10, 20]),
        ("wait4", {"state": None}, [10, 40]),
    ],
)
def test_which_calls_separate_turns(name, how, expected):
    kernel = Server()
    kernel.call(2, 10, "poll")
    kernel.call(20, 30, name, **how)
    kernel.call(40, None, "poll")
    assert turns(kernel.finish()) == expected


@pytest.mark.parametrize(
    "wait, sleeps, waits_again",
    [({}, 2, False), ({}, 5, True), ({"state": None, "result": 0}, 1, True)],
)
def test_passing_time_is_no_turn(wait, sleeps, waits_again):
    kernel = Server()
    kernel.call(9, 10, "poll", **wait)
    for n in range(sleeps):
        kernel.call(11 + 100 * n, 110 + 100 * n, "clock_nanosleep")
    if waits_again:
        kernel.call(900, None, "poll")
    assert turns(kernel.finish()) == [10, 11]


@pytest.mark.parametrize(
    "name, arguments, is_open", [("clock_nanosleep", MUTEX, False), ("futex", MUTEX, True)]
)
def test_only_a_stuck_turn_stays_open(name, arguments, is_open):
    kernel = Server()
    kernel.call(2, 10, "poll")
    kernel.call(11, None, name, arguments)
    (answer,) = why(kernel.finish())
    assert (answer["open"], answer["duration_ns"]) == (is_open, (990 if is_open else 1) * MS)


def test_queuing_behind_accept_is_idle():
    kernel = Server()
    kernel.call(2, 10, "accept")
    kernel.call(11, None, "futex", MUTEX)
    kernel.call(12, 500, "accept", cpu=1)
    kernel.wake(501, 1, 7, 0)
    kernel.call(502, None, "futex", MUTEX, cpu=1)
    kernel.run(503, 0, 7)
    kernel.at(503, 0, "sys_exit", CALLS["futex"], 0)
    kernel.call(504, None, "accept")
    assert turns(kernel.finish()) == [10, 11, 500, 502]


def test_the_tracer_has_no_turns():
    kernel = Server("weft-kernel")
    kernel.call(2, 10, "poll")
    kernel.call(40, None, "poll")
    assert stats(kernel.finish())["spans"] == {}


def test_a_loss_leaves_a_turn_out_and_says_so():
    kernel = Server()
    kernel.call(2, 10, "poll")
    kernel.lose(0)
    kernel.call(500, 510, "poll")
    kernel.call(512, None, "poll")
    assert turns(kernel.finish()) == [510, 512]
    assert "losses broke 1 of the turns" in weft("why", "--strict", status=4).stderr


def slow_turn():
    kernel = Server()
    kernel.call(2, 10, "poll")
    kernel.call(11, 20, "poll")
    kernel.call(21, 51, "fsync", state=ON_DISK)
    kernel.call(52, None, "poll")
    return kernel


def test_every_command_gets_them():
    slow_turn().finish()
    (answer,) = why()
    assert (answer["name"], answer["comm"], answer["tid"]) == ("weft:turn", "server", 7)
    assert (answer["duration_ns"], answer["blocked_ns"]) == (32 * MS, 30 * MS)
    counted = stats()
    assert counted["spans"]["weft:turn"]["count"] == 2 and counted["events"] == len(events())
    assert profiled() == {"weft:turn"}
    assert turns("--cpu", 0) == [10, 11, 20, 52] and turns("--cpu", 1) == []
    with viewing() as viewer:
        lane = viewer.lane(viewer.track(tid=7), "spans")
        assert lane == [(10 * MS, 11 * MS, "weft:turn"), (20 * MS, 52 * MS, "weft:turn")]
    weft("export", "--format", "perfetto", "-o", "out")
    with open("out", "rb") as exported:
        assert b"weft:turn" in exported.read()


@needs_parquet
def test_parquet_has_them_as_spans_alone():
    weft("export", "--format", "parquet", "-o", "out", slow_turn().finish())
    assert {row["name"] for row in query(f"select name from {table('out/spans')}")} == {"weft:turn"}
    assert not query(f"select name from {table('out/events')} where name = 'weft:turn'")


def test_own_spans_come_first():
    slow_turn().with_program(begin(21, "app:step"), end(22, "app:step"))
    assert list(stats()["spans"]) == ["app:step"]
    assert why("--span", "weft:turn")[0]["duration_ns"] == 32 * MS


def test_lttng_needs_no_contexts():
    calls = [(2, "syscall_exit_poll", 1), (7, "syscall_entry_poll")]
    path = write_lttng([[switch(1, 0, 0, 10), *calls, switch(8, 10, 1, 0)]])
    (answer,) = why(path)
    assert (answer["comm"], answer["tid"], answer["running_ns"]) == ("server", 10, 5 * MS)


def test_turns_are_the_same_after_any_seek():
    pick, kernel, expected = random.Random(17), Server(), []
    kernel.call(2, 10, "poll")
    for ms in range(11, 900, 3):
        name, state = pick.choice(["poll", "read", "write"]), pick.choice([ASLEEP, ON_DISK, None])
        kernel.call(ms, ms + 2, name, state=state)
        if name == "poll" or (name, state) == ("read", ASLEEP):
            expected += [ms, ms + 2]
    assert turns(kernel.finish()) == [10, *expected]
    for since in pick.sample(range(11, 800), 5):
        assert turns("--from", f"{since}ms") == [ms for ms in expected if ms >= since]
