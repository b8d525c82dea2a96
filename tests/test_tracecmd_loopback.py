"""weft and trace-cmd record each other's agent, in one guest, where the true offset is 0."""

import re
import struct
from pathlib import Path

import pytest
from support import events, needs, not_sanitized, run
from tracecmd_agent import TRACE_REQ, message
from vm.fixtures import Machine
from vm.nested import HIDE_SYMBOLS
from vm.traces import SEEKS, check_agreement, numbers, seeks

pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

# What the agent is given, and what -A is.
TRANSPORTS = {"vsock": ("", "1"), "tcp": ("-N 127.0.0.1", "127.0.0.1:823")}
# trace-cmd's agent leaves its TCP port unusable for a minute, so it gets one of its own.
STOCK_TRANSPORTS = TRANSPORTS | {"tcp": ("-N 127.0.0.1 -p 822", "127.0.0.1:822")}
COUNT = 3000
# Each CPU has an offset of its own, so the order of calls is certain only on one.
WORKLOAD = f"taskset 1 kernel_workload seek {COUNT}"

AGENT = """
rm -rf /scratch/*
start_agent() {
    stdbuf -oL "$@" > agent.log 2>&1 &
    agent=$!
    trap 'kill $agent && wait $agent || true; cat agent.log >&2' EXIT
    until_true 'grep -q listening agent.log || grep -qs ":0336 0*:0000 0A" /proc/net/tcp'
}
no_instances() { until_true '! compgen -G "$T/instances/weft*"'; }
"""


@pytest.fixture(scope="module", name="machine")
def machine_fixture():
    machine = Machine("6.1")
    machine.sh(f"modprobe vsock_loopback; {HIDE_SYMBOLS}")
    yield machine
    machine.close()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_weft_records_trace_cmds_agent(machine, transport):
    agent, address = STOCK_TRANSPORTS[transport]
    machine.sh(
        f"""{AGENT}
        start_agent trace-cmd agent {agent}
        weft record {SEEKS} -A {address} --name stock {SEEKS} -- {WORKLOAD}
        """
    )
    path = machine.guest.fetch("trace.weft", Path.cwd())
    lines = seeks(events(path))
    theirs = [line for line in lines if line["host"] == "stock"]
    ours = [line for line in lines if line["host"] != "stock"]
    assert numbers(theirs) == numbers(ours) == list(range(COUNT))
    check_agreement(path / "peers/stock/kernel.dat")
    # Each call is in both buffers, so whichever stamps it second, it is between its neighbours.
    for before, line, after in zip(ours, theirs[1:], ours[2:]):
        assert before["ts"] - line["error_ns"] <= line["ts"] <= after["ts"] + line["error_ns"]


@pytest.mark.parametrize(
    "transport, clock, options",
    [("vsock", "local", ""), ("tcp", "mono", "--file-version 6")],
)
def test_trace_cmd_records_wefts_agent(machine, transport, clock, options):
    agent, address = TRANSPORTS[transport]
    result = machine.sh(
        f"""{AGENT}
        start_agent weft agent {agent}
        trace-cmd record -C {clock} {SEEKS} -A {address} {options} {SEEKS} {WORKLOAD}
        no_instances
        mv trace-*.dat guest.dat
        """
    )
    assert "Negotiated ptp" in result.stdout
    guest = machine.fetch("guest.dat")
    assert numbers(events(guest)) == list(range(COUNT))
    dump = run("trace-cmd", "dump", "--options", "-i", guest).stdout
    offsets = [int(offset) for offset in re.findall(r"(-?\d+) 1 0 \d+\[offset", dump)]
    # Two rounds for each CPU. Only a round trip bounds an offset, and emulation can make that long.
    assert len(offsets) >= 4 and 0 < max(map(abs, offsets)) < 10**9


def test_roots_agent_refuses_another_local_user(machine):
    machine.sh(
        f"""{AGENT}
        start_agent weft agent; chmod 777 .
        nobody='setpriv --reuid 65534 --regid 65534 --clear-groups'
        $nobody weft record -A 1 {SEEKS} -- true && exit 1
        grep -q 'refused a connection from CID 1' agent.log
        """
    )


def request(*arguments):
    value = struct.pack(">I", len(arguments)) + b"".join(a.encode() + b"\0" for a in arguments)
    return message(TRACE_REQ, bytes(16), struct.pack(">II", 0, len(value)) + value)


def test_the_agent_takes_only_tracing_options_and_outlives_rubbish(machine):
    requests = [
        request("-e", "sched:sched_switch", "touch", "/scratch/ran"),
        request("-e", "sched:sched_switch", "-o", "/scratch/written"),
        request("-e", "sched:sched_switch", "-O", "../../../../../../scratch/written"),
        request("-e", "sched:sched_switch", "-C", "../x"),
        request("-e", "no_such_event"),
        request("-e", "sched:sched_switch")[:-1] + b"x",
        b"\0\0\xff\xff" + bytes(8),
    ]
    sends = "\n".join("refused '" + "".join(f"\\x{b:02x}" for b in r) + "'" for r in requests)
    machine.sh(
        f"""{AGENT}
        start_agent weft agent -N 127.0.0.1
        refused() {{
            exec 5<> /dev/tcp/127.0.0.1/823
            printf "$1" > request
            cat request >&5
            timeout 100 cat <&5 > answer || [ $? != 124 ]
            [ ! -s answer ]
        }}
        {sends}
        [ ! -e ran ]
        [ ! -e written ]
        no_instances
        until_true 'grep -q no_such_event agent.log'
        weft record -A 127.0.0.1 -e sched:sched_switch -- true
        """
    )


def test_a_killed_trace_cmd_leaves_nothing_in_the_agents_tracefs(machine):
    machine.sh(
        f"""{AGENT}
        start_agent weft agent
        setsid trace-cmd record -C mono -A 1 -e sched:sched_switch sh -c 'touch ready; sleep 100' &
        until_true '[ -e ready ]'
        ls $T/instances | grep -q weft
        kill -KILL -- -$!
        no_instances
        """
    )
