"""Spans that never end, in `stats` and `why`."""

from pathlib import Path

import pytest
from recordings import STATIC, compile_program, record
from scripted_kernel import ASLEEP, EXITED, MS
from support import not_sanitized, stats, weft
from timelines import Loss, begin, end, event, thread, write_recording
from viewing import viewing
from viewing_traces import BLOCKED, MUTEX, write_samples
from why_support import causes, kernel_fixture, said, shares, why  # noqa: F401

THREADS = [thread(7, "worker"), thread(8, "compactor"), thread(9, "other")]
HUNG = [begin(0, "a:req", n=0), end(10, "a:req"), begin(20, "a:req", n=1), begin(25, "a:lock")]


def open_spans(*arguments):
    found = stats(*arguments)["spans"].items()
    return {name: (span["open"], span["oldest_open_ns"]) for name, span in found if span["open"]}


def test_it_is_the_slowest_and_its_age_is_no_duration():
    write_recording("trace.weft", {0: HUNG + [begin(30, "a:req", 8)]}, THREADS, ended=1000)
    assert open_spans() == {"a:req": (2, 980), "a:lock": (1, 975)}
    assert stats()["spans"]["a:req"].items() >= {"count": 1, "unmatched": 2, "max_ns": 10}.items()
    assert "a:req 2 980 ns 0.000000020" in " ".join(weft("stats").stdout.split())
    answers = why("--span", "a:req", "--top", 9)
    assert [(one["duration_ns"], one["open"]) for one in answers] == [
        (980, True),
        (970, True),
        (10, False),
    ]
    assert answers[0]["median"]["duration_ns"] == 10 and answers[0]["children"][0]["ns"] == 975
    assert "a:req never ended, and was open for 980 ns" in said()


def test_the_viewer_counts_them_as_stats_does():
    write_recording("trace.weft", {0: HUNG + [begin(30, "a:req", 8)]}, THREADS, ended=1000)
    with viewing() as viewer:
        rows = viewer.ask("spans")["spans"]
    assert {row["name"]: (row["open"], row["oldest_open_ns"]) for row in rows} == open_spans()


def test_without_a_stated_end_the_age_is_that_at_the_last_event():
    write_recording("trace.weft", {0: HUNG, 1: [event(500, "a:tick", 8)]}, THREADS)
    assert open_spans("-F", "a:req") == {"a:req": (1, 480)}


def test_a_span_is_not_open_if_its_end_may_be_lost_or_after_the_selection():
    write_recording("lost", {0: HUNG, 1: [Loss(30, 40, 2)]}, THREADS, ended=1000)
    write_recording("later", {0: HUNG + [end(90, "a:req")]}, THREADS, ended=1000)
    for arguments in (["lost"], ["--to", "50ns", "later"]):
        assert open_spans(*arguments) == {} and why(*arguments)[0]["duration_ns"] == 10


@not_sanitized
def test_a_recording_knows_how_long_a_silent_program_hung():
    source = """#include <unistd.h>
    int main(void) { WEFT_SPAN("t:hung"); usleep(200000); _exit(0); }
    """
    compile_program("gcc", source, *STATIC)
    record("./program")
    (answer,) = why()
    assert answer["open"] and answer["duration_ns"] >= 200 * MS
    assert open_spans() == {"t:hung": (1, answer["duration_ns"])}


def test_the_wake_up_that_kills_a_thread_is_no_cause(kernel):
    kernel.block(12, 0, "read")
    kernel.wake(500, 1, 7, on=0)
    kernel.resume(501, 0, 7)
    kernel.run(502, 0, 0, EXITED)
    kernel.with_program(begin(10, "http:request"))
    (answer,) = why()
    assert shares(answer, MS) == {"running": 2, "blocked": 488}
    assert causes(answer, MS) == [("blocked", "worker", 488)]
    assert answer["causes"][0]["syscall"] == "read"
    assert open_spans() == {"http:request": (1, 490 * MS)}


