"""In real kernels: other users are undisturbed, tracefs is restored, and mistakes are explained.

The `vm` fixture compares tracefs before and after each test.
"""

from pathlib import Path

import pytest
from support import events, needs, not_sanitized, run
from vm.marks import every_kernel
from vm.traces import SEEKS, check_accounted_for, numbers, seeks

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

# One of each kind of change to the main buffer, and an instance.
TOP_LEVEL = f"""--top-level {SEEKS} -R 'stacktrace:1 if offset < 0' -b 3000 -M 1 -O sym-offset \
    -p function -l ksys_sync -n __x64_sys_read --func-stack -B extra -e sys_enter_sync"""


def test_a_trace_cmd_and_another_weft_are_undisturbed(vm):
    vm.sh(
        f"""
        trace-cmd start -T {SEEKS}
        begin -o other.dat {SEEKS}
        kernel_workload seek 2
        weft record -C mono -b 2000 --kernel -e sys_enter_lseek -f 'offset == 3' \
            -p function -l ksys_sync -- kernel_workload seek 2 2
        kernel_workload seek 2 4
        finish
        weft extract -o theirs.dat
        weft reset"""
    )
    assert numbers(vm.read("theirs.dat")) == numbers(vm.read("other.dat")) == list(range(6))
    lines = vm.read()
    assert numbers(lines) == [3] and "ftrace:kernel_stack" not in {line["name"] for line in lines}


@every_kernel
def test_function_graph_leaves_a_busy_main_buffer_alone(vm):
    graph = "-p function_graph -l ksys_sync"
    vm.sh(f"weft start {graph}")
    before = vm.tracefs()
    result = vm.sh(f"weft record {graph} --max-graph-depth 1 -- true", status=125)
    assert ("which is in use" if vm.version == "6.1" else "would disturb") in result.stderr
    assert vm.tracefs() == before
    vm.sh("weft reset")


@every_kernel
def test_the_settings_of_a_borrowed_main_buffer_come_back(vm):
    vm.sh(
        """weft start -C global -b 700 -P 1 -e sched_switch -e sys_enter_lseek -f 'offset == 77' \
            -p function -l ksys_fallocate"""
    )
    before = vm.tracefs()
    result = vm.sh(f"weft record {TOP_LEVEL} -- taskset 1 kernel_workload seek 2")
    assert "was in use" in result.stderr
    assert vm.tracefs() == before
    assert numbers(vm.read()) == [0, 1]
    vm.sh("weft reset")


def test_a_buffer_serves_one_weft_at_a_time(vm):
    result = vm.sh(
        f"""
        begin --top-level {SEEKS}
        weft reset && exit 1
        weft record -o second.dat --top-level {SEEKS} -- true && exit 1
        kernel_workload seek 1
        finish"""
    )
    assert result.stderr.count("another weft is recording") == 2
    assert numbers(vm.read()) == [0]


@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_a_signal_ends_the_recording_cleanly(vm, signal):
    vm.sh(
        f"""
        set -m
        weft record {TOP_LEVEL} &
        until_true '[ "$(cat $T/current_tracer $T/tracing_on | xargs)" = "function 1" ]'
        taskset 1 kernel_workload seek 2
        kill -{signal} $!; wait $!"""
    )
    assert numbers(vm.read()) == [0, 1]


# A kill costs what the recorder has read and not yet written. 20,000 seeks fill 217 pages.
UNTIL_WRITTEN = """
    until_true 'find trace.weft -name "buffer0-cpu0.*" -size +867k | grep -q .'
    until_true 'grep -rq --include "tasks.*" kernel_workload trace.weft'"""


@pytest.mark.parametrize(
    "options, wait",
    [
        pytest.param(SEEKS, UNTIL_WRITTEN, id="own", marks=every_kernel),
        pytest.param(TOP_LEVEL, UNTIL_WRITTEN, id="top"),
        pytest.param(f"--when-full overwrite {SEEKS}", "", id="flight"),
    ],
)
def test_recover_finishes_from_the_disk_and_the_kernel(vm, options, wait):
    vm.sh(
        f"""
        begin {options}
        taskset 1 kernel_workload seek 20000
        {wait}
        kill -KILL $recorder; finish || true
        taskset 1 kernel_workload seek 5 20000
        weft recover trace.weft"""
    )
    lines = vm.read()
    assert check_accounted_for(lines, 20005) == 20005
    assert {line["comm"] for line in lines} == {"kernel_workload"}


def test_a_kill_in_a_flood_loses_nothing_silently(vm):
    vm.sh(
        f"""
        for run in 1 2 3 4; do
            begin -o run$run -b 64 {SEEKS}
            taskset 1 kernel_workload seek 60000 &
            sleep 0.$((run * 7)); kill -KILL $recorder; wait $!; finish || true
            weft recover run$run
        done"""
    )
    for number in range(1, 5):
        assert check_accounted_for(vm.read(f"run{number}"), 60000) > 0


def check_cut_short(recording):
    """CPU 0 has the first seeks, and each CPU of both buffers ends in a loss of unknown size."""
    lines = events(recording)
    found = seeks(lines)
    assert len(found) > 900 and numbers(found) == list(range(len(found)))
    losses = [line for line in lines if line["kind"] == "lost"]
    assert {loss["fields"]["count"] for loss in losses} == {None}
    assert [loss["ts"] for loss in losses if loss["cpu"] == 0] == [0, found[-1]["ts"]]
    assert [loss["ts"] for loss in losses if loss["cpu"] == 1] == [0, 0]
    theirs = run("trace-cmd", "report", "-i", recording / "kernel.dat").stdout
    assert theirs.count("sys_enter_lseek") == len(found)


