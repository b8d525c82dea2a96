"""Throttling, page faults, waits for memory and queues, in `why` and in all that shows stalls."""

import pytest
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from profile_support import profile, totals
from scripted_kernel import ASLEEP, HARD_IRQ, MS, ON_DISK, SOFT_IRQ, Kernel
from support import weft
from timelines import begin, end
from viewing import viewing
from why_support import NAMES, causes, kernel_fixture, request, said, why  # noqa: F401

QUEUE, OTHER_QUEUE = 0xA000, 0xB000
IDLE = 0x80  # the state of a kernel's worker that has nothing to do


def first_cause(answer):
    cause = answer["causes"][0]
    return cause["kind"], cause["ns"] / MS, cause["evidence"], cause.get("limit")


def throttle_worker(kernel, unthrottled=QUEUE):
    """The hog has the CPU from 12 to 42 ms, and the quota is renewed at 37 ms."""
    kernel.at(12, 0, "throttle_cfs_rq", QUEUE)
    kernel.run(12, 0, 10)
    kernel.at(37, 1, "unthrottle_cfs_rq", unthrottled, flags=HARD_IRQ)
    kernel.run(42, 0, 7)


def test_a_quota_is_named_though_a_bystander_has_the_cpu_throughout(kernel):
    throttle_worker(kernel)
    answer = request(kernel)
    assert causes(answer, MS) == [("throttled", "worker", 25), ("preempted", "hog", 5)]
    assert first_cause(answer) == ("throttled", 25, "traced", "quota")
    assert "throttled by its cgroup's CPU quota" in said()
    assert totals(profile(), "preempted")["preempted", "R", 7] == (1, 30 * MS)


def test_a_thread_that_runs_before_the_quota_is_renewed_was_not_throttled(kernel):
    throttle_worker(kernel, OTHER_QUEUE)
    assert causes(request(kernel), MS) == [("preempted", "hog", 30)]


@pytest.mark.parametrize("pid, kind, ms", [(7, "throttled", 35), (9, "preempted", 35.5)])
def test_a_throttle_holds_back_the_threads_of_the_same_process(kernel, pid, kind, ms):
    kernel.block(2, 0, "futex", then=9)
    kernel.at(5, 0, "throttle_cfs_rq", QUEUE)
    kernel.run(5, 0, 10)
    kernel.wake(10, 1, 7, on=0)
    kernel.at(45, 1, "unthrottle_cfs_rq", QUEUE, flags=HARD_IRQ)
    kernel.resume(45.5, 0, 7)
    kernel.list_processes({7: 7, 9: pid, 10: 10})
    assert first_cause(request(kernel))[:3] == (kind, ms, "traced")


def test_a_thread_may_be_throttled_as_it_wakes(kernel):
    kernel.block(2, 0, "futex", then=10)
    kernel.at(10, 1, "sched_waking", b"worker", 7, 0)
    kernel.at(10, 1, "throttle_cfs_rq", QUEUE)
    kernel.at(10, 1, "sched_wakeup", b"worker", 7, 0)
    kernel.at(45, 1, "unthrottle_cfs_rq", QUEUE, flags=HARD_IRQ)
    kernel.resume(45.5, 0, 7)
    assert first_cause(request(kernel)) == ("throttled", 35, "traced", "quota")


def test_a_migration_that_was_not_recorded_is_no_throttling(kernel):
    kernel.at(5, 2, "sched_migrate_task", b"hog", 10, 0)
    kernel.run(12, 0, 10)
    kernel.run(37, 0, 0, ASLEEP)
    kernel.run(42, 1, 7)
    assert causes(request(kernel), MS) == [("preempted", "hog", 25)]


@pytest.mark.parametrize(
    "hog, expected",
    [(120, ("throttled", 30, "traced", "real-time")), (10, ("preempted", 30, "traced", None))],
)
def test_only_its_limit_makes_a_real_time_thread_give_way_to_a_normal_one(hog, expected):
    kernel = Kernel(NAMES, priorities={7: 50, 10: hog})
    kernel.run(1, 0, 7)
    kernel.run(12, 0, 10)
    kernel.run(42, 0, 7)
    assert first_cause(request(kernel)) == expected


