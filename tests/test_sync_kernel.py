"""Kernel events of a peer whose clock is of another kind than the recorder's."""

from pathlib import Path

import pytest
from support import events, needs, not_sanitized
from vm import USUAL
from vm.fixtures import Machine
from vm.traces import SEEKS, check_agreement, numbers, seeks

pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

COUNT = 300


@pytest.fixture(scope="module", name="machine")
def machine_fixture():
    machine = Machine(USUAL)
    yield machine
    machine.close()


@pytest.mark.parametrize("ours, theirs", [("x86-tsc", "local"), ("mono", "x86-tsc")])
def test_the_bound_holds_and_trace_cmd_agrees(machine, ours, theirs):
    # With two rounds this far apart, trace-cmd's products overflow unless samples are added.
    machine.sh(
        f"""rm -rf /scratch/*
        weft record -C {ours} --tsync-interval 0 {SEEKS} --via env --name peer -C {theirs} {SEEKS} \
            -- sh -c 'sleep 5; taskset 1 kernel_workload seek {COUNT}'
        until_true '[ -z "$(ls $T/instances)" ]'
        """
    )
    path = machine.guest.fetch("trace.weft", Path.cwd())
    check_agreement(path / "peers/peer/kernel.dat")
    lines = seeks(events(path))
    own = [line for line in lines if line["host"] != "peer"]
    peers = [line for line in lines if line["host"] == "peer"]
    assert numbers(own) == numbers(peers) == list(range(COUNT))
    # The peer is this machine, so it sees each call between those before and after it.
    for before, line, after in zip(own, peers[1:], own[2:]):
        assert line["error_ns"] < 1_000_000_000
        assert before["ts"] - line["error_ns"] <= line["ts"] <= after["ts"] + line["error_ns"]
