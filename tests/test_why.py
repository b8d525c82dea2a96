"""`weft why` on kernel events that each test dictates, so that every time is known exactly."""

import random

import pytest
from peer_builder import add_peer, measured, unmeasured
from scripted_kernel import ASLEEP, HARD_IRQ, MS, ON_DISK, Kernel
from support import SAMPLES, events, needs_samples, weft
from timelines import begin, end, write_recording
from why_support import NAMES, REQUEST, causes, kernel_fixture, request  # noqa: F401
from why_support import said, shares, why


def compaction(start, stop):
    return begin(start, "db:compact", tid=8, entries=3), end(stop, "db:compact", tid=8)


def test_every_instant_has_one_share_and_the_lock_holder_is_named(kernel):
    kernel.tick(11, 11.5, 0)
    kernel.block(12, 0, "futex", then=10)
    kernel.tick(20, 21, 1)
    kernel.wake(43, 1, 7, on=0)
    kernel.resume(45, 0, 7)
    answer = request(kernel, *compaction(5, 42))
    assert (answer["name"], answer["tid"], answer["comm"]) == ("http:request", 7, "worker")
    assert (answer["ts"], answer["duration_ns"], answer["fields"]) == (10 * MS, 40 * MS, {"id": 4})
    assert shares(answer, MS) == {"interrupted": 0.5, "running": 6.5, "runnable": 2, "blocked": 31}
    assert [cause.pop("evidence") for cause in answer["causes"]] == ["traced"] * 3
    assert answer["causes"] == [
        {"kind": "woken", "host": "db1", "comm": "compactor", "tid": 8, "ns": 31 * MS}
        | {"syscall": "futex", "span": "db:compact"},
        {"kind": "preempted", "host": "db1", "comm": "hog", "tid": 10, "ns": 2 * MS},
        {"kind": "irq", "host": "db1", "comm": "local_timer", "tid": 0, "ns": MS // 2},
    ]
    text = said()
    assert (
        "blocked 31.0 ms in futex, woken by compactor-8, which spent 30.0 ms in db:compact" in text
    )
    assert "entries=3" in text and "--kernel" not in text


def test_a_chain_gives_each_thread_its_own_part(kernel):
    kernel.run(2, 2, 9)
    kernel.block(3, 2, "read")
    kernel.block(12, 0, "futex")
    kernel.wake(32, 1, 9, on=2)
    kernel.resume(32, 2, 9)
    kernel.wake(42, 2, 7, on=0)
    kernel.resume(43, 0, 7)
    answer = request(kernel, *compaction(2, 32))
    assert causes(answer, MS) == [("woken", "compactor", 20), ("woken", "middle", 10)]
    assert [link["tid"] for link in answer["causes"][0]["through"]] == [9]
    assert "woken by middle-9, which was blocked 20.0 ms in read, woken by compactor-8" in said()


def test_a_long_queue_at_a_lock_leads_to_its_holder():
    queue = range(100, 140)
    kernel = Kernel(NAMES | {tid: "waiter" for tid in queue})
    kernel.run(1, 1, 8)
    for tid in (*queue, 7):
        kernel.run(2, 0, tid)
        kernel.block(2 if tid != 7 else 10, 0, "futex")
    for place, tid in enumerate((*queue, 7)):
        kernel.wake(40 + place / 100, 1, tid, on=1)
        kernel.resume(40 + place / 100, 1, tid, ASLEEP)
    answer = request(kernel, *compaction(1, 40))
    assert causes(answer, MS)[0] == ("woken", "compactor", 30)
    assert len(answer["causes"][0]["through"]) == 40
    assert "woken through waiter-139 and 39 others by compactor-8, which spent" in said()
    assert len(weft("why").stdout.split("\n")) < 40


def test_a_holder_that_is_preempted_passes_the_blame_on(kernel):
    kernel.block(10, 0, "futex")
    kernel.run(12, 1, 10)
    kernel.run(47, 1, 8, ASLEEP)
    kernel.wake(48, 1, 7, on=0)
    kernel.resume(49, 0, 7)
    answer = request(kernel, begin(11, "batch:sort", tid=10), end(47, "batch:sort", tid=10))
    assert causes(answer, MS) == [("preempted", "hog", 35), ("woken", "compactor", 3)]
    assert answer["causes"][0]["span"] == "batch:sort"


def test_a_holder_that_waits_for_the_disk_keeps_the_blame(kernel):
    kernel.block(10, 0, "futex")
    kernel.enter(11, 1, "fsync")
    kernel.run(11, 1, 0, ON_DISK)
    kernel.at(46, 1, "irq_handler_entry", 24, b"nvme0", flags=HARD_IRQ)
    kernel.wake(46, 1, 8, on=1, flags=HARD_IRQ)
    kernel.at(46, 1, "irq_handler_exit", 24, flags=HARD_IRQ)
    kernel.resume(46, 1, 8)
    kernel.wake(48, 1, 7, on=0)
    kernel.resume(49, 0, 7)
    assert causes(request(kernel), MS) == [("woken", "compactor", 38)]
    assert "blocked 35.0 ms in fsync (uninterruptible), until interrupt 24 nvme0" in said()


def test_an_interrupt_wakes_and_not_the_thread_that_it_interrupts(kernel):
    kernel.block(10, 0, "clock_nanosleep", then=10)
    kernel.tick(40, 40, 0, wakes=7)
    kernel.resume(40, 0, 7)
    (cause,) = request(kernel)["causes"]
    assert (cause["kind"], cause["comm"], cause["ns"]) == ("irq", "local_timer", 30 * MS)
    assert cause["syscall"] == "clock_nanosleep"


def test_many_short_waits_are_followed_together(kernel):
    kernel.run(2, 2, 9)
    for ms in range(10, 50):
        kernel.block(ms, 0, "read")
        kernel.block(ms, 2, "futex")
        kernel.wake(ms + 0.75, 1, 9, on=2)
        kernel.resume(ms + 0.75, 2, 9)
        kernel.wake(ms + 0.875, 2, 7, on=0)
        kernel.resume(ms + 0.9, 0, 7)
    assert causes(request(kernel), MS) == [("woken", "compactor", 30), ("woken", "middle", 5)]


def test_a_migration_changes_who_is_in_the_way(kernel):
    kernel.run(12, 0, 10)
    kernel.at(37, 2, "sched_migrate_task", b"worker", 7, 1)
    kernel.run(42, 1, 7)
    assert causes(request(kernel), MS) == [("preempted", "hog", 25), ("preempted", "compactor", 5)]


def test_a_waker_that_comes_before_the_sleep_is_remembered(kernel):
    kernel.at(12, 1, "sched_waking", b"worker", 7, 0)
    kernel.block(13, 0, "futex")
    kernel.at(20, 0, "sched_wakeup", b"worker", 7, 0, flags=HARD_IRQ)
    kernel.resume(20, 0, 7)
    assert causes(request(kernel), MS) == [("running", "worker", 33), ("woken", "compactor", 7)]


def test_a_span_that_changes_threads_is_its_enders_time(kernel):
    kernel.block(2, 1, "futex")
    kernel.wake(30, 0, 8, on=1)
    kernel.resume(30, 1, 8)
    kernel.with_program(begin(10, "job:run", span_id=1), end(50, "job:run", tid=8, span_id=1))
    (answer,) = why()
    assert (answer["tid"], answer["end_tid"]) == (7, 8)
    assert shares(answer, MS) == {"running": 20, "blocked": 20}
    assert causes(answer, MS) == [("woken", "worker", 20)]


def test_what_began_long_before_the_window_is_still_known(kernel):
    """The events before the span are more than `why` must read."""
    kernel.run(2, 2, 9)
    for step in range(3000):
        kernel.at(9 + step / 4000, 2, "done", 0)
    kernel.block(12, 0, "futex")
    kernel.wake(43, 1, 7, on=0)
    kernel.resume(44, 0, 7)
    (cause,) = request(kernel, *compaction(1, 44))["causes"]
    assert (cause["comm"], cause["span"], cause["ns"]) == ("compactor", "db:compact", 31 * MS)


def under_a_host(kernel, sync):
    """`kernel` becomes a guest, whose CPU 0 loses its core from 15 to 35 ms."""
    host = Kernel({900: "vcpu0", 901: "vcpu1", 66: "backup"})
    for cpu in (0, 1):
        host.run(0.5, cpu, 900 + cpu)
        host.at(0.5, cpu, "kvm_entry", cpu)
    host.at(14, 0, "kvm_exit", 0)
    host.run(15, 0, 66)
    host.run(35, 0, 900)
    host.at(36, 0, "kvm_entry", 0)
    host.with_program()
    kernel.finish()
    streams = {0: [item._replace(ts=item.ts * MS) for item in REQUEST]}
    add_peer("trace.weft", "vm", streams, kernel, sync=sync, vcpu_threads=[900, 901])


def test_the_host_task_that_had_the_core_is_named(kernel):
    kernel.tick(13, 37, 0)
    under_a_host(kernel, measured([(0, 0)]))
    (answer,) = why()
    assert shares(answer, MS) == {"stolen": 20, "interrupted": 4, "running": 16}
    stolen = {"kind": "stolen", "host": "db1", "comm": "backup", "tid": 66, "ns": 20 * MS}
    assert answer["host"] == "vm" and answer["causes"][0] == stolen | {"evidence": "traced"}
    assert "stalled 20.0 ms, its vCPU's core stolen by backup-66 on db1" in said()


def test_a_chain_leads_out_of_the_guest():
    kernel = Kernel(NAMES)
    kernel.run(1, 0, 8)
    kernel.run(1, 1, 7)
    kernel.block(12, 1, "futex")
    kernel.wake(37, 0, 7, on=1)
    kernel.resume(37, 1, 7)
    under_a_host(kernel, measured([(0, 0)]))
    (answer,) = why()
    assert shares(answer, MS) == {"running": 15, "blocked": 25}
    assert causes(answer, MS) == [("stolen", "backup", 20), ("woken", "compactor", 5)]


def test_a_host_is_not_consulted_after_its_last_event(kernel):
    host = Kernel({900: "vcpu0", 66: "backup"})
    host.run(0.5, 0, 900)
    host.run(15, 0, 66)
    host.finish(write_recording("trace.weft", has_kernel=True) / "kernel.dat", ms=20)
    kernel.finish()
    streams = {0: [item._replace(ts=item.ts * MS) for item in REQUEST]}
    add_peer("trace.weft", "vm", streams, kernel, sync=measured([(0, 0)]), vcpu_threads=[900])
    assert shares(why()[0], MS) == {"running": 35, "stolen": 5}
    assert "stolen time is counted with the rest" in said()


def test_a_host_on_another_clock_is_not_consulted(kernel):
    under_a_host(kernel, unmeasured())
    (answer,) = why()
    assert shares(answer, MS) == {"running": 40} and answer["unsynchronised"]
    assert "stolen time is counted with the rest" in said()


def test_a_thread_and_a_range_in_a_plain_file(kernel):
    kernel.block(12, 0, "futex")
    kernel.wake(43, 1, 7, on=0)
    kernel.resume(45, 0, 7)
    kernel.finish()
    (answer,) = why("--tid", 7, "--from", "20ms", "--to", "30ms")
    assert (answer["name"], answer["ts"], shares(answer, MS)) == (None, 20 * MS, {"blocked": 10})
    assert causes(answer, MS) == [("woken", "compactor", 10)]
    (life,) = why("--tid", "db1:7")
    assert shares(life, MS) == {"running": 966, "runnable": 2, "blocked": 31}
    for typed in ("worker-7", "db1:worker-7", "kworker/0:1-7"):
        assert why("--tid", typed) == [life]
    weft("why", "--tid=-7", status=2)
    assert "--tid" in weft("why", Kernel(NAMES).finish("idle.dat"), status=1).stderr
    assert "names thread 99" in weft("why", "--tid", 99, status=1).stderr
    assert "Did you mean db1?" in weft("why", "--tid", "db2:7", status=2).stderr


def test_any_range_of_a_random_schedule_has_the_shares_that_were_dealt():
    chance = random.Random(1)
    kernel = Kernel(NAMES)
    states = {tid: "runnable" for tid in NAMES}
    history = []
    for ms in range(1, 900):
        cpu, tid = chance.randrange(2), chance.choice(list(NAMES))
        if states[tid] == "blocked":
            kernel.wake(ms, cpu, tid, on=chance.randrange(2))
            states[tid] = "runnable"
        elif states[tid] == "runnable":
            sleeps = chance.random() < 0.5
            states[kernel.current[cpu]] = "blocked" if sleeps else "runnable"
            kernel.run(ms, cpu, tid, ASLEEP if sleeps else 0)
            states[tid] = "running"
        for step in range(10):
            kernel.at(ms + step / 10, 1, "done", 0)
        history.append(dict(states))
    kernel.finish()
    for tid in NAMES:
        first, last = sorted(chance.sample(range(1, 900), 2))
        dealt = [then[tid] for then in history[first - 1 : last - 1]]
        (answer,) = why("--tid", tid, "--from", f"{first}ms", "--to", f"{last}ms")
        assert shares(answer, MS) == {state: dealt.count(state) for state in dealt}


def longest_sleep(lines):
    """Worked out from `report`: the thread, when it slept, and when it was woken and ran again."""
    asleep, woken, sleeps = {}, {}, []
    for line in lines:
        fields = {key.replace("tid", "pid"): value for key, value in line["fields"].items()}
        if line["name"].endswith("sched_switch"):
            if (tid := fields["next_pid"]) in woken and tid in asleep:
                sleeps.append((tid, asleep.pop(tid), woken.pop(tid), line["ts"]))
            woken.pop(fields["prev_pid"], None)
            if fields["prev_state"] == 1:
                asleep[fields["prev_pid"]] = line["ts"]
        elif line["name"].endswith(("sched_waking", "sched_wakeup")) and fields["pid"] in asleep:
            woken.setdefault(fields["pid"], line["ts"])
    return max(sleeps, key=lambda sleep: sleep[2] - sleep[1])


@needs_samples
@pytest.mark.parametrize(
    "sample",
    [
        "recorded/sched-v6.dat",
        "recorded/sched-v7-zstd.dat",
        "ctf1/tc-scp_src",
        "ctf1/tc-perf-taskset2",
    ],
)
def test_other_tools_traces(sample):
    path = SAMPLES / sample
    tid, slept, woken, ran = longest_sleep(events("-F", "sched_switch,sched_wak*", path))
    (answer,) = why("--tid", tid, "--from", f"{slept}ns", "--to", f"{ran}ns", path)
    assert shares(answer) == {"blocked": woken - slept, "runnable": ran - woken}
    assert sum(cause["ns"] for cause in answer["causes"]) >= woken - slept
