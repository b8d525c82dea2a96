"""In real kernels: a peer's kernel events. The peer is the same guest, reached through a pipe."""

from pathlib import Path

import pytest
from agents import of_host
from support import events, needs, not_sanitized
from vm.marks import every_kernel
from vm.traces import SEEKS, numbers

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

PEER = "--via env --name db"


def test_a_peers_events_are_those_that_a_local_recording_has(vm):
    same = f"{SEEKS} -p function -l ksys_sync"
    vm.sh(f"weft record {same} {PEER} {same} -- sh -c 'kernel_workload seek 3000; sync'")
    lines = vm.read()
    theirs = of_host(lines, "db")
    ours = [line for line in lines if line["host"] != "db"]
    assert numbers(theirs) == numbers(ours) == list(range(3000))
    assert "ftrace:function" in {line["name"] for line in theirs}
    for one, other in zip(theirs, ours, strict=True):
        assert [one[key] for key in ("name", "comm", "tid", "cpu", "fields")] == [
            other[key] for key in ("name", "comm", "tid", "cpu", "fields")
        ]
    assert vm.sh("weft report | grep -c 'function:.*ksys_sync'").stdout == "2\n"


@every_kernel
def test_saves_hold_a_peers_kernel_events(vm):
    vm.sh(
        f"""begin --when-full overwrite {PEER} {SEEKS}
        kernel_workload seek 2; weft save; kernel_workload seek 2 2; finish"""
    )
    assert numbers(vm.read()) == [0, 1, 2, 3]
    assert numbers(events("trace.weft/saves/1")) == [0, 1]


def test_a_killed_recorder_leaves_the_peer_clean_and_its_events_recoverable(vm):
    vm.sh(
        f"""begin {PEER} {SEEKS}
        kernel_workload seek 1
        until_true '[ -n "$(find trace.weft/peers/db/.spool -name "buffer*" -size +0)" ]'
        kill -KILL $recorder; finish || true
        until_true '! pgrep -f "^weft agent"'
        weft recover"""
    )
    assert numbers(events(vm.guest.fetch("trace.weft", Path.cwd()), status=3)) == [0]


def test_an_agent_refuses_commands_among_the_options(vm):
    for options in ["-e sched_switch -R hist:keys=next_pid", "-p function -l ksys_sync:dump"]:
        result = vm.sh(f"weft record {PEER} {options} -- true", status=125)
        assert "an agent does not take" in result.stderr
    assert "has no event" in vm.sh(f"weft record {PEER} -e no_such -- true", status=125).stderr
