"""`report --profile` on traces whose every time is chosen."""

import random

import pytest
from dat_builder import CPUSTAT, HOOK, Lost
from profile_support import D, FUNCTIONS, IDLE, PREEMPTED, S, ZOMBIE, Kernel, only, profile, totals
from support import weft
from timelines import Loss, begin, end, event, thread, write_recording

DISK = "disk:issue,sector/disk:done,sector"


def test_a_sleep_and_its_wake_up_pair_across_cpus():
    kernel = Kernel()
    kernel.switch(1000, 7, D, 0)
    kernel.wake(5900, 7, "sched_waking", cpu=1, pid=8)
    kernel.wake(6000, 7, cpu=1, pid=8)
    kernel.switch(6300, 8, PREEMPTED, 7, cpu=1)
    kernel.switch(7000, 0, 0, 8)
    result = kernel.profile()
    assert totals(result) == {
        ("blocked", "D", 7): (1, 5000),
        ("wakeup", "woken", 7): (1, 300),
        ("preempted", "R", 8): (1, 700),
    }
    assert {**result, "pairs": result["pairs"][0]} == {
        "events": 5,
        "lost": 0,
        "gaps": 0,
        "dropped": 0,
        "pairs": {
            **{"kind": "wakeup", "name": "woken", "host": "box", "tid": 7, "comm": "t7"},
            **{"count": 1, "total_ns": 300, "p50_ns": 300, "p99_ns": 300, "max_ns": 300},
            **{"max_ts": 6000, "histogram": [[256, 1]], "stacks": []},
        },
    }


@pytest.mark.parametrize(
    "release, state, kind, name",
    [
        ("6.12.0", S, "blocked", "S"),
        ("6.12.0", IDLE, "blocked", "I"),
        ("6.12.0", 0, "preempted", "R"),
        ("4.9.0", 0x402, "blocked", "I"),
        ("4.9.0", 0x82, "blocked", "D"),
        ("4.9.0", 0x800, "preempted", "R"),
        ("3.10.1", 0x200, "blocked", "P"),
        ("3.6.11", 0x200, "preempted", "R"),
    ],
)
def test_states_of_old_and_new_kernels(release, state, kind, name):
    kernel = Kernel(f"Linux box {release} x86_64")
    kernel.switch(100, 7, state, 0)
    kernel.switch(350, 0, 0, 7)
    assert totals(kernel.profile()) == {(kind, name, 7): (1, 250)}


def test_waking_stands_in_for_a_wakeup_that_is_not_recorded():
    kernel = Kernel()
    kernel.switch(100, 7, S, 0)
    kernel.wake(500, 7, "sched_waking", pid=0)
    kernel.switch(530, 0, 0, 7)
    assert totals(kernel.profile()) == {
        ("blocked", "S", 7): (1, 400),
        ("wakeup", "woken", 7): (1, 30),
    }


def test_waking_a_task_that_is_not_asleep_starts_nothing():
    kernel = Kernel()
    kernel.switch(100, 7, PREEMPTED, 8)
    kernel.wake(200, 7, pid=8)
    kernel.switch(500, 8, S, 7)
    assert totals(kernel.profile()) == {("preempted", "R", 7): (1, 400)}


@pytest.mark.parametrize("dead", [ZOMBIE, 0x40])
def test_a_reused_number_is_another_task(dead):
    kernel = Kernel()
    kernel.at(10, "sys_enter", 0)
    kernel.at(30, "sys_exit", 0)
    kernel.at(40, "sys_enter", 0)
    kernel.switch(100, 7, dead, 8, comm=b"old")
    kernel.wake(900, 7, "sched_wakeup_new", pid=8)
    kernel.switch(950, 8, S, 7)
    kernel.at(960, "sys_exit", 0)
    found = [(p["comm"], p["name"], p["total_ns"]) for p in kernel.profile()["pairs"]]
    assert found == [("old", "read", 20), ("t7", "new", 50)]


