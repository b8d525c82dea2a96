"""--attach, and keeping users apart."""

import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from recordings import (
    EMIT,
    SCRIPTED,
    STATIC,
    Session,
    check_ticks,
    compile_program,
    in_private_mounts,
    numbers,
    pause,
    record,
    recorded_session,
    segment_of,
    status_of,
    wait_until,
)
from support import WEFT, events, needs_root, not_sanitized, stats, weft

ALICE, MALLORY = 61001, 61002
PR_SET_THP_DISABLE = 41
# Ends once trace.weft has an event of each process that it names.
AWAIT_EVENTS = """#!/bin/sh
for pid; do
  until ./weft report --format json 2>/dev/null | grep -q "\\"pid\\":$pid,"; do sleep 0.02; done
done
"""


def attach(session, pid, *options):
    """Returns the recorder, once the program has joined it."""
    shutil.rmtree("trace.weft", ignore_errors=True)
    command = [WEFT, "record", "--attach", str(pid), *options]
    recorder = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    maps = Path(f"/proc/{session.process.pid if pid == 'all' else pid}/maps")
    name = segment_of().name
    wait_until(lambda: session.do("save 1") and name in maps.read_text(), "the program to join")
    return recorder


def detach(recorder):
    recorder.send_signal(signal.SIGINT)
    _, errors = recorder.communicate(timeout=60)
    assert recorder.returncode == 0, errors


def test_attach_and_detach_again_and_again():
    with Session(SCRIPTED) as program, Session(SCRIPTED) as bystander:
        program.do("name 7")
        for round in range(4):
            program.do("tick 10")
            recorder = attach(program, program.pid, "--memory", f"{round + 1}M")
            program.do("tick 5")
            bystander.do("tick 5")
            detach(recorder)
            lines = events()
            assert numbers(lines) == list(range(15 * round + 10, 15 * round + 15))
            assert {(line["pid"], line["comm"]) for line in lines} == {(program.pid, "name7")}


def test_the_recording_ends_with_the_process():
    with Session(SCRIPTED) as program:
        recorder = attach(program, program.pid, "-u", "test:work")
        program.do("span 1", "tick 1")
        program.finish()
        recorder.communicate(timeout=60)
    assert recorder.returncode == 0 and stats()["by_name"] == {"test:work": 2}


def test_refusals_name_the_cause():
    def refusal(pid):
        return record("-o", "other", "--attach", pid, status=125).stderr

    assert "there is no process" in refusal(2**22 + 1)
    assert "neither a pid nor all" in refusal("server")
    with subprocess.Popen([EMIT, "1", "1"], stdout=subprocess.DEVNULL) as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in refusal(zombie.pid)
    with recorded_session() as launched:
        assert f"already being recorded, into {Path.cwd()}/trace.weft" in refusal(launched.pid)
        launched.finish()
    with Session(SCRIPTED) as program:
        recorder = attach(program, program.pid)
        assert "already being recorded" in refusal(program.pid)
        detach(recorder)


def test_a_process_is_taken_over_from_a_killed_recorder():
    with recorded_session("-o", "first") as session:
        session.kill()
        session.do("tick 3")
        recorder = attach(session, session.pid)
        session.do("tick 2")
        detach(recorder)
    weft("recover", "first")
    assert (numbers(events("first")), numbers(events())) == ([0, 1, 2], [3, 4])


@not_sanitized
@pytest.mark.parametrize("times", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_attaching_under_load_does_not_grow_the_program(times):
    def footprint():
        # The sizes dip while a mapping is being replaced.
        pause(program)
        sizes = [int(status_of(program.pid, key)) for key in ("VmSize", "RssAnon")]
        program.send_signal(signal.SIGCONT)
        return sizes

    def without_huge_pages():
        assert ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_long, (1, 0, 0, 0))) == 0

    def record_briefly():
        options = ["--memory", "1M", "--duration", "5ms"]
        return "no program events" not in record("--attach", program.pid, *options).stderr

    with subprocess.Popen(
        [EMIT, "3", "0", "200000"], stdout=subprocess.DEVNULL, preexec_fn=without_huge_pages
    ) as program:
        try:
            wait_until(lambda: len(os.listdir(f"/proc/{program.pid}/task")) == 4, "the threads")
            wait_until(record_briefly, "events")
            size, resident = footprint()
            for attempt in range(times):
                # So brief a recording may well end before the program has run.
                if not record_briefly() and attempt % 10 == 0:
                    wait_until(record_briefly, "events")
            lines = wait_until(lambda: record_briefly() and events(), "events")
            check_ticks(lines, stats()["events"] + stats()["lost"])
            descriptors = f"/proc/{program.pid}/fd"
            wait_until(lambda: len(os.listdir(descriptors)) == 3, "a join's descriptors to close")
            later_size, later_resident = footprint()
            assert later_size == size and later_resident <= resident + 128
        finally:
            program.terminate()
    assert program.returncode == 0