def fault(kernel, since, until, every_us, page_bits=0xF000):
    for us in range(round(since * 1000), round(until * 1000) + 1, every_us):
        kernel.at(us / 1000, 0, "page_fault_user", page_bits)


@pytest.mark.parametrize(
    "every_us, page_bits, call_us, is_faults",
    [
        (25, 0xF000, 0.1, True),
        (25, 0x3000, 0.1, False),  # these are all the faults, and not one in 16
        (250, 0xF000, 0.1, False),
        (250, 0xF000, 2, True),  # on so slow a machine, faults take that long
    ],
)
def test_minor_faults_get_the_time_only_if_they_can_fill_it(
    kernel, every_us, page_bits, call_us, is_faults
):
    for n in range(40):
        kernel.enter(2 + n / 10, 0, "read")
        kernel.leave(2 + n / 10 + call_us / 1000, 0)
    fault(kernel, 12, 42, every_us, page_bits)
    answer = request(kernel)
    assert causes(answer, MS) == [
        ("faults", "worker", 30) if is_faults else ("running", "worker", 40)
    ]
    assert answer["causes"][0].get("major") is (False if is_faults else None)
    assert ("probably in minor page faults" in said()) == is_faults


@pytest.mark.parametrize("ticks, faults_ms", [([41], 30), ([20, 41], 2), ([20], 2)])
def test_a_pause_in_the_faults_is_theirs_only_if_the_first_tick_ends_it(kernel, ticks, faults_ms):
    fault(kernel, 11, 12, 25)
    for ms in ticks:
        kernel.tick(ms - 1, ms, 0)
    fault(kernel, 41, 42, 25)
    assert ("faults", "worker", faults_ms) in causes(request(kernel), MS)


def stall_for_memory(kernel, event):
    kernel.enter(5, 0, "read")
    kernel.leave(5, 0)
    kernel.at(12, 0, f"{event}_begin")
    kernel.run(20, 0, 0, ON_DISK)
    kernel.tick(30, 30, 0, wakes=7)
    kernel.run(30, 0, 7)
    kernel.at(42, 0, f"{event}_end")


@pytest.mark.parametrize(
    "event, kind", [("mm_vmscan_direct_reclaim", "reclaim"), ("mm_compaction", "compaction")]
)
def test_a_stall_for_memory_has_its_running_and_its_sleeping(kernel, event, kind):
    stall_for_memory(kernel, event)
    assert causes(request(kernel), MS) == [(kind, "worker", 30)]
    assert totals(profile(), "stall") == {("stall", kind, 7): (1, 30 * MS)}


def test_a_stall_whose_ends_are_not_recorded_is_not_believed(kernel):
    kernel.at(12, 0, "mm_compaction_begin")
    assert causes(request(kernel), MS) == [("running", "worker", 40)]


def test_a_deep_sleep_that_times_out_is_no_page_fault(kernel):
    kernel.enter(5, 0, "read")
    kernel.leave(5, 0)
    kernel.run(12, 0, 0, ON_DISK)
    kernel.at(42, 0, "softirq_entry", 1)
    kernel.wake(42, 0, 7, on=0, flags=SOFT_IRQ)
    kernel.at(42, 0, "softirq_exit", 1)
    kernel.run(42, 0, 7)
    assert causes(request(kernel), MS) == [("blocked", "worker", 30)]


def complete_request(kernel, ms, wakes):
    kernel.at(ms, 2, "local_timer_entry", flags=HARD_IRQ)
    kernel.at(ms, 2, "block_rq_complete", 8 << 20, flags=HARD_IRQ)
    kernel.wake(ms, 2, wakes, on=2, flags=HARD_IRQ)
    kernel.at(ms, 2, "local_timer_exit", flags=HARD_IRQ)
    kernel.run(ms, 2, wakes)


