"""trace-cmd's options and its commands for tracing in steps, in real kernels."""

import re
from collections import Counter

import pytest
from support import needs, not_sanitized, run, weft
from vm.marks import every_kernel
from vm.traces import SEEKS, numbers, seeks

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]


def report(vm, name="t.dat"):
    return run("trace-cmd", "report", "-i", vm.fetch(name)).stdout


def test_globs_exclusions_filters_and_missing_events(vm):
    vm.sh(
        """weft record -i -e no_such -e 'sys_*_lseek' -f 'offset > 6' -f 'offset < 9' -e task \
            -v -e task_newtask -F -- kernel_workload seek 20"""
    )
    lines = vm.read()
    assert numbers(lines) == [7, 8]
    assert Counter(line["name"].split(":")[1] for line in lines) == {
        "task_rename": 1,
        "sys_enter_lseek": 2,
        "sys_exit_lseek": 20,
    }


def test_an_event_that_a_trigger_enables_has_its_format(vm):
    vm.sh(
        """weft record -F -v -e sys_exit_getpid -R enable_event:syscalls:sys_enter_lseek \
            -- kernel_workload seek 2"""
    )
    lines = vm.read()
    assert numbers(lines) == [0, 1] and len(lines) == 2


@every_kernel
def test_stacks_have_their_symbols(vm):
    vm.sh("weft record -o t.dat -T -F -e sched_process_exit -- true")
    assert "=> do_exit (" in report(vm)


def test_every_event_can_be_recorded(vm, tmp_path):
    vm.sh("weft record -o t.dat -F -e all -- true")
    file = vm.guest.fetch("t.dat", tmp_path)
    # trace-cmd words some rare events differently or not at all, so their text is not compared.
    # Nor are the names of tasks: see early_names.
    ours, theirs = (
        re.findall(r"^.{16}-(\d+) +\[(\d+)\] +[\d.]+: (\w+):", result.stdout, re.MULTILINE)
        for result in (weft("report", file), run("trace-cmd", "report", "-i", file))
    )
    names = {name for _, _, name in ours}
    assert ours == theirs and len(names) > 50 and "sched_process_exit" in names


@every_kernel
def test_pids_and_cpus_are_selected(vm):
    vm.sh(
        f"""
        tasks='kernel_workload seek 1 5; exec kernel_workload seek 1 6'
        weft record -o command.dat -F {SEEKS} -- sh -c "$tasks"
        weft record -o children.dat -F -c {SEEKS} -- sh -c "$tasks"
        weft record -o cpus.dat -M 2 {SEEKS} -- sh -c \
            'taskset 1 kernel_workload seek 1 7; taskset 2 kernel_workload seek 1 8'
        mkfifo go; (read < go; exec kernel_workload seek 1 9) &
        begin -o pid.dat -P $! -r 10 {SEEKS}
        chrt -ap $recorder | grep -q SCHED_FIFO
        other=$(jobs -p | head -1); kernel_workload seek 1; echo > go; wait $other
        finish"""
    )
    found = {
        name: numbers(vm.read(f"{name}.dat")) for name in ("command", "children", "cpus", "pid")
    }
    assert found == {"command": [6], "children": [5, 6], "cpus": [8], "pid": [9]}


@every_kernel
def test_sizes_reach_the_kernel(vm):
    result = vm.sh(
        f"""weft record -o t.dat -b 200 --subbuf-size 16 {SEEKS} -B other -b 100 {SEEKS} -- sh -c "
            cat $T/instances/*.events/buffer_size_kb $T/instances/other/buffer_size_kb
            taskset 1 kernel_workload seek 1000" """
    )
    main, other = map(int, result.stdout.split())
    assert 200 <= main < 216 and 100 <= other < 104
    assert ("--subbuf-size needs Linux 6.8" in result.stderr) == (vm.version == "6.1")
    assert sorted(numbers(vm.read("t.dat"))) == sorted(list(range(1000)) * 2)