def test_tasks_that_have_ended_keep_their_figures_and_count_in_the_sum():
    kernel = Kernel()
    for tid, time, durations in [(7, 0, [10, 900, 30]), (8, 10**4, [20]), (7, 10**5, [40])]:
        for i, duration in enumerate(durations):
            kernel.at(time + 1000 * i, "sys_enter", 0, pid=tid)
            kernel.at(time + 1000 * i + duration, "sys_exit", 0, pid=tid)
        if time == 0:
            kernel.switch(5000, 7, ZOMBIE, 0)
    keys = "tid", "count", "total_ns", "p50_ns", "max_ns", "histogram"
    assert [[pair[key] for key in keys] for pair in kernel.profile()["pairs"]] == [
        [7, 3, 940, 30, 900, [[8, 1], [16, 1], [512, 1]]],
        [7, 1, 40, 40, 40, [[32, 1]]],
        [8, 1, 20, 20, 20, [[16, 1]]],
    ]
    lines = weft("report", "--profile", "trace.dat").stdout.split("\n")
    sums = " ".join(lines[lines.index("All tasks") + 2].split())
    assert sums == "syscall read 5 1.00 us 30 ns 900 ns 900 ns 0.000001000 |# : |"


@pytest.mark.parametrize(
    "uname, name",
    [
        ("Linux box 6.1.0 x86_64", "uname"),
        ("Linux box 6.1.0 aarch64", "read"),
        ("Linux box 6.1.0 i686", "dup2"),
        ("Linux box 6.1.0 vax", "63"),
        (None, "63"),
    ],
)
def test_system_calls_are_named_for_the_traced_machine(uname, name):
    kernel = Kernel(uname)
    kernel.at(100, "sys_enter", 63)
    kernel.at(170, "sys_exit", 63, cpu=1)
    assert totals(kernel.profile()) == {("syscall", name, 7): (1, 70)}


@pytest.mark.parametrize(
    "names, total",
    [
        ("sys_enter_read sys_enter sys_exit_read sys_exit", 20),
        ("sys_enter sys_enter_read sys_exit sys_exit_read", 20),
        ("sys_enter_read sys_exit_read", 10),
    ],
)
def test_a_call_that_is_recorded_twice_counts_once(names, total):
    kernel = Kernel()
    for i, name in enumerate(names.split() * 3):
        kernel.at(10 * i, name, 0)
    assert totals(kernel.profile()) == {("syscall", "read", 7): (3, 3 * total)}


def test_numbers_of_all_ones():
    kernel = Kernel()
    for time, entered, left in [(100, 15, -1), (200, -1, -1), (300, 10**6, 10**6)]:
        kernel.at(time, "sys_enter", entered)
        kernel.at(time + 5, "sys_exit", left)
    kernel.at(400, "funcgraph_entry", -1, 0)
    kernel.at(403, "funcgraph_exit", -1, 0)
    assert sorted(totals(kernel.profile()).values()) == [(1, 3), (2, 10)]
    assert only(kernel.profile(), kind="syscall")["name"] == "unknown"


def test_interrupts_nest_and_stay_on_their_cpu():
    kernel = Kernel()
    kernel.at(100, "local_timer_entry")
    kernel.at(110, "softirq_raise", 1)
    kernel.at(115, "softirq_raise", 1)
    kernel.at(120, "local_timer_exit")
    kernel.at(150, "softirq_entry", 1, pid=9)
    kernel.at(160, "irq_handler_entry", 25, b"eth0", pid=9)
    kernel.at(161, "irq_handler_entry", 25, b"eth0", pid=0, cpu=1)
    kernel.at(163, "irq_handler_exit", 25, pid=0, cpu=1)
    kernel.at(167, "irq_handler_exit", 25, pid=9)
    kernel.at(250, "softirq_exit", 1, pid=9)
    assert totals(kernel.profile()) == {
        ("irq", "local_timer", 7): (1, 20),
        ("softirq_wait", "TIMER", 7): (1, 40),
        ("softirq", "TIMER", 9): (1, 100),
        ("irq", "25 eth0", 9): (1, 7),
        ("irq", "25 eth0", 0): (1, 2),
    }


def test_a_soft_interrupt_may_outlive_the_task_that_raised_it():
    kernel = Kernel()
    kernel.at(100, "softirq_raise", 9)
    kernel.at(110, "softirq_entry", 9)
    kernel.at(200, "softirq_raise", 9)
    kernel.switch(210, 7, ZOMBIE, 0)
    kernel.at(230, "softirq_entry", 9, pid=0)
    assert totals(kernel.profile()) == {
        ("softirq_wait", "RCU", 7): (1, 10),
        ("softirq_wait", "RCU", None): (1, 30),
    }