@pytest.mark.parametrize(
    "comm, leaving, expected",
    [
        ("kworker/2:1", IDLE, ("blocked", "worker", "8,0")),
        ("jbd2/sda-8", ON_DISK, ("blocked", "worker", "8,0")),
        ("backup", ON_DISK, ("woken", "backup", None)),
    ],
)
def test_the_kernels_thread_that_passes_on_a_disks_answer_is_no_cause(
    kernel, comm, leaving, expected
):
    kernel.names[9] = comm
    kernel.run(2, 2, 9)
    kernel.run(3, 2, 0, leaving)
    kernel.enter(11, 0, "fsync")
    kernel.run(12, 0, 0, ON_DISK)
    complete_request(kernel, 41, wakes=9)
    kernel.wake(42, 2, 7, on=0)
    kernel.resume(42.5, 0, 7)
    (cause,) = request(kernel)["causes"]
    assert (cause["kind"], cause["comm"], cause.get("device")) == expected


@needs_perfetto
def test_the_profile_the_viewer_and_perfetto_show_the_same_stalls(kernel):
    kernel.enter(5, 0, "read")
    kernel.leave(5, 0)
    fault(kernel, 6, 6.025, 25)
    throttle_worker(kernel)
    kernel.run(43, 0, 0, ON_DISK)
    complete_request(kernel, 47, wakes=7)
    request(kernel)
    stalls = {
        "minor faults": (6 * MS, 25_000),
        "throttled": (12 * MS, 25 * MS),
        "major fault": (43 * MS, 4 * MS),
    }
    pairs = [pair for pair in profile()["pairs"] if pair["kind"] == "stall" and pair["tid"] == 7]
    assert {pair["name"]: (pair["max_ts"], pair["total_ns"]) for pair in pairs} == stalls

    weft("export", "--format", "perfetto", "-o", "out")
    slices = [piece for piece in load("out")[0].slices if piece.name in stalls]
    assert {piece.name: (piece.ts, piece.duration) for piece in slices} == stalls

    with viewing() as viewer:
        track = viewer.track(tid=7)
        lanes = viewer.window([track])["items"]
        drawn = [item for lane, items in lanes.items() if lane[1] == "stalls" for item in items]
        assert {item.name: (viewer.origin + item.begin, item.duration) for item in drawn} == stalls
        assert viewer.click(track, "stalls", 20 * MS, row=1)["name"] == "throttled"


def served(since, until, request_id, step="front:handle"):
    """The compactor ends a request that the worker began."""
    return [
        begin(since, step, tid=8),
        end(until, step, tid=8),
        end(until, "http:request", tid=8, span_id=request_id),
    ]


def third_request(kernel, *events):
    asked = [begin(7 + n, "http:request", span_id=n, id=n) for n in (1, 2, 3)]
    kernel.with_program(*asked, *events)
    return why("-F", "http:request: id == 3")[0]


def test_a_request_does_not_get_the_spans_of_those_ahead_of_it(kernel):
    answer = third_request(kernel, *served(10, 28, 1), *served(28, 46, 2), *served(46, 50, 3))
    assert first_cause(answer) == ("queued", 36, "inferred", None)
    assert [(child["count"], child["ns"]) for child in answer["children"]] == [(1, 4 * MS)]
    assert "queued 36.0 ms (inferred); compactor-8 was serving 2 other requests" in said(
        "-F", "http:request: id == 3"
    )


def test_one_wait_that_holds_up_a_queue_is_its_cause(kernel):
    kernel.block(11, 1, "futex")
    kernel.wake(41, 0, 8, on=1)
    kernel.resume(41.5, 1, 8)
    answer = third_request(kernel, *served(10, 42, 1), *served(42, 46, 2), *served(46, 50, 3))
    assert causes(answer, MS) == [("woken", "worker", 30), ("queued", "compactor", 6)]


def test_a_batch_is_no_queue(kernel):
    batch = served(10, 46, 1, "db:commit")
    answer = third_request(kernel, *batch, *served(46, 48, 2), *served(48, 50, 3))
    assert causes(answer, MS) == [("running", "compactor", 40)]