def test_the_function_tracer(vm):
    vm.sh(
        """weft record -o t.dat -F -p function -l '__x64_sys_*' -l '^ksys_l[s]eek$' \
            -n '__x64_sys_m*' -- kernel_workload seek 3
        weft record -o stacks.dat -F -p function -l __x64_sys_lseek --func-stack \
            -- kernel_workload seek 3"""
    )
    text = report(vm)
    assert text.count(" __x64_sys_lseek\n") == text.count(" ksys_lseek\n") == 3
    assert "__x64_sys_openat" in text and "__x64_sys_mmap" not in text
    assert report(vm, "stacks.dat").count("=> do_syscall_64") == 3


@every_kernel
def test_the_function_graph_tracer(vm):
    # A call is one line only if it returns on the same CPU.
    vm.sh(
        """weft record -o t.dat -p function_graph -l __x64_sys_lseek -l ksys_lseek -l '*fdget_pos' \
            -g __x64_sys_lseek --max-graph-depth 2 -F -- taskset 1 kernel_workload seek 3"""
    )
    calls = [line.split("|")[1].strip() for line in report(vm).split("\n") if "|" in line]
    assert calls == ["__x64_sys_lseek() {", "ksys_lseek();", "}"] * 3


def test_the_recorder_does_not_trace_itself(vm):
    result = vm.sh(
        """weft record -b 64 -e sys_enter_splice -e sys_enter_lseek -p function -l '*splice*' \
            -- sh -c 'kernel_workload seek 5000; echo $PPID'"""
    )
    lines = vm.read()
    assert seeks(lines) and int(result.stdout) not in {line.get("pid") for line in lines}


@every_kernel
def test_start_stop_show_extract_reset(vm):
    result = vm.sh(
        f"""
        weft start -e sched_switch -R 'traceoff if prev_pid == 99999' -b 500 -M 1 -C mono -T
        weft start {SEEKS} -M 3 -R 'traceoff:5 if offset == 99'
        kernel_workload seek 3
        weft stop
        kernel_workload seek 3 3
        weft show
        weft extract
        weft extract -o empty.dat
        weft reset"""
    )
    shown = [line for line in result.stdout.split("\n") if line and not line.startswith("#")]
    assert len(shown) == 3 and all("sys_lseek(" in line for line in shown)
    lines = vm.read("trace.dat")
    assert numbers(lines) == [0, 1, 2] and lines[0]["comm"] == "kernel_workload"
    assert abs(float(shown[0].split(": ")[0].split()[-1]) - lines[0]["ts"] / 1e9) < 2e-6
    assert vm.read("empty.dat") == []


def test_steps_on_an_instance_with_a_command_and_the_tsc(vm):
    vm.sh(
        f"""
        weft start --tsc2nsec -F -B mine -b 16 {SEEKS} -- taskset 1 kernel_workload seek 5000
        weft stop -B mine
        weft extract -B mine -o t.dat
        weft reset -B mine -d"""
    )
    lost, *lines = vm.read("t.dat")
    assert numbers(lines) == list(range(lost["fields"]["count"], 5000)) and lines[0]["ts"] == 0


def test_steps_mix_with_trace_cmds(vm):
    vm.sh(
        f"""trace-cmd start {SEEKS}; kernel_workload seek 2; weft stop; weft extract; weft reset"""
    )
    assert numbers(vm.read("trace.dat")) == [0, 1]


def test_list_shows_events_tracers_and_clocks(vm):
    words = vm.sh("weft list").stdout.split()
    assert {"sched:sched_switch", "function_graph", "x86-tsc", "local"} <= set(words)


def test_under_sudo_the_caller_runs_the_command_and_owns_the_output(vm):
    result = vm.sh(
        f"""
        SUDO_UID=65534 SUDO_GID=65534 SUDO_USER=nobody weft record {SEEKS} -- id -u
        weft record --user nobody -o t.dat {SEEKS} -- id -u
        find trace.weft t.dat ! -user nobody"""
    )
    assert result.stdout == "65534\n65534\n"
