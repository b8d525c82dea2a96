"""In real kernels: a buffer that someone else stops, and a recovery on a full disk."""

import pytest
from support import needs, not_sanitized
from vm.traces import SEEKS, numbers

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]


def test_stop_leaves_a_recorders_buffer_alone_and_another_program_is_noticed(vm):
    result = vm.sh(
        f"""
        begin --top-level {SEEKS}
        weft stop && exit 1
        kernel_workload seek 2
        echo 0 > $T/tracing_on
        kernel_workload seek 2 2
        finish"""
    )
    assert "another weft is recording" in result.stderr
    assert "turned off tracing in ftrace's main buffer" in result.stderr
    assert numbers(vm.read()) == [0, 1]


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
