"""`why` gives a request only its own work, and calls the rest a queue."""

import random

import pytest
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from recordings import SHARED, compile_program, record
from scripted_kernel import MS, Kernel
from support import BIN, events, not_sanitized, weft
from timelines import begin, end, thread, write_recording
from watching import needs_stacks
from why_support import causes, said, why

NAMES = {7: "front", 11: "worker1", 12: "worker2", 13: "worker3", 14: "worker4", 20: "writer"}


def write(*items):
    stream = sorted((item._replace(ts=round(item.ts * MS)) for item in items), key=lambda e: e.ts)
    write_recording("trace.weft", {0: stream}, [thread(*names) for names in NAMES.items()])


def asked(ms, number, path="/item"):
    return begin(ms, "http:request", span_id=number, id=number, path=path)


def answered(ms, number, tid):
    return end(ms, "http:request", tid, span_id=number)


def span(since, until, name, tid, **fields):
    return [begin(since, name, tid, **fields), end(until, name, tid)]


def resumed(since, until, number, tid):
    return span(since, until, "http:request.resume", tid, id=number)


def explained(number):
    return why("-F", f"http:request: id == {number}")[0]


def children(answer):
    return {child["name"]: (child["count"], child["ns"] / MS) for child in answer["children"]}


def path(answer):
    return [(row["kind"], row["tid"], row["ts"] / MS, row["ns"] / MS) for row in answer["path"]]


@pytest.mark.parametrize("has_ids", [False, True])
def test_the_answer_names_what_was_ahead_in_a_pool(has_ids):
    items = [asked(1 + n / 100, n, "/export") for n in range(16)] + [asked(2, 99)]
    for n in range(16):
        tid, since = 11 + n % 4, 1.5 + n // 4 * 100 + n % 4
        fields = {"id": n} if has_ids else {}
        items += span(since, since + 99.9, "front:handle", tid, **fields)
        items.append(answered(since + 100, n, tid))
    items += span(401.6, 402, "front:handle", 11, **({"id": 99} if has_ids else {}))
    write(*items, answered(402, 99, 11))
    answer = explained(99)
    assert causes(answer, MS) == [("queued", "worker1", 399.5)]
    assert answer["causes"][0]["evidence"] == "inferred"
    assert children(answer) == {"front:handle": (1, 0.4)}
    ahead = {"count": 16, "threads": 4, "fields": {"path": "/export"}, "count_with_fields": 16}
    assert answer["causes"][0]["ahead"] == ahead
    words = "queued 400 ms (inferred); the 4 workers were serving 16 requests with path=/export"
    assert words in said("-F", "http:request: id == 99")


def test_resume_states_each_hop():
    write(
        asked(0, 1),
        asked(1, 2),
        *resumed(0.5, 30, 1, 11),
        *resumed(30, 35, 2, 11),
        *span(31, 34, "app:parse", 11),
        *resumed(30, 40, 1, 20),
        *resumed(40, 50, 2, 20),
        *span(41, 42, "app:parse", 20),
        answered(39, 1, 20),
        answered(49, 2, 20),
    )
    answer = explained(2)
    hops = [("queued", 11, 1, 29), ("work", 11, 30, 5), ("queued", 20, 35, 5), ("work", 20, 40, 9)]
    assert path(answer) == hops
    assert children(answer) == {"app:parse": (2, 4)}
    assert (answer["causes"][0]["kind"], answer["causes"][0]["evidence"]) == ("queued", "traced")
    assert {one["name"] for one in why("--top", 10)} == {"http:request", "app:parse"}


def test_a_child_with_the_same_id_belongs_to_it():
    write(
        asked(0, 1),
        begin(0, "pool:wait", span_id=1),
        begin(1, "pool:wait", span_id=2),
        end(40, "pool:wait", 11, span_id=1),
        *span(40, 44, "front:handle", 11),
        answered(44, 1, 11),
        end(44, "pool:wait", 11, span_id=2),
    )
    answer = explained(1)
    assert children(answer) == {"pool:wait": (1, 40), "front:handle": (1, 4)}
    assert causes(answer, MS) == [("queued", "worker1", 40)]
    assert answer["causes"][0]["span"] == "pool:wait"


