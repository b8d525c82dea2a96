"""Recording in real kernels: time, order, names, losses and the file."""

import json
import re
import struct

import pytest
from support import events, needs, not_sanitized, run, weft
from vm.marks import every_kernel
from vm.traces import SEEKS, as_integer, check_accounted_for, numbers, seeks

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]


@every_kernel
def test_overruns_are_losses_with_the_kernels_counts(vm):
    # This test comes first: in Linux 6.1, -b as the first use of ftrace can spoil the main buffer.
    result = vm.sh(
        f"""
        begin -b 16 {SEEKS}
        for first in 0 5000 10000 15000; do
            pause_recorder
            taskset 1 kernel_workload seek 5000 $first
            kill -CONT $recorder
            until_drained
        done
        awk '/^overrun/ {{ print $2 }}' $T/instances/*.events/per_cpu/cpu0/stats
        finish"""
    )
    lines = vm.read()
    assert 20000 - check_accounted_for(lines, 20000) == int(result.stdout)
    assert sum(line["kind"] == "lost" for line in lines) == 4
    assert f"{int(result.stdout):,}" in result.stderr


@every_kernel
def test_a_gap_before_a_full_subbuffer_gets_its_count(vm):
    # Markers of this length fill a page to its last byte, so the kernel cannot store the count.
    vm.sh(
        """
        begin -B marks -b 16
        pause_recorder
        taskset 1 bash -c "for i in {1000..3999}; do echo \\$i-abcdefghijklm; done \
            > $T/instances/marks/trace_marker"
        kill -CONT $recorder
        finish"""
    )
    lost, first, *rest = vm.read()
    assert lost["fields"]["count"] == int(first["fields"]["buf"][:4]) - 1000 == 2999 - len(rest)


@every_kernel
def test_events_that_a_full_buffer_refuses_are_counted(vm):
    vm.sh(
        f"""
        begin --strict -b 16 -O nooverwrite {SEEKS}
        pause_recorder; taskset 1 kernel_workload seek 5000; kill -CONT $recorder
        finish""",
        status=4,
    )
    lines = vm.read()
    assert check_accounted_for(lines, 5000) < 5000
    assert lines[-1]["fields"]["reason"] == "full"


@pytest.mark.parametrize("clock", [pytest.param("x86-tsc", marks=every_kernel), "mono"])
def test_program_events_bracket_their_system_calls(vm, clock):
    vm.sh(
        f"""weft record --strict -C {clock} -b 4000 --memory 16M -F {SEEKS} -e sys_exit_lseek \
            -- kernel_workload bracket 25000"""
    )
    recording = vm.fetch()
    names = re.findall(r"seek:\w+|sys_e\w+", weft("report", recording).stdout)
    assert names == ["seek:before", "sys_enter_lseek", "sys_exit_lseek", "seek:after"] * 25000


def tsc2nsec(file):
    """The multiplier, shift and offset of option 14."""
    return struct.unpack_from("<IIQ", file.read_bytes().split(struct.pack("<HI", 14, 16), 1)[1])


@pytest.mark.parametrize(
    "options, first_source",
    [
        (f"{SEEKS} -B late -e sys_exit_lseek -F", "user"),
        (f"{SEEKS} -B early -e sched_process_exec", "kernel"),
    ],
)
def test_the_lowest_timestamp_of_all_is_the_origin(vm, options, first_source):
    vm.sh(f"weft record --tsc2nsec {options} -- kernel_workload bracket 3")
    recording = vm.fetch()
    lines = events(recording)
    assert (lines[0]["ts"], lines[0]["source"]) == (0, first_source)
    mult, shift, offset = tsc2nsec(recording / "kernel.dat")
    raw = [line["ts"] for line in events("--raw-ts", recording / "kernel.dat")]
    kernel = [line["ts"] for line in lines if line["source"] == "kernel"]
    assert [(time - offset) * mult >> shift for time in raw] == kernel
    assert [line["ts"] for line in events(recording / "kernel.dat")] == kernel


@every_kernel
def test_tsc_times_are_nanoseconds(vm):
    result = vm.sh(
        f"""weft record --tsc2nsec {SEEKS} -- bash -c '
            for i in 0 1; do
                echo $EPOCHREALTIME; kernel_workload seek 1 $i; echo $EPOCHREALTIME; sleep 1
            done'"""
    )
    wall = [float(word) for word in result.stdout.split()]
    first, second = seeks(vm.read())
    assert wall[2] - wall[1] < (second["ts"] - first["ts"]) / 1e9 < wall[3] - wall[0]


@pytest.mark.extended
def test_ten_thousand_short_tasks_have_their_names_and_processes(vm):
    vm.sh(f"weft record --strict {SEEKS} -- kernel_workload tasks 10000")
    lines = seeks(vm.read())
    assert len(lines) == 20000
    for line, number in zip(lines, numbers(lines)):
        renamed = as_integer(line["fields"]["whence"]) == 1
        assert line["comm"] == (f"task{number}" if renamed else "kernel_workload")
        assert line["pid"] == -as_integer(line["fields"]["fd"]) % 2**32
        assert (line["pid"] == line["tid"]) == (number % 10 == 0)


def test_a_reused_tid_has_each_name_in_its_time(vm):
    vm.sh(
        f"""weft record {SEEKS} -- bash -c '
            for i in 0 10 20 30 40; do
                echo 29999 > /proc/sys/kernel/ns_last_pid; kernel_workload tasks 1 $i
            done'"""
    )
    lines = seeks(vm.read())
    # A new kernel thread may take the number.
    assert len({line["tid"] for line in lines}) < 5
    assert [line["comm"] for line in lines[1::2]] == [f"task{n}" for n in range(0, 50, 10)]
    assert all(line["pid"] == line["tid"] for line in lines)


