"""Causes that are planted in a real kernel, and recorded with nothing but --kernel."""

import json
from pathlib import Path

import pytest
from support import events, not_sanitized
from why_support import said, why

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, not_sanitized]

MILLISECONDS = 400


@pytest.mark.parametrize(
    "case, share, expected",
    [
        ("lock", "blocked", {"kind": "woken", "comm": "holder", "syscall": "futex"}),
        ("chain", "blocked", {"kind": "woken", "comm": "root", "span": "culprit:doze"}),
        ("hog", "runnable", {"kind": "preempted", "comm": "hog", "span": "culprit:spin"}),
        ("sleep", "blocked", {"kind": "irq", "tid": 0, "syscall": "clock_nanosleep"}),
        ("pipe", "blocked", {"kind": "woken", "comm": "writer", "syscall": "read"}),
    ],
)
def test_the_first_cause_is_the_planted_one(vm, case, share, expected):
    ran = vm.sh(f"weft record --strict -b 8192 --kernel -- why_workload {case} {MILLISECONDS}")
    planted = json.loads(ran.stdout)
    trace = vm.guest.fetch("trace.weft", Path.cwd())
    (answer,) = why("--span", "victim:request", trace)
    cause = answer["causes"][0]
    text = said("--span", "victim:request", trace)
    assert ({"tid": planted["tid"]} | expected).items() <= cause.items(), text
    assert answer["tid"] == planted["victim"] and answer["unknown_ns"] == 0, text
    assert cause["ns"] <= answer[f"{share}_ns"]
    assert [link["comm"] for link in cause.get("through", [])] == ["middle"] * (case == "chain")

    # The emulator itself may be held up. That lengthens the span outside the culprit's own
    # measurement, or a sleeper's time after its timer; only then do the bounds part.
    after_timer = planted["ns"] - MILLISECONDS * 10**6 if case == "sleep" else 0
    assert 0.9 * (planted["ns"] - after_timer) <= cause["ns"] <= answer["duration_ns"], text


def test_the_recorder_hides_its_system_calls_and_not_its_scheduling(vm):
    vm.sh("weft record -b 8192 --kernel -- sleep 0.3")
    lines = list(events(vm.guest.fetch("trace.weft", Path.cwd())))
    (recorder,) = {line["pid"] for line in lines if line["comm"] == "weft"} - {
        line["pid"] for line in lines if line["comm"] == "sleep"
    }
    names = {line["name"] for line in lines if line.get("pid") == recorder}
    assert "sched:sched_switch" in names and "raw_syscalls:sys_enter" not in names
    current = {}
    for line in lines:
        if line["name"] == "sched:sched_switch":
            assert current.get(line["cpu"], line["tid"]) == line["fields"]["prev_pid"]
            current[line["cpu"]] = line["fields"]["next_pid"]
