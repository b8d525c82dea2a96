"""Whatever the command starts is recorded, or is a loss with its name."""

import collections
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from recordings import (
    EMIT,
    STATIC,
    babeltrace_counts,
    check_ticks,
    check_with_babeltrace,
    compile_program,
    is_running,
    named,
    needs_babeltrace,
    pause,
    record,
    segment_of,
    wait_until,
)
from support import BIN, WEFT, events, needs, needs_root, not_sanitized, run, stats, weft

RELATIVE = BIN / "relative"
NOBODY = 65534


def as_user(uid, rights="+dac_read_search"):
    """It may read anything, so that it finds the build, but write nothing."""
    ids = f"--reuid {uid} --regid {uid} --clear-groups"
    return f"setpriv {ids} --inh-caps {rights} --ambient-caps {rights}"


def by_user(lines):
    return collections.Counter(line["fields"]["uid"] for line in named(lines, "test:user"))


def absent(*arguments):
    """The name of each process whose events are marked as missing."""
    lost = [line for line in events("--strict", *arguments, status=4) if line["kind"] == "lost"]
    assert all(line["fields"] == {"count": None, "reason": "no_ring"} for line in lost)
    return [line.get("comm") for line in lost]


def start(*arguments, **options):
    return subprocess.Popen([str(word) for word in (WEFT, *arguments)], **options)


@pytest.fixture(name="gate")
def gate_fixture():
    """Processes wait for this file, which comes at the test's end at the latest."""
    Path().chmod(0o777)
    yield Path("go")
    Path("go").touch()


FROM_PYTHON = f"import subprocess; subprocess.run(['{EMIT}', '1', '5'], env={{}})"
WITHOUT_ENVIRONMENT = {
    "env": f"env -i {EMIT} 1 5",
    "python": f'{sys.executable} -c "{FROM_PYTHON}"',
    "grandchild": f"env -i sh -c 'sh -c \"{EMIT} 1 5; true\"; true'",
    "orphan": f"env -i setsid -f sh -c 'sleep 0.05; {EMIT} 1 5' | cat",
    "pid-namespace": pytest.param(f"unshare -pf --mount-proc env -i {EMIT} 1 5", marks=needs_root),
    "sudo": pytest.param(f"sudo {EMIT} 1 5", marks=[needs_root, needs("sudo")]),
}


@not_sanitized
@pytest.mark.parametrize("command", WITHOUT_ENVIRONMENT.values(), ids=WITHOUT_ENVIRONMENT)
def test_a_child_without_the_environment(command):
    if "setsid" in command and os.geteuid() != 0:
        pytest.skip("needs root, for a /dev/shm that no other test's recorder uses")
    record("--strict", "sh", "-c", command)
    assert stats()["by_name"] == {"test:tick": 5}


def test_each_recorder_gets_its_own_children_and_no_stranger(gate):
    recorders = [
        start("record", "--strict", "-o", count, "env", "-i", "sh", "-c", script)
        for count in (3, 4)
        for script in [f"touch {count}.up; until [ -e go ]; do sleep 0.01; done; {EMIT} 1 {count}"]
    ]
    wait_until(lambda: Path("3.up").exists() and Path("4.up").exists(), "the commands")
    run("env", "-i", EMIT, 1, 100)
    record("--strict", "env", "-i", EMIT, 1, 5)
    gate.touch()
    assert [recorder.wait() for recorder in recorders] == [0, 0]
    assert [stats(name)["events"] for name in ("3", "4", "trace.weft")] == [3, 4, 5]


@needs_root
@not_sanitized
def test_an_orphan_that_two_recorders_may_own_is_a_loss_and_in_neither(gate):
    with start("record", "-o", "other", RELATIVE, "touch", "up", "await", gate) as other:
        wait_until(Path("up").exists, "the other command")
        orphan = f"env -i setsid -f sh -c 'sleep 0.1; exec {RELATIVE} tick 5'"
        record("--strict", "--duration", "10m", "sh", "-c", orphan, status=4)
        gate.touch()
    assert other.returncode == 0 and stats("other")["events"] == 0
    assert absent() == ["relative"]


def test_a_child_does_not_wait_for_a_stopped_recorder(gate):
    script = f"touch up; until [ -e go ]; do sleep 0.01; done; env -i {EMIT} 1 5; touch ran"
    with start("record", "--strict", "sh", "-c", script) as recorder:
        wait_until(Path("up").exists, "the command")
        pause(recorder)
        gate.touch()
        wait_until(Path("ran").exists, "the child")
        os.kill(recorder.pid, 18)
    assert recorder.returncode == 4 and absent() == ["emit"]


@needs_root
@needs_babeltrace
@pytest.mark.parametrize("options", ["", "--buffers per-thread", "--when-full overwrite"])
def test_children_of_several_users(options):
    children = [f"{as_user(uid)} {RELATIVE} tick {uid % 100} span 0" for uid in (NOBODY, 1007)]
    script = f"{EMIT} 1 3; {children[0]}; env -i {children[1]}; {children[0]}; {RELATIVE} tick 2"
    record("--strict", *options.split(), "sh", "-c", script)
    lines = check_with_babeltrace()
    assert by_user(lines) == {NOBODY: 68, 1007: 7, 0: 2}
    assert {line["comm"] for line in named(lines, "test:user")} == {"relative"}
    assert stats()["spans"]["test:work"]["count"] == 3
    assert not list(Path("/dev/shm").glob("weft-rings-*"))


