"""Profiles of a real kernel, live and recorded, in one guest."""

import json
from pathlib import Path

import pytest
from profile_support import only, profile
from support import not_sanitized

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, not_sanitized]

ROUNDS = 10
MS = 10**6
EVENTS = "-C mono -b 8192 --kernel -e raw_syscalls -e softirq_raise"
WORKLOAD = f"profile_workload sleeps {ROUNDS}"


def check_sleeps(result):
    """Each duration lies within the one around it, however slow the guest is."""
    assert (result["gaps"], result["dropped"]) == (0, 0)
    span = only(result, name="work:sleep")
    sleeper = {"tid": span["tid"], "comm": "sleeper"}
    call = only(result, kind="syscall", name="clock_nanosleep", **sleeper)
    assert call["count"] == span["count"] == ROUNDS
    assert ROUNDS * 20 * MS <= call["total_ns"] <= span["total_ns"]
    nap = only(result, kind="syscall", name="clock_nanosleep", comm="worker")
    assert nap["count"] == ROUNDS
    assert ROUNDS * 5 * MS <= nap["total_ns"] <= only(result, name="work:job")["total_ns"]

    # A task that is held up for its whole sleep never blocks, so not every round need count.
    blocked = only(result, kind="blocked", name="S", **sleeper)
    woken = only(result, kind="wakeup", name="woken", **sleeper)
    assert blocked["count"] >= ROUNDS and blocked["max_ns"] >= 15 * MS
    assert woken["count"] >= ROUNDS
    in_calls = sum(
        pair["total_ns"]
        for pair in result["pairs"]
        if pair["kind"] == "syscall" and pair.get("tid") == span["tid"]
    )
    assert blocked["total_ns"] <= in_calls
    assert only(result, kind="wakeup", name="new", comm="worker")["count"] == 1
    assert {"irq", "softirq", "softirq_wait"} <= {pair["kind"] for pair in result["pairs"]}


def test_known_sleeps_live(vm):
    ran = vm.sh(f"weft profile --format json {EVENTS} -- {WORKLOAD}")
    check_sleeps(json.loads(ran.stdout))
    assert "no kernel events" not in ran.stderr


def test_known_sleeps_from_a_recording(vm):
    vm.sh(f"weft record {EVENTS} -- {WORKLOAD}")
    check_sleeps(profile(vm.guest.fetch("trace.weft", Path.cwd())))


def test_functions_hooks_and_stacks_live(vm):
    hook = "sys_enter_clock_nanosleep,common_pid/sys_exit_clock_nanosleep,common_pid,s"
    ran = vm.sh(
        f"""weft profile --format json -C mono -p function_graph -l hrtimer_nanosleep -H {hook} \
            -e sched_switch -R stacktrace -- {WORKLOAD}"""
    )
    result = json.loads(ran.stdout)
    call = only(result, kind="function", name="hrtimer_nanosleep", comm="sleeper")
    hooked = only(result, kind="hook", comm="sleeper")
    assert call["count"] == hooked["count"] == ROUNDS
    assert ROUNDS * 20 * MS <= call["total_ns"] <= hooked["total_ns"]
    assert hooked["stacks"]
    stacks = only(result, kind="blocked", name="S", comm="sleeper")["stacks"]
    assert any("do_nanosleep" in stack["frames"] for stack in stacks)


def test_without_permission_it_profiles_spans_and_says_so(vm):
    ran = vm.sh(f"setpriv --reuid 65534 --regid 65534 --clear-groups weft profile -- {WORKLOAD}")
    assert "work:sleep" in ran.stdout and "no kernel events" in ran.stderr


def test_the_watcher_is_neither_profiled_nor_given_the_priority_of_draining(vm):
    script = """
        mkfifo done
        weft profile --kernel -r 50 -- sh -c 'echo $PPID > ready; read word < done' > /dev/null &
        until_true '[ -s ready ] && grep -q watcher /proc/$(cat ready)/task/*/comm'
        watcher=$(dirname $(grep -l watcher /proc/$(cat ready)/task/*/comm))
        basename $watcher
        cut -d ' ' -f 40 /proc/$(cat ready)/stat $watcher/stat
        cat $T/instances/*.events/events/raw_syscalls/sys_enter/filter
        echo > done
        wait"""
    tid, *priorities, hidden = vm.sh(script).stdout.split()
    assert priorities == ["50", "0"]
    assert f"common_pid!={tid}" in hidden.split("&&")