def test_calls_nest_recurse_and_follow_their_task():
    kernel = Kernel()
    alpha, beta = FUNCTIONS["alpha"], FUNCTIONS["beta"]
    kernel.at(5, "funcgraph_exit", beta, 0)
    kernel.at(10, "funcgraph_entry", alpha, 0)
    kernel.stack(19, "beta", "gamma")
    kernel.at(20, "funcgraph_entry", alpha, 1)
    kernel.at(30, "funcgraph_entry", beta, 2)
    kernel.at(35, "funcgraph_entry", beta, 0, pid=8)
    kernel.at(70, "funcgraph_exit", beta, 2, cpu=1)
    kernel.at(80, "funcgraph_exit", alpha, 1, cpu=1)
    kernel.at(110, "funcgraph_exit", alpha, 0, cpu=1)
    result = kernel.profile()
    assert totals(result) == {("function", "alpha", 7): (2, 160), ("function", "beta", 7): (1, 40)}
    stacks = only(result, name="alpha")["stacks"]
    assert stacks == [{"count": 1, "total_ns": 60, "frames": ["beta", "gamma"]}]


def test_stacks_go_to_the_start_before_them():
    kernel = Kernel()
    for time, sleep, caller in [(1000, 100, "beta"), (2000, 500, "gamma"), (3000, 200, "beta")]:
        kernel.switch(time, 7, S, 0)
        kernel.stack(time + 1, "alpha", caller)
        kernel.wake(time + sleep, 7, cpu=1, pid=8)
        kernel.stack(time + sleep + 1, "gamma", cpu=1, pid=8)
        kernel.switch(time + sleep + 10, 0, 0, 7)
    kernel.at(4000, "sys_enter", 0)
    kernel.at(4001, "issue", 1, 7)
    kernel.stack(4002, "alpha")
    kernel.at(4003, "sys_exit", 0)
    result = kernel.profile()
    assert only(result, kind="blocked")["stacks"] == [
        {"count": 1, "total_ns": 500, "frames": ["alpha", "gamma"]},
        {"count": 2, "total_ns": 300, "frames": ["alpha", "beta"]},
    ]
    assert only(result, kind="wakeup")["stacks"] == [
        {"count": 3, "total_ns": 30, "frames": ["gamma"]}
    ]
    assert only(result, kind="syscall")["stacks"] == []
    text = weft("report", "--profile", "trace.dat").stdout
    assert "  blocked S: 300 ns in 2 pairs, from\n    alpha\n    beta\n" in text


def test_percentiles_and_histogram():
    durations = random.Random(1).sample(range(1000, 3_000_000), 2000)
    kernel = Kernel()
    for i, duration in enumerate(durations):
        kernel.at(i * 10**7, "sys_enter_read")
        kernel.at(i * 10**7 + duration, "sys_exit_read")
    pair = only(kernel.profile())
    ordered = sorted(durations)
    assert (pair["count"], pair["total_ns"], pair["max_ns"]) == (2000, sum(ordered), ordered[-1])
    assert pair["max_ts"] == durations.index(ordered[-1]) * 10**7
    assert pair["p50_ns"] == pytest.approx(ordered[999], rel=0.004)
    assert pair["p99_ns"] == pytest.approx(ordered[1979], rel=0.004)
    floors = [1 << duration.bit_length() - 1 for duration in ordered]
    assert pair["histogram"] == [[floor, floors.count(floor)] for floor in sorted(set(floors))]


def test_a_loss_breaks_pairs_on_other_cpus_from_the_start_of_its_gap():
    kernel = Kernel()
    kernel.at(50, "irq_handler_entry", 1, b"a", cpu=1, pid=0)
    kernel.at(100, "sys_enter", 0)
    # Meanwhile the task may have returned and called again on CPU 1.
    kernel.at(200, "irq_handler_entry", 2, b"b")
    kernel.at(210, "irq_handler_exit", 2)
    kernel.at(300, "sys_exit", 0)
    kernel.put(Lost(12), cpu=1)
    kernel.at(400, "irq_handler_exit", 1, cpu=1, pid=0)
    kernel.at(500, "sys_enter", 0)
    kernel.at(505, "sys_exit", 0)
    result = kernel.profile()
    assert totals(result) == {("irq", "2 b", 7): (1, 10), ("syscall", "read", 7): (1, 5)}
    assert (result["events"], result["lost"], result["gaps"], result["dropped"]) == (8, 12, 1, 2)
    text = weft("report", "--profile", "--strict", "trace.dat", status=4).stdout
    assert "12 lost in 1 gap\nDropped 2 open pairs" in text
    assert totals(kernel.profile("--cpu", "0", "--to", "350ns")) == {("irq", "2 b", 7): (1, 10)}


