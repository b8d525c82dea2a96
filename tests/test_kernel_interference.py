"""In real kernels: tracing that is turned off, a full disk, a clock that is set, little memory."""

import json
import re
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from support import events, needs, not_sanitized, stats, weft
from vm.marks import every_kernel
from vm.traces import SEEKS, check_accounted_for, numbers, seeks

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

# A second buffer, which is never turned off, shows when each seek happened.
WITNESS = f"-B witness {SEEKS}"
SWITCH = "$(ls -d $T/instances/*.events)"
SEEK = re.compile(r"\[(\d+)\] .*?(\d+\.\d+): sys_enter_lseek:.*offset[:=] ?(\w+)")
GAP = re.compile(r"CPU:(\d+) \[EVENTS DROPPED\] reason=tracing_off from=(\S+) to=(\S+)")


def check_gaps_cover(text, count, missing, either=()):
    """Each seek is there twice, or once and inside a gap of its CPU."""
    found = [(int(cpu), float(time), int(n, 0)) for cpu, time, n in SEEK.findall(text)]
    gaps = [(int(cpu), float(begin), float(end)) for cpu, begin, end in GAP.findall(text)]
    assert len(gaps) == text.count("DROPPED"), text
    copies = Counter(number for _, _, number in found)
    assert sorted(copies) == list(range(count)), text
    assert [n for n in range(count) if copies[n] == 1 and n not in either] == missing, text
    for cpu, time, number in found:
        is_covered = any(cpu == its and begin <= time <= end for its, begin, end in gaps)
        assert is_covered or copies[number] == 2, text


def report(trace):
    return weft("report", "-t", trace).stdout


def test_stop_leaves_a_recorders_buffer_alone_and_another_program_is_noticed(vm):
    result = vm.sh(
        f"""
        begin --strict --top-level {SEEKS} {WITNESS}
        weft stop && exit 1
        kernel_workload seek 2
        echo 0 > $T/tracing_on
        kernel_workload seek 2 2
        finish""",
        status=4,
    )
    assert "another weft is recording" in result.stderr
    assert "turned off tracing in ftrace's main buffer" in result.stderr
    check_gaps_cover(report(vm.fetch()), 4, [2, 3])
    weft("report", "--strict", status=4)
    weft("export", "--format", "dat", "-o", "copy.dat")
    assert events("copy.dat") == events("trace.weft/kernel.dat")


@every_kernel
def test_stops_that_are_over_before_weft_looks_are_gaps(vm):
    triggers = "-R 'traceoff if offset == 4' -e sched_process_exit -R 'traceon if comm ~ \"kern*\"'"
    vm.sh(
        f"""
        begin --when-full overwrite {SEEKS} {triggers} {WITNESS}
        pause_recorder
        echo 0 > {SWITCH}/tracing_on; kernel_workload seek 2; echo 1 > {SWITCH}/tracing_on
        kill -CONT $recorder; weft save; pause_recorder
        kernel_workload seek 4 2; kernel_workload seek 2 6
        kill -CONT $recorder; weft save
        echo 0 > {SWITCH}/events/enable; kernel_workload seek 1 8
        finish"""
    )
    # Whether a trigger's own event is recorded depends on the kernel.
    check_gaps_cover(report(vm.fetch()), 9, [0, 1, 5, 8], either=[4])
    check_gaps_cover(report("trace.weft/saves/1"), 2, [0, 1])


FLIP = f"""
    kernel_workload seek 1
    echo 0 > {SWITCH}/tracing_on; kernel_workload seek 1 1; echo 1 > {SWITCH}/tracing_on
    kernel_workload seek 1 2"""


@pytest.mark.parametrize("machine", ["", "--via env --name db"], ids=["own", "peer"])
def test_a_stop_is_a_gap_live_and_on_a_peer(vm, machine):
    options = f"--strict {machine} {SEEKS} {WITNESS} -- bash -ec 'T='$T'{FLIP}'"
    check_gaps_cover(vm.sh(f"weft stream {options}", status=4).stdout, 3, [1])
    vm.sh(f"weft record {options}", status=4)
    # trace-cmd does not shift the times of a peer's instances, so it is no oracle here.
    check_gaps_cover(report(vm.guest.fetch("trace.weft", Path.cwd())), 3, [1])


def test_recover_keeps_the_gaps_from_before_and_after_a_kill(vm):
    vm.sh(
        f"""
        begin {SEEKS} {WITNESS}
        {FLIP}
        until_true '[ -e trace.weft/.spool/buffer0-gaps ]'
        kill -KILL $recorder; finish || true
        kernel_workload seek 1 3
        echo 0 > {SWITCH}/tracing_on; kernel_workload seek 1 4
        mkdir $T/instances/weft-1-0123abcd.knocks
        weft recover; [ -z "$(ls $T/instances)" ]"""
    )
    check_gaps_cover(report(vm.fetch()), 5, [1, 4])


