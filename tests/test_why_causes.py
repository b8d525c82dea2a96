"""`weft why` does not blame what only happened to be there: an interrupted thread, the interrupt
that ends a wait, or an idle CPU."""

import struct

import pytest
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from scripted_kernel import ASLEEP, HARD_IRQ, MS, ON_DISK, SOFT_IRQ, Kernel
from scripted_lttng import FIELDS, switch, write_lttng
from support import weft
from why_support import causes, kernel_fixture, request, said, shares, why  # noqa: F401

STACK = ["__schedule", "pipe_read", "vfs_read"]


def a_wait(call, result, before=(), after=()):
    """The server sleeps for 50 ms, and is woken while the indexer has the CPU."""
    return [
        switch(1, 0, 0, 10),
        (2, f"syscall_entry_{call}"),
        switch(2, 10, 1, 20),
        *before,
        (52, "sched_waking", "server", 10, 0),
        *after,
        switch(52, 20, 0, 10),
        (53, f"syscall_exit_{call}", result),
        switch(54, 10, 1, 20),
    ]


def first_cause(*arguments):
    cause = why(*arguments)[0]["causes"][0]
    return cause["kind"], cause["comm"], cause["ns"] / MS, cause["evidence"]


IN_TIMER = [(52, "timer_hrtimer_expire_entry")], [(52, "timer_hrtimer_expire_exit")]


def test_a_timers_own_events_clear_the_thread_that_it_interrupted():
    trace = write_lttng([a_wait("poll", 0, *IN_TIMER)])
    assert first_cause("--tid", 10, trace) == ("irq", "timer", 50, "traced")


def test_a_timer_that_is_over_wakes_nobody():
    trace = write_lttng([a_wait("poll", 1, IN_TIMER[0] + IN_TIMER[1])])
    assert first_cause("--tid", 10, trace) == ("woken", "indexer", 50, "traced")


@needs_perfetto
def test_the_export_gives_a_timers_wake_up_to_no_thread():
    weft("export", "--format", "perfetto", "-o", "out", write_lttng([a_wait("poll", 0, *IN_TIMER)]))
    assert {event.tid for event in load("out")[0].kernel if event.name == "sched_waking"} == {0}


@pytest.mark.parametrize(
    "call, result, kind, comm",
    [
        ("poll", 0, "irq", "timer"),
        ("futex", -110, "irq", "timer"),
        ("poll", 1, "woken", "indexer"),
        ("futex", 0, "woken", "indexer"),
    ],
)
def test_without_interrupts_the_result_tells_or_the_doubt_is_stated(call, result, kind, comm):
    trace = write_lttng([a_wait(call, result)], fields=FIELDS)
    assert first_cause("--tid", 10, trace) == (kind, comm, 50, "inferred")
    assert first_cause("--tid", 10, "--to", "12ms", trace) == (kind, comm, 10, "inferred")
    text = said("--tid", 10, trace)
    assert "probably woken by" in text
    assert ("does not show every interrupt" in text) == (kind == "woken")


def test_only_a_calls_last_sleep_has_timed_out():
    earlier = [(12, "sched_waking", "server", 10, 0), switch(12, 20, 0, 10), switch(12, 10, 1, 20)]
    (answer,) = why("--tid", 10, write_lttng([a_wait("poll", 0, earlier)], fields=FIELDS))
    assert causes(answer, MS) == [("irq", "timer", 40), ("woken", "indexer", 10)]


@pytest.mark.parametrize(
    "call, interrupt, waker",
    [
        ("write", None, "compactor"),
        ("write", "tick", "compactor"),
        ("write", b"arch_timer", "compactor"),
        ("write", b"eth0", "NET_RX"),
        ("fsync", "tick", "NET_RX"),
    ],
)
def test_a_packet_over_loopback_is_its_senders(kernel, call, interrupt, waker):
    kernel.tick(2, 3, 1)
    kernel.block(10, 0, "read")
    kernel.enter(39, 1, call)
    if interrupt == "tick":
        kernel.tick(40, 40, 1)
    elif interrupt:
        kernel.at(40, 1, "irq_handler_entry", 24, interrupt, flags=HARD_IRQ)
        kernel.at(40, 1, "irq_handler_exit", 24, flags=HARD_IRQ)
    kernel.at(40, 1, "softirq_entry", 3)
    kernel.wake(40, 1, 7, on=0, flags=SOFT_IRQ)
    kernel.at(40, 1, "softirq_exit", 3)
    kernel.resume(41, 0, 7)
    assert [cause[1:] for cause in causes(request(kernel), MS)] == [(waker, 30)]


def wait_for_disk(kernel, leaving=ON_DISK, is_traced=True):
    kernel.run(12, 0, 0, leaving)
    kernel.at(42, 1, "local_timer_entry", flags=HARD_IRQ)
    if is_traced:
        kernel.at(42, 1, "block_rq_complete", 254 << 20 | 16, flags=HARD_IRQ)
    kernel.wake(42, 1, 7, on=0, flags=HARD_IRQ)
    kernel.at(42, 1, "local_timer_exit", flags=HARD_IRQ)
    kernel.run(42.5, 0, 7)
    (cause,) = request(kernel)["causes"]
    assert cause.pop("ns") == 30 * MS and cause.pop("host") == "db1"
    return cause


