"""The watcher beside the kernel's events, and under settings that only a guest may change."""

import sys
from pathlib import Path

import pytest
from support import ROOT, not_sanitized, run
from vm.marks import every_kernel
from watching import assert_is_at, first_cause
from why_support import said, why

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, not_sanitized]
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def answer_in(vm, recording="trace.weft"):
    vm.guest.fetch(recording, Path.cwd())
    return why(recording)[0]


def test_the_stacks_join_the_traced_chain(vm):
    # An emulator on a busy machine loses ticks, and takes a second to read the program.
    vm.sh("weft record -b 8192 --kernel -- slow sleepy-holder 5000")
    answer = answer_in(vm)
    cause = next(cause for cause in answer["causes"] if cause["kind"] == "woken")
    assert (cause["comm"], cause["evidence"]) == ("holder", "traced")
    assert_is_at(cause["stack"], "nap")
    assert_is_at(cause["waited_at"], "get")


@every_kernel
def test_a_quota_without_root(vm):
    vm.sh(
        f"""mkdir cgroups; mount -t cgroup2 none cgroups; chmod 777 .
        trap 'rmdir cgroups/slow; umount cgroups' EXIT
        echo +cpu > cgroups/cgroup.subtree_control; mkdir cgroups/slow
        echo 50000 500000 > cgroups/slow/cpu.max; chmod a+w cgroups/{{,slow/}}cgroup.procs
        {NOBODY} weft record sh -c 'echo 0 > cgroups/slow/cgroup.procs; exec slow burn 200'"""
    )
    cause = answer_in(vm)["causes"][0]
    assert (cause["kind"], cause["limit"], cause["evidence"]) == ("throttled", "quota", "sampled")


@pytest.mark.extended
def test_a_virtual_machine_monitor_sees_no_signal(vm):
    vm.sh("modprobe kvm_amd; weft record -- slow guest 1000")
    assert "run_guest" in str(first_cause(answer_in(vm))["stack"])


def test_under_yama(vm):
    told = vm.sh(
        f"""chmod 777 .; scope=/proc/sys/kernel/yama/ptrace_scope
        trap 'echo 0 > $scope' EXIT
        echo 1 > $scope; {NOBODY} weft record -o started.weft slow nap 3000
        echo 2 > $scope; {NOBODY} weft record slow nap 3000; {NOBODY} weft doctor"""
    ).stdout
    assert "Yama forbids" in told
    assert_is_at(first_cause(answer_in(vm, "started.weft"))["stack"], "nap")
    cause = first_cause(answer_in(vm))
    assert cause["kind"] == "blocked" and "stack" not in cause
    assert "not allowed to read the thread" in said()


@pytest.mark.extended
@pytest.mark.parametrize("cause, row", [("hang", "root"), ("realtime", "user")])
def test_neither_an_exit_nor_an_ordinary_thread_is_blamed(cause, row):
    scoreboard = ROOT / "bench/causes.py"
    table = run(
        sys.executable, scoreboard, "--causes", cause, "--rows", row, "--runs", 2, timeout=900
    )
    assert "named" in table.stdout and "wrong" not in table.stdout
