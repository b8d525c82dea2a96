"""The cross-built weft in an emulated arm64 kernel. What it records is read here."""

import json
import os
from pathlib import Path

import pytest
from fields import C_EVENTS, EVALUATED_ONCE, content
from recordings import check_ticks, check_victims, check_with_babeltrace, losses, named, numbers
from released.transcript import unpack
from support import BIN, ROOT, events, weft
from vm import Guest
from vm.arm64 import Arm64Kernel
from vm.traces import check_agreement
from watching import assert_is_at, first_cause
from why_support import why

CROSS = ROOT / "build/arm64"
PROGRAMS = [
    "weft",
    "emit",
    "fields_c",
    "fields_cxx",
    "awkward",
    "killed_writers",
    "kernel_workload",
    "slow",
    "sampled",
]
WAYS = {"per-cpu": "", "per-thread": "--buffers per-thread", "mono": "-C mono"}

pytestmark = pytest.mark.skipif(not CROSS.exists(), reason="run scripts/test arm64")
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@pytest.fixture(scope="module")
def guest():
    with Guest(Arm64Kernel()) as guest:
        guest.put(CROSS / "lib/libweft.so.0", *(CROSS / "bin" / name for name in PROGRAMS))
        assert guest.run("mkdir /opt/weft -p && mv /scratch/* /opt/weft").status == 0
        yield guest


def sh(guest, script, status=0):
    result = guest.run(f"export PATH=/opt/weft:$PATH LD_LIBRARY_PATH=/opt/weft; set -e; {script}")
    assert result.status == status, result
    return result


def record(guest, arguments, status=0):
    result = sh(guest, f"weft record {arguments}", status)
    guest.fetch("trace.weft", Path.cwd())
    return result


def clock():
    return json.loads(Path("trace.weft/weft.json").read_text())["clock"]


@every_way
def test_every_c_field(guest, way):
    record(guest, f"{way} fields_c", EVALUATED_ONCE)
    lines = check_with_babeltrace()
    assert content(lines) == C_EVENTS
    assert all(("cpu" in line) == ("per-thread" not in way) for line in lines)
    assert clock()["name"] == ("mono" if "mono" in way else "arm64-cntvct")


def test_cxx_fields_are_those_of_this_machine(guest):
    status = weft("record", "-o", "here", BIN / "fields_cxx", status=None).returncode
    record(guest, "fields_cxx", status)
    assert content(check_with_babeltrace()) == content(events("here")) != []


def test_strings_of_every_length(guest):
    record(guest, "awkward every_length")
    text = "abcdefghijklmnopqrstuvw" * 9
    found = [line["fields"] for line in named(events(), "test:text")]
    assert found == [{"text": text[:length], "length": length} for length in range(200)]


@pytest.mark.parametrize("mode", ["discard", "block", "overwrite"])
def test_preempted_writers_are_recorded_or_counted(guest, mode):
    record(guest, f"--when-full {mode} --memory 256K emit 4 30000")
    lines = check_with_babeltrace()
    check_ticks(lines, 120_000)
    assert "damaged" not in losses(lines) and (mode != "block" or losses(lines) == {})


@every_way
def test_sequences_restart_after_signals(guest, way):
    emitted = int(record(guest, f"--when-full block -x 'life:*' {way} awkward signals").stdout)
    check_ticks(events(), emitted)
    assert losses(events()) == {}


def test_a_fault_inside_a_sequence(guest):
    record(guest, "--strict -x 'life:*' awkward fault_inside_event")
    assert numbers(events()) == list(range(5))
    assert [line["fields"] for line in named(events(), "test:guarded")] == [{"bytes": "00" * 20}]


def test_killed_writers(guest):
    check_victims(record(guest, "--when-full block killed_writers 30").stdout, 30)


def test_the_timer_keeps_time(guest):
    script = "emit 1 1; echo $EPOCHREALTIME; sleep 1; echo $EPOCHREALTIME; emit 1 1"
    around = f"echo $EPOCHREALTIME; {script}; echo $EPOCHREALTIME"
    said = record(guest, f"bash -c '{around}'").stdout.split()
    start, asleep, awake, end = (float(word) for word in said if "." in word)
    first, second = events()
    assert awake - asleep < (second["ts"] - first["ts"]) / 1e9 < end - start


def test_kernel_events_share_a_clock_with_the_program(guest):
    record(guest, "-e sched_switch emit 1 3")
    check_agreement(Path("trace.weft/kernel.dat"))
    assert clock()["name"] == "mono"
    lines = events()
    for tick in named(lines, "test:tick"):
        switches = named(lines[: lines.index(tick)], "sched:sched_switch")
        last = [switch for switch in switches if switch["cpu"] == tick["cpu"]][-1]
        assert last["fields"]["next_pid"] == tick["tid"]
    assert numbers(lines) == [0, 1, 2]


def test_why_knows_what_a_thread_did(guest):
    record(guest, "--kernel fields_c", EVALUATED_ONCE)
    span = json.loads(weft("why", "--format", "json", "--span", "c:inner").stdout)
    assert span["running_ns"] > 0 and span["unknown_ns"] == 0


def test_a_lock_s_holder_and_waiter_without_perf(guest):
    nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
    refuse = "echo 3 > /proc/sys/kernel/perf_event_paranoid; chmod 777 ."
    assert "perf is refused" in sh(guest, f"{refuse}; {nobody} weft doctor").stdout
    sh(guest, f"{refuse}; {nobody} weft record -o held.weft slow mutex 1500")
    guest.fetch("held.weft", Path.cwd())
    cause = first_cause(why("held.weft")[0])
    assert (cause["kind"], cause["comm"]) == ("woken", "holder")
    assert_is_at(cause["stack"], "burn")
    assert_is_at(cause["waited_at"], "get")


@pytest.mark.parametrize("what", ["calls", "interruptions", "threads"])
def test_being_sampled_changes_nothing(guest, what):
    assert sh(guest, f"weft record -q sampled {what}").stdout == sh(guest, f"sampled {what}").stdout


@pytest.mark.parametrize(
    "name", ["programs.weft", "kernel.weft", "peer.weft", "version6.dat", "exported-peer.ctf"]
)
def test_traces_of_x86_read_there_as_here(guest, name):
    unpack(ROOT / f"tests/released/1/{name}.tar.gz", Path.cwd())
    guest.put(Path(name))
    commands = ["report -t", "report --format json", "report --format babeltrace", "stats"]
    for command in commands + ["why --top 20"] * (name in ("programs.weft", "kernel.weft")):
        there = sh(guest, f"TZ=UTC weft {command} {name}").stdout
        here = weft(*command.split(), name, env={"TZ": "UTC"}).stdout
        assert there == os.fsencode(here).decode(errors="replace") != ""