@pytest.mark.parametrize("waits_for_work", [False, True])
def test_without_spans_only_a_busy_thread_has_a_queue(waits_for_work):
    kernel = Kernel(NAMES)
    kernel.run(0.5, 0, 7)
    kernel.run(0.5, 1, 11)
    if waits_for_work:
        kernel.block(2, 1, "futex")
        kernel.wake(39, 0, 11, on=1)
        kernel.resume(39, 1, 11)
    kernel.with_program(asked(1, 1), asked(2, 2), answered(40, 1, 11), answered(42, 2, 11))
    assert explained(2)["causes"][0]["kind"] == ("woken" if waits_for_work else "queued")


def test_a_field_named_id_may_mean_something_else():
    write(
        asked(0, 1),
        *span(1, 2, "db:user", 12, id=1),
        *span(3, 50, "db:user", 11, id=5),
        answered(50, 1, 11),
    )
    assert path(explained(1)) == [("work", 11, 0, 50)]


def test_any_schedule_is_divided_exactly():
    chance = random.Random(18)
    items, truth, free_at = [], {}, dict.fromkeys([11, 12, 20], 0)
    for number in range(1, 31):
        now = (number - 1) * 3
        items.append(asked(now, number))
        truth[number] = []
        for _ in range(chance.randint(1, 4)):
            tid = chance.choice(list(free_at))
            since = max(now, free_at[tid]) + chance.randint(1, 3)
            now = free_at[tid] = since + chance.randint(1, 5)
            items += resumed(since, now + 0.5, number, tid)
            truth[number].append(("work", tid, since, now + 0.5 - since))
        items.append(answered(now + 0.5, number, tid))
    write(*items)
    for answer in why("--top", 30):
        own = truth[answer["fields"]["id"]]
        assert [row for row in path(answer) if row[0] == "work"] == own
        assert answer["blocked_ns"] == answer["duration_ns"] - sum(row[3] for row in own) * MS


def test_the_coroutine_example():
    record(BIN / "coroutines")
    slow, behind = (why("-F", f"shop:order: id == {number}")[0] for number in (10, 11))
    assert slow["children"][0]["name"] == "shop:parse" and slow["children"][0]["ns"] >= 200 * MS
    assert [row["comm"][:6] for row in behind["path"] if row["kind"] == "work"] == [
        "parser",
        "writer",
    ]
    assert {child["count"] for child in behind["children"]} == {1}
    assert all(row["evidence"] == "traced" for row in behind["path"])
    assert "shop:parse" in said("-F", "shop:order: id == 10").split("host thread span")[1]


@needs_perfetto
def test_perfetto_has_an_arrow_through_each_hop():
    write(asked(0, 1), *resumed(1, 2, 1, 11), *resumed(3, 4, 1, 20), answered(3.5, 1, 20))
    weft("export", "--format", "perfetto", "-o", "out")
    (request, first), (again, second) = load("out")[0].arrows
    assert [(piece.ts / MS, piece.track.tid) for piece in (first, second)] == [(1, 11), (3, 20)]
    assert request.name == "http:request" and again == first


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
@not_sanitized
def test_resume_takes_any_id_and_is_recorded_with_its_span(compiler):
    source = """int main(void) {
        static int job;
        { WEFT_RESUME("a:job", &job); WEFT_RESUME("a:job", -1); WEFT_RESUME("a:other", 3); }
        return 0;
    }
    """
    compile_program(compiler, source, "-DWEFT_DISABLE")
    compile_program(compiler, source, *SHARED)
    record("-u", "a:job", "./program")
    begins = [line for line in events() if line["kind"] == "begin"]
    assert [line["name"] for line in begins] == ["a:job.resume"] * 2
    assert begins[1]["fields"] == {"id": 2**64 - 1}


@needs_stacks
@not_sanitized
def test_an_unmarked_handover_is_inferred():
    source = """#include <pthread.h>
    #include <unistd.h>
    static void* work(void* unused) {
      for (int id = 0; id < 2; ++id) { usleep(200000); WEFT_END("t:job", id); }
      return unused;
    }
    int main(void) {
      pthread_t worker;
      WEFT_BEGIN("t:job", 0, (id, 0));
      pthread_create(&worker, 0, work, 0);
      usleep(250000);
      WEFT_BEGIN("t:job", 1, (id, 1));
      pthread_join(worker, 0);
    }
    """
    compile_program("gcc", source, *SHARED)
    record("./program")
    assert why("-F", "t:job: id == 1")[0]["causes"][0]["evidence"] == "inferred"
    assert "WEFT_RESUME would tell" in said("-F", "t:job: id == 1")