def test_the_wake_up_that_kills_a_lock_s_holder_is_no_cause(kernel):
    kernel.run(1, 1, 9)
    kernel.block(5, 1, "read", then=8)
    kernel.block(12, 0, "futex")
    kernel.wake(500, 1, 9, on=0)
    kernel.wake(500.5, 1, 7, on=0)
    kernel.resume(501, 0, 7)
    kernel.run(502, 0, 0, EXITED)
    kernel.with_program(begin(10, "http:request"))
    write_samples(Path("trace.weft"), [(13 * MS, 499 * MS, 7, BLOCKED, ["get"], "futex", MUTEX, 9)])
    first = why()[0]["causes"][0]
    assert (first["kind"], first["tid"]) == ("woken", 9)


def test_a_killed_process_ends_with_the_first_wake_up_of_its_threads(kernel):
    kernel.block(12, 0, "read")
    kernel.wake(500, 1, 9, on=0)
    kernel.wake(500.5, 1, 7, on=0)
    kernel.resume(501, 0, 7)
    kernel.run(502, 0, 0, EXITED)
    kernel.with_program(begin(10, "http:request"))
    assert open_spans() == {"http:request": (1, 490 * MS)}


@pytest.mark.parametrize("pid, found", [(7, []), (8, [("woken", "compactor", 488)])])
def test_a_process_that_exits_is_a_cause_only_for_other_processes(kernel, pid, found):
    kernel.block(12, 0, "read")
    kernel.enter(499, 1, "exit_group")
    kernel.wake(500, 1, 7, on=0)
    kernel.resume(500.5, 0, 7)
    kernel.list_processes({7: 7, 8: pid})
    kernel.finish()
    assert causes(why("--tid", 7, "--to", "501ms")[0], MS) == found


def test_a_thread_that_goes_on_and_then_exits_keeps_its_waker(kernel):
    kernel.block(12, 0, "read")
    kernel.wake(500, 1, 7, on=0)
    kernel.resume(500.5, 0, 7)
    kernel.enter(501, 0, "write")
    kernel.run(502, 0, 0, EXITED)
    kernel.with_program(begin(10, "http:request"))
    (answer,) = why()
    assert answer["duration_ns"] == 492 * MS
    assert causes(answer, MS) == [("woken", "compactor", 488)]


def test_the_thread_that_began_a_span_with_an_id_is_not_taken_to_have_it(kernel):
    kernel.run(12, 0, 0, ASLEEP)
    kernel.wake(500, 1, 7, on=0)
    kernel.resume(500.5, 0, 7)
    kernel.with_program(begin(10, "http:request", span_id=1))
    (answer,) = why()
    assert (answer["tid"], shares(answer, MS), answer["causes"]) == (7, {"unknown": 990}, [])
    assert "end_tid" not in answer and "No scheduler event" not in said()


@pytest.mark.parametrize(
    "locks, cycle",
    [
        ({7: "ab", 8: "ba"}, [(7, "b"), (8, "a")]),
        ({7: "ab", 8: "bc", 9: "ca"}, [(7, "b"), (8, "c"), (9, "a")]),
        ({7: "ca", 8: "ab", 9: "ba"}, [(8, "b"), (9, "a")]),
        ({7: "ab", 8: "bc"}, []),
        ({7: "aa", 8: "aa"}, []),
    ],
)
def test_a_cycle_of_held_and_awaited_spans_is_a_deadlock(locks, cycle):
    items = [
        begin(10 * depth + tid, "a:lock", tid, which=name)
        for depth in (0, 1)
        for tid, names in locks.items()
        for name in names[depth]
    ]
    write_recording("trace.weft", {0: items}, THREADS, ended=1000)
    waiters = why()[0].get("deadlock", [])
    assert [(waiter["tid"], waiter["fields"]["which"]) for waiter in waiters] == cycle
    assert ("deadlock" in said()) == bool(cycle)
    if locks == {7: "ab", 8: "ba"}:
        assert "worker-7 waits in a:lock (which=b), held by compactor-8, which waits in" in said()


def test_a_damaged_end_is_ignored():
    write_recording("trace.weft", {0: HUNG}, THREADS, ended="soon")
    assert open_spans()["a:req"] == (1, 5)