@pytest.mark.parametrize("options", ["", "--compression none -o t.dat"], ids=["zstd", "plain"])
def test_a_full_disk_gives_a_finished_recording_with_exact_counts(vm, options):
    name = "t.dat" if options else "trace.weft"
    result = vm.sh(
        f"""
        mkdir small; mount -t tmpfs -o size=1M small small; trap 'umount small' EXIT
        (cd small; weft record {options} {SEEKS} -- taskset 1 kernel_workload seek 30000) ||
            [ $? = 125 ]
        cp -r small/* ."""
    )
    assert "No space left on device" in result.stderr and "larger -b" not in result.stderr
    kept = check_accounted_for(vm.read(name), 30000)
    assert kept > 5000 and f"{kept:,} events, {30000 - kept:,} lost" in result.stderr
    if options:
        return
    # As if the recorder had been killed at its last step.
    manifest = Path("trace.weft/weft.json")
    whole = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(whole | {"finished": False, "events": 0, "lost": {}}))
    weft("recover")
    recovered = json.loads(manifest.read_text())
    assert (recovered["events"], recovered["lost"]) == (kept, {"full": 30000 - kept})
    assert stats()["events"] == kept


def test_recover_on_a_full_disk_leaves_the_events_in_the_kernel(vm):
    result = vm.sh(
        f"""
        mkdir small; mount -t tmpfs -o size=1M small small; trap 'umount small' EXIT
        begin -o small/t.dat --when-full overwrite {SEEKS}
        taskset 1 kernel_workload seek 1000
        kill -KILL $recorder; finish || true
        cat /dev/zero > small/filler || true
        weft recover small/t.dat && exit 1
        mount -o remount,size=32M small
        weft recover small/t.dat
        cp small/t.dat ."""
    )
    assert "so they stay there" in result.stderr
    assert numbers(vm.read("t.dat")) == list(range(1000))


def test_wall_times_follow_steps_of_the_clock(vm):
    """Each seek's number is the Unix time just before it."""
    result = vm.sh(
        f"""
        begin {SEEKS} --via env --name db {SEEKS}; first=$recorder
        weft record -o local.dat --date -C local {SEEKS} & second=$!
        weft stream --format json --wall {SEEKS} > live & third=$!
        until_true '[ $(cat $T/instances/*.events/tracing_on | grep -c 1) = 4 ]'
        kernel_workload seek 1 $EPOCHSECONDS
        for hours in +3 -5 +2; do
            date -s "$hours hours" > /dev/null
            until_true '[ $(jq ".clock.wall_steps | length" trace.weft/weft.json \
                local.dat.recording/weft.json | grep -c ^'$((++steps))') = 2 ]'
            kernel_workload seek 1 $EPOCHSECONDS
        done
        kill -TERM $second $third; wait $second $third; finish; cat live"""
    )
    vm.fetch()
    weft("export", "--format", "ctf", "-o", "ctf")
    traces = ["trace.weft", "ctf", vm.fetch("local.dat")]
    recorded, *others = [events("--wall", trace) for trace in traces]
    live = [json.loads(line) for line in result.stdout.splitlines()]
    for lines in [recorded, *others, live]:
        walls = [datetime.fromisoformat(line["wall"]).timestamp() for line in seeks(lines)]
        assert len(set(numbers(lines))) == 4
        assert all(0 <= wall - truth < 600 for wall, truth in zip(walls, numbers(lines))), lines
    # The peer is the same kernel, so the true distance between the two copies of an event is 0.
    theirs = [line for line in seeks(recorded) if line["host"] == "db"]
    ours = [line for line in seeks(recorded) if line["host"] != "db"]
    for one, other in zip(theirs, ours, strict=True):
        assert one["error_ns"] < 600e9 and abs(one["ts"] - other["ts"]) < one["error_ns"] + 1e9


def test_rings_fit_in_what_the_cgroup_has_left(vm):
    result = vm.sh(
        """
        mkdir -p /run/groups; mount -t cgroup2 none /run/groups; top=/run/groups/top
        echo +memory > /run/groups/cgroup.subtree_control
        mkdir -p $top/inner; echo 100M > $top/memory.max
        trap 'rm /dev/shm/used; rmdir $top/inner $top; umount /run/groups' EXIT
        (
            echo $BASHPID > $top/inner/cgroup.procs
            head -c 50M /dev/zero > /dev/shm/used
            weft record --memory 60M -- true || [ $? = 125 ]
            weft record -- true
        )
        grep -x 'oom_kill 0' $top/memory.events"""
    )
    assert "--memory 60.0 MiB is too much: the limit of weft's cgroup leaves" in result.stderr
    assert "so the rings get" in result.stderr
