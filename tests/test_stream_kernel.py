"""`weft stream` in real kernels. The `vm` fixture compares tracefs before and after each test."""

import json
import re

import pytest
from support import needs, not_sanitized
from vm.marks import every_kernel
from vm.traces import SEEKS, as_integer, check_accounted_for, numbers, seeks

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

STREAM = "weft stream --format json"


def parse(text):
    """The lines, which must be in time order. The kernel's are never late."""
    lines = [json.loads(line) for line in text.splitlines()]
    times = [line["ts"] for line in lines]
    assert times == sorted(times)
    assert not any("late" in line for line in lines)
    return lines


def check_quiet_cpus(machine, cpus):
    """Each CPU's one event must come out of a pipe before the next is made."""
    result = machine.sh(
        f"""
        mkfifo orders; touch seen
        {STREAM} {SEEKS} -- live_workload quiet kernel 3000 < orders |
            tee all | grep --line-buffered '"whence":"*\\(0x\\)*7' > seen &
        exec 3> orders
        until_true '[ -s all ]'
        for cpu in $(seq {cpus - 1}); do
            echo $cpu >&3
            until_true "[ \\$(wc -l < seen) = $cpu ]"
        done
        exec 3>&-
        wait
        cat all"""
    )
    lines = parse(result.stdout)
    quiet = [line for line in seeks(lines) if as_integer(line["fields"]["whence"]) == 7]
    assert [line["cpu"] for line in quiet] == list(range(1, cpus))
    flood = [line for line in lines if line["cpu"] == 0]
    check_accounted_for(flood, numbers(flood)[-1] + 1)


@every_kernel
def test_one_event_on_a_quiet_cpu_comes_through_a_pipe(vm):
    check_quiet_cpus(vm, 2)


@pytest.mark.extended
def test_one_event_on_each_of_forty_cpus():
    from vm.fixtures import Machine  # a plug-in, which pytest must be the first to import

    machine = Machine("6.12", cpus=40)
    try:
        check_quiet_cpus(machine, 40)
    finally:
        machine.close()


def test_the_sequence_is_that_of_a_recording(vm):
    def essence(lines):
        return [
            (line["name"], line["comm"], line["fields"].get("number"), numbers([line]))
            for line in lines
        ]

    arguments = f"{SEEKS} -- kernel_workload threads 200"
    live = parse(vm.sh(f'{STREAM} {arguments}; [ -z "$(ls)" ]; weft record {arguments}').stdout)
    assert len(live) == 600
    assert essence(live) == essence(vm.read())
    assert len({(line["pid"], line["tid"]) for line in live}) == 200


def test_function_graphs_read_as_in_a_report(vm):
    def calls(text):
        """A call is on two lines if it changed CPU, or was read before it returned."""
        text = re.sub(r"(?m)^.*?: funcgraph_(\w+): .*?\|", r"\1", text)
        return re.sub(r"(?m)^entry( +)(\S+\(\));$", r"entry\1\2 {\nexit\1}", text).splitlines()

    arguments = "-p function_graph -l ksys_lseek -l '*fdget_pos' -g ksys_lseek -F"
    arguments += " -- kernel_workload seek 50"
    live = vm.sh(f"weft stream {arguments}").stdout
    recorded = vm.sh(f"weft record {arguments}; weft report | tail -n +2").stdout
    assert live.count("ksys_lseek") >= 50 and "fdget_pos();" in live
    assert calls(live) == calls(recorded)


def test_a_thousand_brief_processes_all_appear_by_name(vm):
    lines = parse(vm.sh(f"{STREAM} {SEEKS} -x '*' -- live_workload processes 1000").stdout)
    assert sorted(numbers(lines)) == list(range(1000))
    for line in lines:
        assert line["comm"] == f"brief{numbers([line])[0]}"
        assert line["pid"] == line["tid"] == -as_integer(line["fields"]["fd"]) % 2**32


@pytest.mark.parametrize("mode, reason", [("overwrite", "overwritten"), ("nooverwrite", "full")])
def test_a_stalled_consumer_learns_of_the_gap(vm, mode, reason):
    result = vm.sh(
        f"""
        work='count=0
            until grep -Eq "^(overrun|dropped events): [1-9]" $0/*.events/per_cpu/cpu0/stats &&
                [ $count -ge 15000 ]; do
                taskset 1 kernel_workload seek 5000 $count; count=$((count + 5000))
            done
            echo $count > done'
        {STREAM} -b 64 -O {mode} {SEEKS} -- sh -c "$work" $T/instances |
            {{ until_true '[ -e done ]'; cat; }}"""
    )
    lines = parse(result.stdout)
    count = int(vm.sh("cat done").stdout)
    losses = [line["fields"] for line in lines if line["kind"] == "lost"]
    assert {loss["reason"] for loss in losses} == {reason}
    assert len(seeks(lines)) + sum(loss["count"] for loss in losses) == count
    if mode == "overwrite":
        check_accounted_for(lines, count)


def test_every_way_of_ending_restores_tracefs(vm):
    result = vm.sh(
        f"""
        restored() {{ [ -z "$(ls $T/instances)" ]; }}
        weft stream --kernel | head -n 1 > one
        restored; [ -s one ]

        weft stream -e sched_switch --duration 0.3 -- sleep 600 > some
        restored; [ -s some ]

        # While the consumer is stalled.
        mkfifo stalled; exec 3<> stalled
        weft stream {SEEKS} -- sh -c 'kernel_workload seek 20000; touch done; exec sleep 600' \
            > stalled &
        until_true '[ -e done ]'
        kill -TERM $!; wait $! || [ $? = 143 ]
        restored

        {STREAM} {SEEKS} > lines &
        until_true 'kernel_workload seek 1; [ -s lines ]'
        kernel_workload seek 3 100
        kill -INT $!; wait $!
        restored; cat lines"""
    )
    assert numbers(parse(result.stdout))[-3:] == [100, 101, 102]


def test_a_mistyped_filter_is_refused_before_tracing(vm):
    result = vm.sh("weft stream -e sched_switch --filter sched_swich", status=125)
    assert "did you mean" in result.stderr


def test_a_peers_kernel_events_come_with_their_names_and_symbols(vm):
    result = vm.sh(
        f"""
        {STREAM} --name near {SEEKS} --via env --name far -x '*' {SEEKS} -- \\
            live_workload processes 20 > all
        weft stream --via env --name far -x '*' -e hrtimer_start -- sleep 0.1 >&2
        cat all"""
    )
    lines = seeks([json.loads(line) for line in result.stdout.splitlines()])
    near, far = (
        {numbers([line])[0]: line for line in lines if line["host"] == host}
        for host in ("near", "far")
    )
    assert sorted(near) == sorted(far) == list(range(20))
    for n, line in far.items():
        assert (line["comm"], line["tid"]) == (f"brief{n}", near[n]["tid"]) and "error_ns" in line
    assert re.search(r"far: +sleep-.*function=hrtimer_wakeup", result.stderr)