WORKER = {"comm": "worker", "tid": 7, "evidence": "traced"}


@pytest.mark.parametrize("device", [{}, {"device": "254,16"}])
def test_the_interrupt_that_ends_a_wait_for_the_disk_is_not_its_cause(kernel, device):
    kernel.enter(5, 0, "read")
    kernel.leave(5, 0)
    kernel.enter(11, 0, "fsync")
    expected = WORKER | {"kind": "blocked", "syscall": "fsync"} | device
    assert wait_for_disk(kernel, is_traced=bool(device)) == expected
    assert ("waiting for disk 254,16" in said()) == bool(device)


def test_a_sleep_that_ends_along_with_a_request_is_not_the_disks(kernel):
    kernel.enter(11, 0, "clock_nanosleep")
    assert wait_for_disk(kernel, ASLEEP)["comm"] == "local_timer"


@pytest.mark.parametrize("proof", ["fault", "disk", None])
def test_a_wait_for_the_disk_in_no_system_call_is_a_major_fault(kernel, proof):
    kernel.enter(5, 0, "read")
    kernel.leave(5, 0)
    if proof == "fault":
        kernel.at(11, 0, "page_fault_user", 0)
    fault = {"kind": "faults", "major": True, "evidence": "traced" if proof else "inferred"}
    device = {"device": "254,16"} if proof == "disk" else {}
    assert wait_for_disk(kernel, is_traced=proof == "disk") == WORKER | fault | device
    assert "in major page faults" in said() and ("probably" in said()) == (proof is None)


def test_without_system_calls_an_earlier_fault_proves_nothing(kernel):
    kernel.at(11, 0, "page_fault_user", 0)
    assert wait_for_disk(kernel)["kind"] == "blocked"


def test_a_thread_that_leaves_its_cpu_to_the_idle_task_is_throttled(kernel):
    kernel.run(12, 0, 0)
    kernel.run(20, 0, 10)
    kernel.run(42, 0, 7, ASLEEP)
    assert shares(request(kernel), MS) == {"running": 10, "runnable": 30}
    assert first_cause() == ("throttled", "worker", 30, "inferred")
    assert "throttled by a CPU quota or the real-time limit (inferred" in said()


@pytest.mark.parametrize("has_migrations", [True, False])
def test_a_bystander_that_takes_the_cpu_first_does_not_hide_it(kernel, has_migrations):
    if has_migrations:
        kernel.at(5, 2, "sched_migrate_task", b"hog", 10, 0)
    kernel.run(12, 0, 10)
    kernel.run(37, 0, 0, ASLEEP)
    kernel.run(42, 0, 7)
    expected = ("throttled", "worker", 30) if has_migrations else ("preempted", "hog", 25)
    assert causes(request(kernel), MS) == [expected]


def test_a_throttled_holder_passes_the_blame_on(kernel):
    kernel.block(10, 0, "futex")
    kernel.run(12, 1, 0)
    kernel.run(47, 1, 8)
    kernel.wake(48, 1, 7, on=0)
    kernel.resume(48.5, 0, 7)
    assert causes(request(kernel), MS) == [
        ("throttled", "compactor", 35),
        ("woken", "compactor", 3),
    ]


def test_a_cpu_that_idles_after_the_thread_has_moved_shows_no_throttling(kernel):
    kernel.run(12, 0, 10)
    kernel.at(17, 2, "sched_migrate_task", b"worker", 7, 1)
    kernel.run(18, 0, 0, ASLEEP)
    kernel.run(42, 1, 7)
    assert causes(request(kernel), MS) == [("preempted", "compactor", 25), ("preempted", "hog", 5)]


def test_a_cpu_that_is_slow_to_wake_shows_no_throttling(kernel):
    kernel.at(5, 2, "sched_migrate_task", b"hog", 10, 0)
    kernel.block(12, 0, "futex", then=10)
    kernel.at(20, 1, "sched_waking", b"worker", 7, 0)
    kernel.run(20, 0, 0, ASLEEP)
    kernel.at(30, 0, "sched_wakeup", b"worker", 7, 0, flags=HARD_IRQ)
    kernel.resume(32, 0, 7)
    assert causes(request(kernel), MS) == [("woken", "compactor", 8)]


def test_a_wait_has_the_stacks_that_ftrace_recorded():
    symbols = "".join(f"{0x1000 * n:016x} T {name}\n" for n, name in enumerate(STACK, 1))
    kernel = Kernel({7: "worker"}, kallsyms=symbols + f"{0x9000:016x} T _etext\n")
    kernel.run(1, 0, 7)
    kernel.enter(10, 0, "read")
    kernel.run(10, 0, 0, ASLEEP)
    kernel.current[0] = 7
    kernel.at(10, 0, "kernel_stack", 3, struct.pack("<3Q", 0x1004, 0x2004, 0x3004))
    kernel.at(10, 0, "user_stack", 7, struct.pack("<Q", 0x404))
    kernel.current[0] = 0
    kernel.tick(90, 91, 0, wakes=7)
    kernel.resume(91, 0, 7)
    kernel.finish()
    cause = why("--tid", 7, "--from", 0.01, "--to", 0.095)[0]["causes"][0]
    assert [frame["function"] for frame in cause["stack"]] == [*STACK[1:], "0x404"]