@needs_root
@not_sanitized
def test_root_attaches_to_a_container():
    inside = f"mount -t tmpfs shm /dev/shm; exec {SCRIPTED}"
    container = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with Session(*container, "sh", "-c", inside) as session:
        outer = session.process.pid
        pid = int(Path(f"/proc/{outer}/task/{outer}/children").read_text())
        recorder = attach(session, pid)
        session.do("tick 3")
        detach(recorder)
        assert os.listdir(f"/proc/{pid}/root/dev/shm") == ["weft-0"]
    who = [(line["pid"], line["tid"], line["vpid"], line["vtid"]) for line in events()]
    assert who == 3 * [(pid, pid, 1, 1)]


@pytest.fixture
def public_place(monkeypatch):
    """A directory that other users can reach, with weft and a program of its own in it."""
    with tempfile.TemporaryDirectory() as path:
        monkeypatch.chdir(path)
        os.chmod(path, 0o777)
        shutil.copy(WEFT, "weft")
        compile_program("gcc", "emit.c", *STATIC, output="emit")
        Path("await_events").write_text(AWAIT_EVENTS)
        for program in ("weft", "emit", "await_events"):
            os.chmod(program, 0o755)
        yield


def with_users(script, **options):
    """In a /dev/shm of its own. $alice and $mallory run a command as that user."""
    users = "".join(
        f"{name}='setpriv --reuid {uid} --regid {uid} --clear-groups';"
        for name, uid in (("alice", ALICE), ("mallory", MALLORY))
    )
    started = "started() { until [ $(ls /proc/$1/task | wc -l) -gt 1 ]; do sleep 0.01; done; };"
    cleanup = "trap 'kill $running 2>/dev/null || :' EXIT;"
    return in_private_mounts(
        f"mount -t tmpfs shm /dev/shm; {users} {started} {cleanup} {script}", **options
    )


@needs_root
@not_sanitized
def test_attach_all_takes_only_the_users_own(public_place):
    result = with_users(
        'for user in "$alice" "$alice" "$mallory"; do'
        '  $user ./emit 1 0 1000 >/dev/null & running="$running $!"; started $!; done;'
        "$alice ./weft record --attach all -- ./await_events ${running% *}; echo $running;"
        "$mallory ./weft record -o theirs --attach $(echo $running | cut -d' ' -f1) || echo $?"
    )
    first, second, _, refused = map(int, result.stdout.split())
    assert {line["pid"] for line in events()} == {first, second}
    assert refused == 125 and "you may not inspect" in result.stderr


@needs_root
@not_sanitized
@pytest.mark.parametrize(
    "trap",
    [
        "mkdir -m 777 $taken; touch $taken/control; chmod 666 $taken/control",
        "ln -s $PWD/private $taken; ln -s $PWD/private $taken-1",
        "mkfifo -m 666 $taken",
    ],
)
def test_files_that_another_user_made_first_are_not_used(public_place, trap):
    result = with_users(
        "$alice mkdir -m 700 private;"
        f"$mallory env taken=/dev/shm/weft-{ALICE} sh -c '{trap}';"
        "unshare --ipc $alice ./emit 1 1 >/dev/null;"
        "unshare --ipc $alice ./emit 1 0 1000 >/dev/null & running=$!; started $!;"
        "$alice ./weft record --attach $running -- sh -c"
        f"  'stat -c %a:%u /dev/shm/weft-rings-*[!r] /dev/shm/weft-{ALICE}-??*; ./await_events $0'"
        "  $running;"
        f"find /dev/shm private -user {MALLORY} -type f -size +0; ls private"
    )
    assert result.stdout.split() == [f"600:{ALICE}", f"600:{ALICE}", f"700:{ALICE}"]
    assert stats()["events"] > 0


# All of a user's files in /dev/shm, as at a logout, and even System V segments that are in use.
REMOVE_IPC = """rm -rf /dev/shm/*;
    for id in $(awk '/SYSV/ { print $5 }' /proc/$running/maps); do ipcrm -m $id; done;"""

# Runs its arguments, and has the kernel kill them for any use of System V memory.
CONFINE = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#define FORBID(call) \\
  BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)
