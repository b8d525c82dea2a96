"""Programs in sandboxes and under sanitizers."""

import errno
import platform
import re
import time
from datetime import datetime

import pytest
from recordings import AWKWARD, SCRIPTED, SHARED, Session, compile_program, in_private_mounts
from recordings import named, numbers, preloading, record, total
from support import BIN, WEFT, events, needs_root, not_sanitized, run
from systemd_options import NO_SOCKETS, WRITE_EXECUTE, confined, hardened, needs_systemd
from watching import SLOW, assert_is_at, first_cause, needs_stacks
from why_support import why

NO_WIPE_ON_FORK = """
#include <errno.h>
int madvise(void* address, size_t size, int advice) {
  (void)address, (void)size, (void)advice;
  errno = EINVAL;
  return -1;
}
"""


@not_sanitized
def test_a_forked_child_is_itself_without_wipe_on_fork():
    record(*preloading(NO_WIPE_ON_FORK), AWKWARD, "closed_descriptors")
    marks = named(events(), "test:mark")
    assert [mark["pid"] for mark in marks] == [mark["fields"]["pid"] for mark in marks]
    assert len({mark["pid"] for mark in marks}) == 2


@not_sanitized
def test_a_program_under_thread_sanitizer_gets_no_report():
    # The second site finds the description that the first wrote, and only libweft orders the two.
    source = """#include <pthread.h>
    #include <unistd.h>
    static void* later(void* none) { usleep(100000); WEFT_EVENT("a:twice"); return none; }
    int main(void) {
      pthread_t thread;
      pthread_create(&thread, NULL, later, NULL);
      WEFT_EVENT("a:twice");
      return pthread_join(thread, NULL);
    }
    """
    compile_program("gcc", source, "-fsanitize=thread", *SHARED)
    record("setarch", "--addr-no-randomize", "./program")
    assert total() == 2


def doctor_on(topic, *prefix):
    output = run(*prefix, WEFT, "doctor").stdout
    return re.search(rf"^\w+ +{topic} .*(\n +.*)*", output, re.M)[0]


def where_it_slept():
    return first_cause(why("--span", "test:slow")[0]).get("stack")


@not_sanitized
@needs_systemd
@needs_stacks
@pytest.mark.parametrize("options", [[], ["--preload"]], ids=str)
@pytest.mark.parametrize("more", [[], NO_SOCKETS + WRITE_EXECUTE], ids=["hardened", "and more"])
def test_a_hardened_service_gets_stacks_with_their_lines(options, more):
    prefix = confined(*more, *hardened())
    run(*prefix, WEFT, "record", "--strict", *options, SLOW, "nap", 100)
    assert_is_at(where_it_slept(), "nap")
    assert "no stacks" not in doctor_on("stacks", *prefix)
    assert "perf covers" not in doctor_on("sampling", *prefix)


@not_sanitized
@pytest.mark.parametrize("action", ["kill", errno.EPERM])
def test_doctor_knows_of_a_filter_that_forbids_stacks(action):
    prefix = confined(action, "process_vm_readv,timer_create,perf_event_open")
    run(*prefix, WEFT, "record", "--strict", SLOW, "nap", 100)
    assert not where_it_slept() and "SystemCallFilter=" in doctor_on("stacks", *prefix)
    assert "none of running threads" in doctor_on("sampling", *prefix)


@not_sanitized
@needs_systemd
@pytest.mark.parametrize("who", ["recorder", "program", "both"])
def test_attaching_in_a_hardened_service(who):
    prefix = confined(*hardened())
    with Session(*prefix * (who != "recorder"), SCRIPTED) as program:
        attach = [*prefix * (who != "program"), WEFT, "record", "--attach", program.pid]
        with Session(
            *attach, "--", "sh", "-c", "while read line; do echo done 0; done"
        ) as recorder:
            program.do("tick 3")
            recorder.finish()
    assert len(numbers(events())) == 3


@not_sanitized
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 is patched")
def test_code_that_may_not_change():
    prefix = confined(*WRITE_EXECUTE)
    result = run(*prefix, WEFT, "record", "--span-of", "main", BIN / "called", status=None)
    assert "MemoryDenyWriteExecute=" in result.stderr
    assert "MemoryDenyWriteExecute=" in doctor_on("functions", *prefix)
    assert doctor_on("functions").startswith("ok")


@not_sanitized
@needs_root
@needs_systemd
def test_a_filter_that_forbids_changing_the_user():
    result = run(*confined(*hardened()), WEFT, "record", "--user", 61001, "true", status=125)
    assert "SystemCallFilter=@setuid" in result.stderr


@not_sanitized
@needs_root
@needs_stacks
@pytest.mark.parametrize("options", ["", "--preload"])
def test_a_proc_with_only_processes(options):
    mount = "mount -t proc -o subset=pid,hidepid=invisible proc /proc"
    in_private_mounts(f"{mount}; $WEFT doctor; $WEFT record --strict {options} $BIN/slow nap 100")
    assert_is_at(where_it_slept(), "nap")


def shifted(seconds):
    return ["unshare", "--time", "--fork", f"--monotonic={seconds}", f"--boottime={2 * seconds}"]


@pytest.mark.skipif(
    run(*shifted(1), "true", status=None).returncode != 0, reason="needs a time namespace"
)
@not_sanitized
@needs_stacks
@pytest.mark.parametrize(
    "recorder, program, options",
    [(0, 5000, "-C mono"), (5000, 0, "-C boot"), (5000, -1, "-C mono_raw --preload")],
)
def test_time_namespaces(recorder, program, options):
    started = time.time()
    command = [WEFT, "record", "--strict", *options.split(), "--", *shifted(program)]
    run(*shifted(recorder), *command, SLOW, "nap", 100)
    assert_is_at(where_it_slept(), "nap")
    wall = events("--wall")[0]["wall"]
    assert abs(datetime.fromisoformat(wall[:19] + "+00:00").timestamp() - started) < 1000