@every_kernel
def test_every_task_that_is_scheduled_has_the_name_that_the_kernel_gives_it(vm):
    vm.sh("weft record --kernel -- sh -c 'ls; kernel_workload tasks 20; sleep 0.2; sync'")
    lines = vm.read()
    switches = [line for line in lines if line["name"] == "sched:sched_switch" and line["tid"]]
    assert {"ls", "sleep", "task10"} <= {line["comm"] for line in switches}
    for line in switches:
        assert line["comm"] == line["fields"]["prev_comm"] and line["pid"] > 0
    assert {"sched:sched_waking", "irq:softirq_exit", "irq_vectors:local_timer_entry"} <= {
        line["name"] for line in lines
    }


def test_threads_in_a_pid_namespace_join_their_kernel_events(vm):
    vm.sh(f"weft record --kernel {SEEKS} -- unshare -pf kernel_workload threads 50")
    lines = vm.read()
    program = [line for line in lines if line["name"] == "seek:before"]
    assert [line["vpid"] for line in program] == [1] * 50
    assert [(line["pid"], line["tid"]) for line in program] == [
        (line["pid"], line["tid"]) for line in seeks(lines)
    ]


@pytest.mark.parametrize(
    "options, version, compression",
    [("", 7, "zstd"), ("--compression none", 7, "none"), ("--file-version 6", 6, "")],
)
def test_a_plain_file_has_the_last_event_of_an_idle_cpu(vm, options, version, compression):
    vm.sh(
        f"weft record -o t.dat {options} {SEEKS} -B b {SEEKS} -- taskset 2 kernel_workload seek 1"
    )
    assert vm.sh("ls -A").stdout == "t.dat\n"
    file = vm.fetch("t.dat")
    assert [(line["cpu"], line["comm"]) for line in events(file)] == [(1, "kernel_workload")] * 2
    assert file.read_bytes()[10:].startswith(str(version).encode())
    assert file.read_bytes()[18:].startswith(compression.encode())


def test_a_file_has_only_the_formats_and_symbols_that_it_needs(vm):
    vm.sh(
        """weft record -o short.dat --compression none -e sched_switch -e hrtimer_start \
            -e rcu_utilization -- sleep 0.1
        weft record -o all.dat -a -e sched_switch -- true"""
    )
    short, every = vm.fetch("short.dat"), vm.fetch("all.dat")
    assert re.findall(rb"name: (\w+)\nID", short.read_bytes()) == [
        b"rcu_utilization",
        b"sched_switch",
        b"hrtimer_start",
    ]
    assert len(run("trace-cmd", "dump", "--kallsyms", "-i", short).stdout.split("\n")) < 500
    text = run("trace-cmd", "report", "-i", short).stdout
    assert "function=hrtimer_wakeup" in text and "Start context switch" in text
    assert run("trace-cmd", "dump", "--events", "-i", every).stdout.count("\nID: ") > 1000


def test_date_gives_wall_clock_times(vm):
    result = vm.sh(
        f"date +%s; weft record -o t.dat --date {SEEKS} -- kernel_workload seek 1; date +%s"
    )
    before, after = map(int, result.stdout.split())
    assert before <= vm.read("t.dat")[0]["ts"] // 10**9 <= after


@every_kernel
def test_a_second_save_has_the_history_that_the_first_took(vm):
    result = vm.sh(
        f"""
        begin --when-full overwrite -b 64 {SEEKS}
        size=$(du -bs trace.weft)
        taskset 1 kernel_workload seek 5000
        kernel_workload threads 0; sleep 0.5
        [ "$size" = "$(du -bs trace.weft)" ]
        weft save
        taskset 1 kernel_workload seek 10 5000
        weft save
        taskset 1 kernel_workload seek 10 5010
        finish"""
    )
    recording = vm.fetch()
    first, second, last = (events(recording / name) for name in ("saves/1", "saves/2", "."))
    kept = check_accounted_for(first, 5000)
    assert 1000 < kept < 2000, result
    assert check_accounted_for(second, 5010) == kept + 10
    assert check_accounted_for(last, 5020) == kept + 20
    assert {line["comm"] for line in seeks(last)} == {"kernel_workload"}
    assert "whole_from" in json.loads((recording / "saves/1/weft.json").read_text())


@pytest.mark.parametrize(
    "limit, size, count", [("-m 200", 200 << 10, 20000), ("--max-size 4M", 4 << 20, 120000)]
)
def test_a_size_limit_keeps_the_newest_and_counts_the_rest(vm, limit, size, count):
    result = vm.sh(
        f"""
        begin {limit} --compression none -b 6000 {SEEKS}
        taskset 1 kernel_workload seek {count}
        until_drained
        pause_recorder; du -bs trace.weft; kill -CONT $recorder
        finish"""
    )
    assert int(result.stdout.split()[0]) < size + (64 << 10)
    assert size / 8 < check_accounted_for(vm.read(), count) * 44 < size


def test_memory_does_not_grow_with_the_length_of_the_recording(vm):
    # Repairing a gap takes memory too, so the buffer holds all that either run writes.
    result = vm.sh(
        """for count in 100000 400000; do
            busybox time -f %M -o peak weft record --strict -b 20000 -s 10000 -e sys_enter_lseek \
                -- taskset 1 kernel_workload seek $count
            cat peak
        done"""
    )
    short, long = map(int, result.stdout.split())
    assert long < short + 4096  # in KB; the longer has 13 MB more events
