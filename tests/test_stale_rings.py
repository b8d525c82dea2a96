"""The rings of a killed recorder, and the other wefts that meet them in /dev/shm."""

import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from recordings import (
    EMIT,
    SCRIPTED,
    Session,
    in_private_mounts,
    is_running,
    numbers,
    preloading,
    record,
    recorded_session,
    segment_of,
    status_of,
    total,
    wait_until,
)
from support import WEFT, events, needs_root, not_sanitized, run, weft


def crash(*options):
    """Leaves a flight recorder's trace.weft with seven events in its rings, and returns those."""
    with recorded_session("--when-full", "overwrite", *options) as session:
        segment = segment_of()
        session.do("tick 7")
        session.kill()
    wait_until(lambda: not is_running(session.pid), "the program to end")
    return segment


def recovered(recording="trace.weft"):
    weft("recover", recording)
    return numbers(events(recording))


def test_they_stay_while_their_recording_cannot_be_found():
    segment = crash()
    os.rename("trace.weft", "crash.weft")
    record("true")
    assert segment.exists()
    assert recovered("crash.weft") == list(range(7)) and not segment.exists()


def test_they_follow_their_recording_as_it_is_moved_aside():
    with recorded_session("--when-full", "overwrite") as session:
        segment = segment_of()
        session.kill()
        record("true")
        record("true")
        assert f"weft recover {Path('trace.weft.old.1').resolve()}`" in weft("doctor").stdout
        session.do("tick 7")
    wait_until(lambda: record("-o", "other", "true") and not segment.exists(), "the sweep")
    assert recovered("trace.weft.old.1") == list(range(7))


def test_doctor_says_how_to_free_them():
    segment = crash()
    shutil.rmtree("trace.weft")
    record("true")
    (command,) = re.findall(rf"`(rm {segment}\*)`", weft("doctor").stdout)
    run("sh", "-c", command)
    assert not list(segment.parent.glob(segment.name + "*"))
    assert segment.name not in weft("doctor").stdout


@needs_root
def test_a_full_dev_shm_says_how_to_free_them():
    result = in_private_mounts(
        "mount -t tmpfs -o size=64M shm /dev/shm;"
        "$WEFT record --memory 40M sh -c 'kill -9 $PPID' || mv trace.weft moved;"
        "$WEFT record --memory 40M true",
        status=125,
    )
    assert re.search(r"`weft recover RECORDING`.*`rm /dev/shm/weft-rings-\w+\*`", result.stderr)


def test_those_of_a_live_command_belong_to_no_recording_and_are_freed():
    with Session(WEFT, "stream", "-u", "test:work", SCRIPTED) as session:
        maps = Path(f"/proc/{session.process.pid}/maps").read_text()
        segment = Path(re.search(r"/dev/shm/weft-rings-\w+", maps)[0])
        session.kill()
    wait_until(lambda: record("--replace", "true") and not segment.exists(), "the sweep")


@not_sanitized
def test_a_weft_that_cannot_map_them_does_not_give_them_up():
    segment = crash("--memory", "200M")

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (180 << 20, 180 << 20))

    assert "cannot map" in weft("recover", status=1, preexec_fn=limit).stderr
    # Only a file that is over a minute old is ever taken for a stub.
    later = preloading("#include <time.h>\ntime_t time(time_t* t) { (void)t; return 1L << 40; }")
    run(*later, WEFT, "record", "--memory", "1M", "-o", "other", "true", preexec_fn=limit)
    assert segment.exists() and recovered() == list(range(7))


def test_a_program_is_attached_again_while_they_stay():
    def attached(program, output):
        recorder = subprocess.Popen([WEFT, "record", "-q", "-o", output, "--attach", pid])
        name, maps = segment_of(output).name, Path(f"/proc/{pid}/maps")
        wait_until(lambda: program.do("save 1") and name in maps.read_text(), "it to join")
        return recorder

    with Session(SCRIPTED) as program:
        pid = str(program.pid)
        with attached(program, "first") as recorder:
            recorder.kill()
        program.do("tick 2")
        os.rename("first", "moved")
        with attached(program, "second") as recorder:
            program.do("tick 3")
            recorder.terminate()
    assert (recovered("moved"), numbers(events("second"))) == ([0, 1], [2, 3, 4])


STOP = """
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
static void stop_once(void) {
  static int stops;
  if (stops++ == 0) raise(SIGSTOP);
}
#ifdef LOCK
int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  char link[32], path[256] = "";
  sprintf(link, "/proc/self/fd/%d", fd);
  if (command == F_OFD_SETLK && readlink(link, path, 255) > 0) {
    if (SEGMENT[0] ? strcmp(path, SEGMENT) == 0 : lseek(fd, 0, SEEK_END) == 0) stop_once();
  }
  return syscall(SYS_fcntl, fd, command, va_arg(rest, long));
}
#else
int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  if (strcmp(path, SEGMENT) == 0) stop_once();
  return syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(rest, int));
}
#endif
"""


@contextlib.contextmanager
def held_up(step, segment, *arguments):
    """A weft that has stopped just before it opens or locks `segment`, or locks its own new one."""
    flags = ["-D_GNU_SOURCE", f"-D{step}", f'-DSEGMENT="{segment}"']
    words = [*preloading(STOP, *flags), WEFT, *arguments]
    with subprocess.Popen([str(word) for word in words]) as process:
        try:
            wait_until(lambda: status_of(process.pid, "State") == "T", "weft to stop")
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
    assert process.returncode == 0


@not_sanitized
def test_a_sweep_leaves_a_segment_that_its_recorder_has_yet_to_lock():
    with held_up("LOCK", "", "record", "env", "-u", "LD_PRELOAD", EMIT, 1, 5):
        time.sleep(1.1)  # Ages count in whole seconds.
        record("-o", "other", "true")
    assert total() == 5


@not_sanitized
def test_a_sweep_does_not_copy_a_segment_that_another_has_emptied():
    segment = crash()
    with held_up("LOCK", segment, "record", "-o", "slow", "true"):
        record("-o", "quick", "true")
        assert not segment.exists()
        good = Path("trace.weft/rings").stat()
    assert Path("trace.weft/rings").stat().st_ino == good.st_ino
    assert recovered() == list(range(7))


@not_sanitized
@pytest.mark.parametrize("step", ["OPEN", "LOCK"])
def test_recover_follows_a_segment_that_is_being_moved(step):
    segment = crash()
    with held_up(step, segment, "recover"):
        record("-o", "other", "true")
        assert not segment.exists()
    assert numbers(events("--strict")) == list(range(7))