int main(int count, char** words) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), FORBID(SYS_shmget),
      FORBID(SYS_shmat), FORBID(SYS_shmctl), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (count < 2 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) return 1;
  return execvp(words[1], words + 1);
}
"""

needs_segments = pytest.mark.skipif(
    status_of("self", "Seccomp") != "0" or os.stat("/proc/self/ns/ipc").st_ino != 0xEFFFFFFF,
    reason="in a container, programs use no System V segment",
)


def attach_after_removal(program, recorder, whom="$running"):
    result = with_users(
        f"{program} ./emit 1 0 1000 >/dev/null & running=$!; started $!; {REMOVE_IPC}"
        f"{recorder} ./weft record --attach {whom} -- ./await_events $running; echo $running",
    )
    assert {line["pid"] for line in events()} == {int(result.stdout)}


@needs_root
@not_sanitized
@pytest.mark.parametrize("program", ["", "$alice", "unshare --ipc $alice"])
def test_root_attaches_after_the_control_page_was_removed(public_place, program):
    attach_after_removal(program, "")


@needs_root
@needs_segments
@not_sanitized
@pytest.mark.parametrize("whom", ["$running", "all"])
def test_a_user_attaches_after_the_control_page_was_removed(public_place, whom):
    attach_after_removal("$alice", "$alice", whom)


@needs_root
@not_sanitized
def test_root_reaches_a_segment_from_another_ipc_namespace(public_place):
    attach_after_removal("$alice", "unshare --ipc")


@needs_root
@not_sanitized
def test_attach_all_takes_later_programs_with_either_kind_of_page(public_place):
    compile_program("gcc", CONFINE, output="confine")
    later = 'env -i "$@" ./emit 1 0 1000 >/dev/null & ./await_events $! && echo $!; kill $!'
    result = with_users(
        f"$alice ./emit 1 0 1000 >/dev/null & running=$!; started $!; {REMOVE_IPC}"
        "$alice ./weft record --attach all -- sh -c 'until [ -e done ]; do sleep 0.01; done' &"
        f"recorder=$!; ./await_events $running; later() {{ {later}; }};"
        "later $alice; later ./confine $alice; touch done; wait $recorder; echo $running"
    )
    assert {line["pid"] for line in events()} == set(map(int, result.stdout.split()))
    assert len(result.stdout.split()) == 3


@needs_root
@needs_segments
@not_sanitized
def test_a_segment_that_another_user_made_first_is_not_used(public_place):
    gift = """#include <stdlib.h>
    #include <sys/shm.h>
    int main(int count, char** words) {
      struct shmid_ds status;
      const int id = shmget((key_t)strtol(words[count - 1], NULL, 16), 4096, IPC_CREAT | 0700);
      shmctl(id, IPC_STAT, &status);
      status.shm_perm.uid = OWNER;
      return shmctl(id, IPC_SET, &status);
    }
    """
    compile_program("gcc", gift, f"-DOWNER={ALICE}", output="gift")
    start = '$alice ./emit 1 0 1000 >/dev/null & running="$running $!"; started $!;'
    result = with_users(
        f"{start} key=$(grep -Po '(?<=SYSV)\\w+' /proc/$!/maps); ipcrm -M 0x$key;"
        f"$mallory ./gift $key; {start} cat /proc/$!/maps; ipcrm -M 0x$key"
    )
    assert "SYSV" not in result.stdout and f"weft-{ALICE}/control" in result.stdout


@needs_root
@not_sanitized
def test_another_user_is_recorded_but_no_set_uid_program(public_place):
    result = with_users(
        f"mkdir suid; mount -t tmpfs suid suid; install -o {ALICE} -m 4755 emit suid/emit;"
        "./weft record -o shared sh -c 'chmod 666 $WEFT_SEGMENT; exec $0 ./emit 1 5' \"$alice\";"
        # The segment is the program's effective user's, so only the set-uid rule keeps it out.
        "./weft record -o suid.weft sh -c"
        f'  \'chown {ALICE} $WEFT_SEGMENT; $0 suid/emit 1 5; $1 suid/emit 1 2\' "$mallory" "$alice"'
    )
    assert result.stdout.split() == ["5", "5", "2"]
    assert (stats("shared")["events"], stats("suid.weft")["events"]) == (5, 2)


@needs_root
@not_sanitized
@pytest.mark.parametrize(
    "how", [f"SUDO_UID={ALICE} SUDO_GID={ALICE} ./weft record", f"./weft record --user {ALICE}"]
)
def test_the_user_runs_the_command_and_owns_the_output(public_place, how):
    result = with_users(f"{how} sh -c 'id -u; id -G; ./emit 1 5'")
    assert result.stdout.split() == [str(ALICE), str(ALICE), "5"]
    assert {path.stat().st_uid for path in Path().glob("trace.weft/**/*")} == {ALICE}
    assert stats()["events"] == 5