def test_a_buffer_that_filled_breaks_every_later_pair():
    kernel = Kernel()
    kernel.option(CPUSTAT, "CPU: 1\nentries: 1\noverrun: 0\ndropped events: 9\n")
    kernel.at(100, "done", 1, cpu=1)
    for time in (10, 200):
        kernel.at(time, "sys_enter", 0)
        kernel.at(time + 5, "sys_exit", 0)
    result = kernel.profile()
    assert (only(result)["count"], result["lost"], result["dropped"]) == (1, 9, 1)


@pytest.mark.parametrize("seed", range(10))
def test_no_loss_invents_a_duration(seed):
    """Every true pair of a kind lasts the same, so any other duration is an invention."""
    chance = random.Random(seed)
    kernel = Kernel()
    losing = [False, False]

    def happens(write, time, *values):
        cpu = chance.randrange(2)
        if chance.random() < (0.2 if losing[cpu] else 0.02):
            losing[cpu] = not losing[cpu]
            if not losing[cpu]:
                kernel.put(Lost(), cpu)
        if not losing[cpu]:
            write(time, *values, cpu=cpu)

    for time in range(0, 300_000, 1000):
        happens(kernel.at, time, "sys_enter", 0)
        happens(kernel.at, time + 10, "issue", 5, 7)
        happens(kernel.switch, time + 100, 7, S, 0)
        happens(kernel.wake, time + 500, 7)
        happens(kernel.switch, time + 530, 0, 0, 7)
        happens(kernel.at, time + 600, "done", 5)
        happens(kernel.at, time + 700, "sys_exit", 0)
    for cpu in (0, 1):
        kernel.put(Lost(), cpu)
        kernel.at(300_000, "done", 0, cpu=cpu)
    result = kernel.profile("-H", DISK)
    true = {"syscall": 700, "hook": 590, "blocked": 400, "wakeup": 30}
    assert {pair["kind"] for pair in result["pairs"]} == set(true)
    for pair in result["pairs"]:
        assert pair["max_ns"] == true[pair["kind"]]
        assert pair["total_ns"] == true[pair["kind"]] * pair["count"]
    assert result["dropped"] > 0