def test_reset_frees_a_killed_recorders_buffers(vm):
    result = vm.sh(
        f"""
        begin {TOP_LEVEL} -s 1000
        taskset 1 kernel_workload seek 1000
        until_true 'find trace.weft -name "buffer0-cpu0.*" -size +39k | grep -q .'
        kill -KILL $recorder; finish || true
        weft reset
        [ -z "$(ls $T/instances)" ]
        weft recover trace.weft"""
    )
    assert "had not reached the disk" in result.stderr
    check_cut_short(vm.guest.fetch("trace.weft", Path.cwd()))


def test_later_runs_leave_a_killed_recorders_events_for_recover(vm):
    result = vm.sh(
        f"""
        begin --when-full overwrite {TOP_LEVEL}
        taskset 1 kernel_workload seek 3
        kill -KILL $recorder; finish || true
        weft record -q -o next.dat {SEEKS} -- true
        weft start -e sched_switch && exit 1
        weft start -B other -e sched_switch; weft reset -B other -d
        weft recover trace.weft"""
    )
    assert "still tracing for a recorder that was killed" in result.stderr
    assert "main buffer holds a killed recorder's events" in result.stderr
    assert numbers(vm.read()) == [0, 1, 2]


def test_events_that_a_full_disk_refused_are_a_loss_in_the_file(vm):
    result = vm.sh(
        f"""
        mkdir small; mount -t tmpfs -o size=1M small small; trap 'umount small' EXIT
        begin -o small/t.dat {SEEKS} 2> errors
        taskset 1 kernel_workload seek 30000
        until_true 'grep -q "No space" errors'
        mount -o remount,size=16M small
        finish || [ $? = 125 ]
        cp small/t.dat .; cat errors"""
    )
    kept = check_accounted_for(vm.read("t.dat"), 30000)
    assert f"{kept:,} events, {30000 - kept:,} lost" in result.stdout


@pytest.mark.parametrize(
    "options, message",
    [
        ("-e sched_swich", "sched_switch?"),
        ("-B ../up", "cannot be the name"),
        pytest.param(
            "-e sched_switch -f 'prev_pdi == 1'",
            "prev_pdi == 1\n           ^\n  parse_error: Field not",
            marks=every_kernel,
        ),
        ("--top-level -e sched_switch -f 'prev_pid =='", "parse_error"),
        pytest.param(
            "-e sched_switch -R hist:keys=nonsense", "Couldn't find field", marks=every_kernel
        ),
        ("-p functoin", "Did you mean function?"),
        ("-p function -l no_such_function", "no function"),
        ("-p function_graph -g no_such_function", "no function"),
        ("-e sched_switch -O stacktrase", "Did you mean stacktrace?"),
        ("-e sched_switch -M 100", "only CPUs 0 to"),
        ("-e sched_switch -P 99999", "no task 99999"),
        pytest.param("-e sched_switch -b 100000000", "smaller -b", marks=every_kernel),
    ],
)
def test_a_mistake_is_explained_before_the_command_starts(vm, options, message):
    result = vm.sh(f"weft record {options} -- touch ran", status=125)
    assert message in result.stderr
    assert vm.sh("ls -A").stdout == ""


def test_a_command_that_cannot_run(vm):
    vm.sh(f"weft record {TOP_LEVEL} -- ./absent", status=127)


def test_no_permission(vm):
    nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups weft"
    for command, status in [("record --kernel -- touch ran", 125), ("start -e sched", 1)]:
        assert "sudo" in vm.sh(f"{nobody} {command}", status=status).stderr
    assert vm.sh("ls -A").stdout == ""


def test_no_tracefs(vm):
    record = f"weft record -o t.dat {SEEKS} -- kernel_workload seek 1"
    vm.sh(f'unshare -m bash -c "umount $T && {record}"')
    assert numbers(vm.read("t.dat")) == [0]
    hidden = "umount $T && mount -t tmpfs none /sys/kernel"
    assert "tracefs" in vm.sh(f'unshare -m bash -c "{hidden} && {record}"', status=125).stderr


def test_missing_optional_files(vm):
    hide = " && ".join(
        f"mount --bind /dev/null {file}"
        for file in ("/proc/kallsyms", "$T/printk_formats", "$T/saved_cmdlines")
    )
    result = vm.sh(f'unshare -m bash -c "{hide} && weft record -T -F -e sched_process_exit true"')
    assert "will appear as numbers" in result.stderr
    assert [line["comm"] for line in vm.read()] == ["true", "true"]


@every_kernel
def test_a_cpu_that_goes_offline_and_comes_online(vm):
    vm.sh(
        f"""
        online=/sys/devices/system/cpu/cpu1/online
        echo 0 > $online
        begin {SEEKS}
        kernel_workload seek 1
        echo 1 > $online
        taskset 2 kernel_workload seek 1 1
        echo 0 > $online
        finish
        echo 1 > $online"""
    )
    assert [line["cpu"] for line in vm.read()] == [0, 1]


def test_a_recorder_inside_a_pid_namespace(vm):
    inside = f"unshare -pf --mount-proc weft record {SEEKS}"
    assert "pid namespace" in vm.sh(f"{inside} -F -- true", status=125).stderr
    switches = "-e sched:sched_switch"
    assert "pid namespace" in vm.sh(f"{inside} {switches} -- kernel_workload bracket 1").stderr
    before, seek, after = (line for line in vm.read() if "seek" in line["name"])
    assert seek["comm"] == "kernel_workload"
    assert before["tid"] == after["tid"] == seek["tid"] != before["vtid"]
