"""Kernel tracing in a sandbox works or names the setting in its way, and `doctor` says the same."""

import re
import shlex

import pytest
from support import events, needs, not_sanitized
from systemd_options import confined, hardened, needs_systemd, system_service
from vm import USUAL
from vm.fixtures import Machine
from vm.marks import every_kernel
from vm.traces import SEEKS, numbers

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

RECORD = f"weft record {SEEKS} -- kernel_workload seek 2"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


def within(vm, mounts, prefix, command, status=0):
    script = shlex.quote(f"{mounts or ':'}; {prefix} {command}")
    return vm.sh(f"chmod 777 .; export T; unshare -m bash -ec {script}", status=status)


def diagnosis(vm, mounts, prefix):
    """The grade of the topic `kernel`, and its text."""
    output = within(vm, mounts, prefix, "weft doctor").stdout
    return re.search(r"^(\w+) +kernel +(.*)", output, re.M | re.S).groups()


def check_works(vm, mounts="", prefix="", record=RECORD):
    assert diagnosis(vm, mounts, prefix)[0] == "ok"
    errors = within(vm, mounts, prefix, record).stderr
    assert numbers(vm.read()) == [0, 1]
    return errors


def check_names(setting, vm, mounts="", prefix=""):
    grade, text = diagnosis(vm, mounts, prefix)
    errors = within(vm, mounts, prefix, RECORD, status=125).stderr
    assert grade == "note" and setting in text
    assert text.split()[: len(errors.split()) - 1] == errors.split()[1:]


@needs_systemd
def test_a_filter_that_kills_for_perf_and_for_priorities(vm):
    prefix = shlex.join(confined(*hardened()))
    check_works(vm, prefix=prefix)
    refused = vm.sh(f"{prefix} weft record -r 5 {SEEKS} -- true", status=125)
    assert "SystemCallFilter=sched_setscheduler" in refused.stderr


@needs_systemd
@pytest.mark.extended
def test_a_filter_that_kills_for_mount(vm):
    check_names("SystemCallFilter=", vm, "umount $T", shlex.join(confined(*system_service())))


def test_a_proc_with_only_processes(vm):
    mount = "mount -t proc -o subset=pid,hidepid=invisible proc /proc"
    errors = check_works(vm, mount, record=RECORD.replace("record", "record -T"))
    assert "ProcSubset=pid" in errors


def test_a_tracefs_that_is_read_only_or_covered(vm):
    # An earlier test may have left it mounted under debugfs too.
    hide = "umount -a -l -t tracefs,debugfs; mount -t tmpfs none $T"
    check_names("InaccessiblePaths=", vm, hide)
    check_names("ProtectKernelTunables=", vm, "mount -o remount,bind,ro $T")


@every_kernel
@pytest.mark.extended
def test_a_tracefs_that_is_open_to_a_group(booted):
    # Its owner and modes are the whole kernel's.
    machine = Machine(booted.version)
    try:
        machine.sh("mount -o remount,gid=65534,mode=770 $T; chmod g+w $T/* $T/instances")
        check_names("chown -R 65534 /sys/kernel/tracing", machine, prefix=NOBODY)
        machine.sh("chown -R 65534 $T")
        check_works(machine, prefix=NOBODY)
    finally:
        machine.close()


@pytest.mark.extended
def test_a_service_that_has_a_capability_and_is_not_root(vm):
    check_works(vm, prefix=f"{NOBODY} --inh-caps +dac_override --ambient-caps +dac_override")


@pytest.mark.extended
def test_lockdown():
    machine = Machine(USUAL)
    try:
        mount = "mount -t securityfs none /sys/kernel/security"
        within(machine, mount, "", "echo integrity > /sys/kernel/security/lockdown")
        check_works(machine)
        within(machine, mount, "", "echo confidentiality > /sys/kernel/security/lockdown")
        check_names("lockdown=confidentiality", machine)
        check_names("lockdown=confidentiality", machine, mount, NOBODY)
    finally:
        machine.close()


def test_the_kernel_and_a_program_agree_in_a_time_namespace(vm):
    shifted = "unshare --time --fork --monotonic"
    vm.sh(f"{shifted} 5000 weft record -C mono -e sched_process_exit -- {shifted} 70000 emit 1 5")
    lines = events(vm.fetch())
    names = [line["name"] for line in lines]
    assert names.count("test:tick") == 5 and names[-1] == "sched:sched_process_exit"
    assert lines[-1]["ts"] < 1000 * 10**9
