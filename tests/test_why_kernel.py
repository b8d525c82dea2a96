"""Causes that are planted in a real kernel, and recorded with nothing but --kernel."""

import json
import shutil
from pathlib import Path

import pytest
from support import events, not_sanitized
from vm.marks import every_kernel
from why_support import said, why

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, not_sanitized]


def undisturbed_run(vm, case):
    """What the culprit measured, and the answer.

    The emulator itself may be held up, which is a cause that nobody planted. So a run whose times
    disagree is repeated with a longer cause. The last one is judged whatever it shows.
    """
    for ms in (400, 400, *[800] * 8):
        ran = vm.sh(f"weft record --strict -b 8192 --kernel -- why_workload {case} {ms}")
        planted = json.loads(ran.stdout)
        shutil.rmtree("trace.weft", ignore_errors=True)
        vm.guest.fetch("trace.weft", Path.cwd())
        (answer,) = why("--span", "victim:request")
        times = [cause["ns"] for cause in answer["causes"]]
        # A long hold-up within the culprit's own measurement would agree with it.
        if (
            planted["span_ns"] < 2 * ms * 10**6
            and times[:1] == [pytest.approx(planted["ns"], rel=0.1)]
            and sum(times[1:]) < times[0] / 2
        ):
            break
    return planted, answer


@pytest.mark.parametrize(
    "case, share, expected",
    [
        ("lock", "blocked", {"kind": "woken", "comm": "holder", "syscall": "futex"}),
        pytest.param(
            "chain",
            "blocked",
            {"kind": "woken", "comm": "root", "span": "culprit:doze"},
            marks=every_kernel,
        ),
        ("hog", "runnable", {"kind": "preempted", "comm": "hog", "span": "culprit:spin"}),
        ("sleep", "blocked", {"kind": "irq", "tid": 0, "syscall": "clock_nanosleep"}),
        ("pipe", "blocked", {"kind": "woken", "comm": "writer", "syscall": "read"}),
    ],
)
def test_the_first_cause_is_the_planted_one(vm, case, share, expected):
    planted, answer = undisturbed_run(vm, case)
    cause = answer["causes"][0]
    text = said("--span", "victim:request")
    assert ({"tid": planted["tid"]} | expected).items() <= cause.items(), text
    assert cause["ns"] == pytest.approx(planted["ns"], rel=0.1), text
    assert cause["ns"] <= answer[f"{share}_ns"]
    assert answer["tid"] == planted["victim"] and answer["unknown_ns"] == 0, text
    assert [link["comm"] for link in cause.get("through", [])] == ["middle"] * (case == "chain")


@every_kernel
def test_a_quota_compaction_and_a_sample_of_the_faults_are_recorded(vm):
    vm.close()  # In a guest that has run much code, the emulator takes minutes over a compaction.
    vm.sh(
        """mkdir cgroups; mount -t cgroup2 none cgroups; trap 'umount cgroups' EXIT
        echo +cpu > cgroups/cgroup.subtree_control; mkdir cgroups/small
        echo 5000 100000 > cgroups/small/cpu.max
        weft record --strict --kernel -- sh -c 'echo 1 > /proc/sys/vm/compact_memory
            echo 0 > cgroups/small/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=8M count=1'
        rmdir cgroups/small
        weft record -o all.weft -e page_fault_user --kernel -- ls"""
    )
    lines = vm.read()
    (tid,) = {line["tid"] for line in lines if line["comm"] == "dd"}
    found = {(c["kind"], c.get("limit"), c["evidence"]) for c in why("--tid", tid)[0]["causes"]}
    throttled = {("throttled", "quota", "traced")}
    # Such a kernel lets a throttled thread finish its system call.
    if "throttle_cfs_rq_work" in vm.sh("grep throttle_cfs_rq /proc/kallsyms").stdout:
        throttled.add(("throttled", None, "inferred"))
    assert throttled & found and ("compaction", None, "traced") in found

    def pages(lines):
        faults = (line for line in lines if line["name"] == "exceptions:page_fault_user")
        return {fault["fields"]["address"] >> 12 & 15 for fault in faults}

    assert pages(lines) == {15} and len(pages(vm.read("all.weft"))) > 1


def test_the_recorder_hides_its_system_calls_and_not_its_scheduling(vm):
    hidden = "cat /sys/kernel/tracing/instances/*/set_event_notrace_pid >hidden"
    vm.sh(f"weft record -b 8192 --kernel -- sh -c '{hidden}; exec sleep 0.3'; test ! -s hidden")
    lines = list(events(vm.guest.fetch("trace.weft", Path.cwd())))
    (recorder,) = {line["pid"] for line in lines if line["comm"] == "weft"} - {
        line["pid"] for line in lines if line["comm"] in ("sh", "sleep")
    }
    names = {line["name"] for line in lines if line.get("pid") == recorder}
    assert "sched:sched_switch" in names and "raw_syscalls:sys_enter" not in names
    current = {}
    for line in lines:
        if line["name"] == "sched:sched_switch":
            assert current.get(line["cpu"], line["tid"]) == line["fields"]["prev_pid"]
            current[line["cpu"]] = line["fields"]["next_pid"]
