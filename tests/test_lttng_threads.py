"""Events of LTTng's kernel traces get their thread from the switches."""

from scripted_lttng import switch, write_lttng
from support import events, stats, weft

POLL = "syscall_entry_poll"


def two_cpus():
    first = [(1, POLL), switch(2, 0, 0, 10), (4, POLL), switch(6, 10, 1, 0), (7, POLL)]
    return write_lttng([first], [[switch(3, 0, 0, 20), (5, POLL)]])


def authors(*arguments):
    return [(line.get("comm"), line.get("tid")) for line in events(*arguments)]


def test_each_event_is_of_the_thread_that_has_its_cpu():
    trace = two_cpus()
    idle, server = ("<idle>", 0), ("server", 10)
    assert authors("-F", POLL, trace) == [(None, None), server, ("indexer", 20), idle]
    assert authors("-F", "sched_switch", trace) == [idle, idle, server]
    assert "server-10" in weft("report", "-F", POLL, trace).stdout
    assert "server" not in weft("report", "--format", "babeltrace", "-F", POLL, trace).stdout


def test_reading_may_begin_anywhere():
    far = [[(ms, POLL)] for ms in range(3, 900, 7)]
    first = [[switch(1, 0, 0, 10)], *far[:90], 3, *far[90:110], [switch(772, 0, 0, 20)], *far[110:]]
    trace = write_lttng(first, [[(1, POLL)], [switch(2, 0, 0, 20), (800, POLL)]])
    whole = [line for line in events("-F", POLL, trace) if line["kind"] != "lost"]
    assert {line.get("tid") for line in whole} == {None, 10, 20}
    for ms in (2, 3, 500, 630, 700, 772, 790):
        later = events("-F", POLL, "--from", f"{ms}ms", trace)
        wanted = [line for line in whole if line["ts"] >= ms * 10**6]
        assert [line for line in later if line["kind"] != "lost"] == wanted
    by_name = "-F", f'{POLL}: COMM == "server"', "--from", "500ms", trace
    assert stats(*by_name)["events"] == 19


def test_filters_see_that_thread():
    trace = two_cpus()
    assert authors("-F", f'{POLL}: COMM == "server"', trace) == [("server", 10)]
    assert authors("-F", f"{POLL}: common_pid == 20", trace) == [("indexer", 20)]
    assert stats("-F", f'{POLL}: COMM == "server"', trace)["events"] == 1


def test_after_a_loss_it_is_unknown_until_the_next_switch():
    before = [switch(1, 0, 0, 10), (2, POLL)]
    trace = write_lttng([before, 3, [(3, POLL)], [(4, POLL), switch(5, 0, 0, 20), (6, POLL)]])
    lines = [line for line in events("-F", POLL, trace) if line["kind"] != "lost"]
    assert [line.get("tid") for line in lines] == [10, None, None, 20]