@needs_root
@not_sanitized
@pytest.mark.parametrize(
    "steps", ["tick 1 setuid 65534", "fork 2 setuid 65534", "chroot 0 setuid 65534"]
)
def test_a_process_that_becomes_another_user(steps):
    record("--strict", RELATIVE, *steps.split(), "tick", 5000)
    assert by_user(events())[NOBODY] == 5000
    assert stats()["spans"]["test:setuid"]["count"] == 1


@needs_root
@pytest.mark.parametrize("rseq", [0, 1])
def test_other_threads_lose_nothing_meanwhile(rseq):
    command = ["env", f"GLIBC_TUNABLES=glibc.pthread.rseq={rseq}", "ASAN_OPTIONS=detect_leaks=0"]
    steps = "start 0 quietly 65534 stop 0".split()
    emitted = record("--when-full", "block", *command, RELATIVE, *steps).stdout
    assert stats("--strict")["events"] == int(emitted)


@needs_root
@not_sanitized
@pytest.mark.parametrize("way", ["forked", "static", "executed"])
def test_another_user_can_neither_read_nor_spoil(way):
    first = "secret 0 tick 100"
    script = f"{RELATIVE} {first} fork 2 quietly 65534 spoil 0 tick 100"
    if way == "static":
        compile_program("gcc", "relative.c", "-static", *STATIC)
        script = f"./program {first} fork 3 quietly 65534 tick 1 spoil 0 tick 100"
    elif way == "executed":
        script = f"{RELATIVE} {first}; {as_user(NOBODY)} {RELATIVE} spoil 0; {RELATIVE} tick 100"
    assert record("--strict", "sh", "-c", script, status=4).stdout == "cannot read\n"
    lines = events()
    assert by_user(lines)[0] == 200 and len(named(lines, "test:secret")) == 1
    # The other user may have spoilt the name of their own thread before the recorder read it.
    roots = [line for line in named(lines, "test:user") if line["fields"]["uid"] == 0]
    assert {line["comm"] for line in roots} <= {"relative", "program"}
    assert {line["fields"]["reason"] for line in named(lines, "weft:lost")} == {"damaged"}
    assert record(RELATIVE, "secret", 0, "spoil", 0).stdout == "can read\n"


@needs_root
def test_a_user_who_truncates_its_rings_harms_nobody_else():
    cut = f"{as_user(NOBODY)} sh -c '{RELATIVE} tick 1; truncate -s 0 $WEFT_SEGMENT.*[0-9]'"
    record("--strict", "sh", "-c", f"{cut}; sleep 0.15; {RELATIVE} tick 100", status=4)
    assert by_user(events())[0] == 100


@needs_root
def test_a_stranger_gets_no_rings(gate):
    with start("record", "--strict", RELATIVE, "tick", 1, "await", gate) as recorder:
        segment = segment_of()
        run("env", "-i", *shlex.split(as_user(NOBODY)), RELATIVE, "tick", 5)
        assert not list(segment.parent.glob(f"{segment.name}.[0-9]*"))
        gate.touch()
    assert recorder.returncode == 0 and by_user(events()) == {0: 1}


@needs_root
def test_another_user_live_and_in_other_pid_namespaces():
    one = f"unshare -pf {as_user(NOBODY)} {RELATIVE} tick 3 touch up await go"
    other = f"until [ -e up ]; do sleep 0.01; done; unshare -pf {RELATIVE} tick 2 touch go"
    Path().chmod(0o777)
    script = f"export ASAN_OPTIONS=detect_leaks=0; {one} & {other}; wait"
    output = weft("stream", "--strict", "--format", "json", "sh", "-c", script).stdout
    lines = [json.loads(line) for line in output.splitlines()]
    assert by_user(lines) == {NOBODY: 3, 0: 2}
    assert len({line["pid"] for line in lines}) == 2 and {line["vpid"] for line in lines} == {1}


@needs_root
def test_another_user_triggers_a_save_and_is_recovered(gate):
    script = f"{as_user(NOBODY)} {RELATIVE} tick 10 span 30; until [ -e go ]; do sleep 0.01; done"
    with start("record", "--save-on", "test:work>20ms", "sh", "-c", script) as recorder:
        wait_until(Path("trace.weft/saves/1").exists, "the save")
        recorder.kill()
    gate.touch()
    record("-o", "other.weft", EMIT, 1, 1)
    weft("recover")
    assert by_user(events("trace.weft/saves/1")) == by_user(events()) == {NOBODY: 10}
    assert not list(Path("/dev/shm").glob("weft-rings-*"))