def test_filters_choose_starts_and_hide_no_end():
    kernel = Kernel()
    for time, number, cpu in [(100, 0, 0), (200, 1, 0), (300, 0, 1)]:
        kernel.at(time, "sys_enter", number, cpu=cpu)
        kernel.at(time + time // 10, "sys_exit", number, cpu=1 - cpu)
    assert totals(kernel.profile("-F", "sys_enter: id == 0")) == {("syscall", "read", 7): (2, 40)}
    assert totals(kernel.profile("--cpu", "1")) == {("syscall", "read", 7): (1, 30)}
    between = kernel.profile("--from", "105ns", "--to", "310ns")
    assert totals(between) == {("syscall", "write", 7): (1, 20)}


def test_missing_switches_are_pointed_out():
    kernel = Kernel()
    kernel.switch(100, 7, S, 8)
    kernel.switch(200, 9, S, 7)
    assert "switches are missing in 1 place" in weft("report", "--profile", kernel.write()).stdout


def disk_requests():
    kernel = Kernel()
    kernel.at(100, "issue", -1, 8)
    kernel.stack(101, "alpha")
    kernel.at(110, "issue", 2, 8)
    kernel.at(130, "done", -1, pid=8, cpu=1)
    kernel.at(140, "done", 2, pid=9)
    kernel.at(400, "done", -1)
    return kernel


@pytest.mark.parametrize(
    "hook, tid, count, total",
    [
        (DISK, 7, 1, 300),
        ("issue,sector,owner/done,sector", 8, 1, 30),
        (DISK + ",g", None, 2, 60),
        (DISK + ",GPs", None, 2, 330),
    ],
)
@pytest.mark.parametrize("stored", [False, True])
def test_hooks(hook, tid, count, total, stored):
    kernel = disk_requests()
    if stored:
        kernel.option(HOOK, hook)
    result = kernel.profile() if stored else kernel.profile("-H", hook, "-H", hook)
    assert totals(result) == {("hook", hook, tid): (count, total)}
    assert only(result)["stacks"][0]["frames"] == ["alpha"]


def test_a_pinned_hook_survives_another_cpus_loss():
    kernel = Kernel()
    kernel.at(100, "issue", 1, 7)
    kernel.put(Lost(), cpu=1)
    kernel.at(150, "done", 9, cpu=1)
    kernel.at(200, "done", 1)
    result = kernel.profile("-H", DISK, "-H", DISK + ",p")
    assert totals(result) == {("hook", DISK + ",p", 7): (1, 100)}


@pytest.mark.parametrize(
    "words, message",
    [
        (["--profile", "-H", "issue,sector"], "is not a hook"),
        (["--profile", "-H", "issue,/done,sector"], "is not a hook"),
        (["--profile", "-H", DISK + ",g,p"], "is not a hook"),
        (["--profile", "-H", DISK + ",x"], '"x" is not a flag'),
        (["--profile", "-H", "isue,sector/done,sector"], "Did you mean issue?"),
        (["--profile", "-H", "issue,sector/done,sectr"], "Did you mean sector?"),
        (["-H", DISK], "-H needs --profile"),
        (["--profile", "--format", "babeltrace"], "--profile prints none"),
    ],
)
def test_wrong_usage(words, message):
    assert message in weft("report", *words, disk_requests().write(), status=2).stderr


def test_a_stored_hook_that_does_not_fit_is_left_out():
    kernel = disk_requests()
    kernel.option(HOOK, "gone,a/done,sector")
    result = weft("report", "--profile", kernel.write())
    assert "there is no event gone" in result.stderr
    assert result.stdout.startswith("0 pairs from 6 events")


def test_spans_are_charged_to_the_thread_that_began_them():
    first = [begin(100, "a:outer"), begin(110, "a:inner"), begin(120, "a:job", span_id=1)]
    second = [end(130, "a:inner"), end(170, "a:job", tid=8, span_id=1), end(400, "a:outer")]
    threads = [thread(7, "before"), thread(7, "main", since=105), thread(8, "worker")]
    result = profile(write_recording("t", {0: first, 1: second}, threads))
    assert totals(result) == {
        ("span", "a:outer", 7): (1, 300),
        ("span", "a:inner", 7): (1, 20),
        ("span", "a:job", 7): (1, 50),
    }
    assert {(pair["pid"], pair["comm"]) for pair in result["pairs"]} == {(5, "main")}


def test_a_loss_drops_open_spans():
    items = [begin(0, "a:s"), Loss(10, 20, 2), end(30, "a:s"), begin(40, "a:s"), end(45, "a:s")]
    result = profile(write_recording("t", {0: items}))
    assert (totals(result), result["dropped"]) == ({("span", "a:s", 7): (1, 5)}, 1)


def test_hooks_pair_program_events_by_text_and_one_event_with_itself():
    items = [event(0, "q:put", key="x"), event(10, "q:put", key="y")]
    items += [event(50, "q:got", tid=8, item="y"), event(70, "q:put", key="x")]
    handed, again = "q:put,key/q:got,item,g", "put,key/put,key"
    result = profile("-H", handed, "-H", again, write_recording("t", {0: items}))
    assert totals(result) == {("hook", handed, None): (1, 40), ("hook", again, 7): (1, 70)}


def test_text_from_a_trace_stays_text():
    kernel = Kernel()
    kernel.switch(100, 7, S, 0, comm=b"\x1b[2J\n\xff")
    kernel.at(110, "irq_handler_entry", 1, b"\x1b]0;x\x07", pid=0)
    kernel.at(120, "irq_handler_exit", 1, pid=0)
    kernel.switch(200, 0, 0, 7)
    assert only(kernel.profile(), tid=7)["comm"] == "\x1b[2J\n\ufffd"
    text = weft("report", "--profile", "trace.dat").stdout
    assert "\\x1b[2J\\n\\xff-7" in text and "1 \\x1b]0;x\\x07" in text
    assert text.replace("\n", "").isprintable()
