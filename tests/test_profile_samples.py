"""Profiles of real traces, beside trace-cmd's."""

import re
from collections import Counter

import pytest
from profile_support import profile
from support import SAMPLES, events, needs, needs_samples, run

pytestmark = needs_samples

THEIR_LINE = re.compile(r"  Event: (func|\w+): ?(\S+?)(?:\(\))? \((\d+)\) Total: (\d+)")
KINDS = {
    "sched_switch": "off_cpu",
    "sched_wakeup": "wakeup",
    "irq_handler_entry": "irq",
    "softirq_entry": "softirq",
    "sys_enter": "syscall",
    "func": "function",
}


def theirs(path):
    """Counts and totals by task and kind."""
    sums = Counter()
    for line in run("trace-cmd", "report", "--profile", "-i", path).stdout.split("\n"):
        if line.startswith("task: "):
            tid = int(line.rsplit("-", 1)[1])
        elif (found := THEIR_LINE.match(line)) and found[1] in KINDS:
            sums[tid, KINDS[found[1]], "count"] += int(found[3])
            sums[tid, KINDS[found[1]], "total"] += int(found[4])
    # It takes the idle tasks of all CPUs for one task that is switched in and out.
    del sums[0, "off_cpu", "count"], sums[0, "off_cpu", "total"]
    return sums


def ours(path):
    sums = Counter()
    for pair in profile(path)["pairs"]:
        kind = "off_cpu" if pair["kind"] in ("blocked", "preempted") else pair["kind"]
        if kind in KINDS.values() and (kind, pair["name"]) != ("wakeup", "new"):
            sums[pair["tid"], kind, "count"] += pair["count"]
            sums[pair["tid"], kind, "total"] += pair["total_ns"]
    return sums


@needs("trace-cmd")
@pytest.mark.parametrize(
    "name",
    [
        "recorded/sched-v6",
        "recorded/sched-v7-zstd",
        "recorded/subbuf-64k",
        "recorded/clock-tsc",
        "recorded/syscalls",
        "recorded/function-graph",
    ],
)
def test_counts_and_totals_are_trace_cmds(name):
    path = SAMPLES / f"{name}.dat"
    expected = theirs(path)
    assert expected
    assert ours(path) == expected


@pytest.mark.parametrize("name", ["tc-many-threads", "tc-scp_src"])
def test_lttng_kernel_traces(name):
    """Compares with a plain count. These traces have no losses, and no thread in their events."""
    path = SAMPLES / "ctf1" / name
    running, calling, expected = {}, set(), Counter()
    for line in events(path):
        event, tid = line["name"], running.get(line["cpu"])
        if event == "sched_switch":
            running[line["cpu"]] = line["fields"]["next_tid"]
        elif event == "syscall_entry_futex" and tid:
            calling.add(tid)
        elif event == "syscall_exit_futex" and tid in calling:
            calling.remove(tid)
            expected["futex", tid] += 1
        elif event.endswith("softirq_entry") and line["fields"]["vec"] == 1:
            expected["TIMER", tid] += 1
    found = Counter()
    for pair in profile(path)["pairs"]:
        if (pair["kind"], pair["name"]) in [("syscall", "futex"), ("softirq", "TIMER")]:
            found[pair["name"], pair.get("tid")] += pair["count"]
    assert expected and found == expected