@needs_root
@not_sanitized
def test_a_users_recorder_counts_a_child_of_another_user():
    Path().chmod(0o777)
    user = as_user(1007, "+dac_read_search,+setuid")
    command = [*user.split(), WEFT, "record", "--strict", RELATIVE]
    errors = run(*command, "tick", 2, "quietly", NOBODY, "tick", 3, status=4).stderr
    assert "Run weft as root" in errors
    assert absent() == ["relative"] and by_user(events()) == {1007: 2}


PRIVATE = "mount -t tmpfs own /dev/shm; exec"


@needs_root
@needs_babeltrace
@pytest.mark.parametrize("options", ["", "--when-full overwrite"])
def test_a_child_with_a_private_shared_directory(options):
    hidden = f"unshare -m sh -c '{PRIVATE} {RELATIVE} tick 5'"
    script = f"{RELATIVE} span 0; {hidden}; {EMIT} 1 3"
    errors = record("--strict", *options.split(), "sh", "-c", script, status=4).stderr
    assert "relative (pid " in errors and "a /dev/shm of its own" in errors
    assert absent() == ["relative"] and babeltrace_counts() == 5
    assert "relative-" in weft("report").stdout.split("DROPPED")[1]


@needs_root
def test_a_child_with_neither_that_nor_the_environment():
    record("--strict", "unshare", "-m", "sh", "-c", f"{PRIVATE} env -i {RELATIVE} tick 5")
    assert by_user(events()) == {0: 5}


@needs_root
def test_a_child_that_can_reach_nothing(gate):
    hidden = f"unshare -mn sh -c '{PRIVATE} {RELATIVE} tick 5 await go'"
    with start("record", "--strict", "sh", "-c", hidden) as recorder:
        names = Path("trace.weft/threads.jsonl")
        wait_until(lambda: names.exists() and "relative" in names.read_text(), "weft to see it")
        gate.touch()
    assert recorder.returncode == 4 and absent() == ["relative"]


@not_sanitized
def test_a_child_with_no_free_descriptor():
    compile_program("gcc", "relative.c", "-static", *STATIC)
    assert "ulimit -n" in record("prlimit", "--nofile=3", "./program", "tick", 5).stderr
    assert absent() == ["program"]


@not_sanitized
def test_a_missing_process_costs_no_other_its_spans():
    script = f"{RELATIVE} span 300 & sleep 0.1; prlimit --as=30000000 {EMIT} 1 1; wait"
    record("sh", "-c", script)
    assert absent() == ["emit"] and stats()["spans"]["test:work"]["count"] == 1


@not_sanitized
def test_more_missing_processes_than_the_list_holds():
    script = f"for i in $(seq 40); do prlimit --as=30000000 {EMIT} 1 1; done"
    errors = record("--when-full", "overwrite", "sh", "-c", script).stderr
    assert "in all, 40 processes" in errors and absent() == [None] + 24 * ["emit"]


LATER = f"until [ -e go ]; do sleep 0.01; done; {RELATIVE} tick 7"
DAEMONS = {
    "traced": ([RELATIVE, "daemon", 0, "await", "go", "tick", 7], "relative"),
    "not-yet": (["sh", "-c", f"({LATER}) >&- 2>&- &"], "sh"),
}


@pytest.mark.parametrize("mode", ["record", "stream"])
@pytest.mark.parametrize("command, name", DAEMONS.values(), ids=DAEMONS)
def test_a_daemon_is_a_loss_of_unknown_size(gate, mode, command, name):
    errors = weft(mode, "--strict", *command, status=4).stderr
    assert f"{name} (pid " in errors and "--duration" in errors
    assert mode == "stream" or name in absent()


@pytest.mark.parametrize("command, name", DAEMONS.values(), ids=DAEMONS)
def test_a_duration_follows_a_daemon_until_it_ends(gate, command, name):
    words = ["sh", "-c", '"$@"; echo $$ >pid; exit 3', "-", *command]
    with start("record", "--strict", "--duration", "10m", *words) as recorder:
        pid = wait_until(lambda: Path("pid").exists() and Path("pid").read_text(), "the command")
        wait_until(lambda: not is_running(int(pid)), "the command to end")
        with pytest.raises(subprocess.TimeoutExpired):
            recorder.wait(0.5)
        gate.touch()
    assert recorder.returncode == 3 and stats("--strict")["events"] == 7


def test_a_daemon_that_outlasts_the_duration_is_left_alone(gate):
    steps = "daemon 0 await go touch lived".split()
    record("--strict", "--duration", "400ms", RELATIVE, *steps, status=4)
    assert set(absent()) == {"relative"}
    gate.touch()
    wait_until(Path("lived").exists, "the daemon")


def test_recover_marks_a_program_that_runs_on(gate):
    with start("record", RELATIVE, "tick", 3, "touch", "up", "await", gate) as recorder:
        wait_until(Path("up").exists, "the command")
        recorder.kill()
    weft("recover")
    assert absent() == [None] and stats()["events"] == 3


@not_sanitized
def test_small_rings_under_a_limit_count_what_they_lose():
    result = record("prlimit", f"--as={200 << 20}", EMIT, 2, 100_000)
    check_ticks(events(), 200_000)
    assert stats()["lost"] == 0 or "ulimit -v" in result.stderr
