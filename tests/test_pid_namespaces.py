"""A pid namespace's numbers are never taken for the kernel's, or for another namespace's."""

import json
import struct

import ctf_files
import pytest
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from recordings import SHARED, compile_program
from scripted_kernel import ASLEEP, MS, Kernel
from scripted_lttng import switch, write_lttng
from support import WEFT, events, needs_root, not_sanitized, run, stats, weft
from timelines import begin, end, event, thread, write_recording
from viewing import viewing
from why_support import shares, why

FIRST, ONE, OTHER = 0xEFFFFFFC, 0xF0000100, 0xF00002FF
IDS = ("pid", "tid", "vpid", "vtid")


def ids(*arguments):
    return [tuple(line.get(key) for key in IDS) for line in events(*arguments)]


def thread_10_of_three_namespaces():
    text = ctf_files.metadata("", context="int vpid; int vtid; u32 pid_ns;", env='domain = "ust";')
    body = b"".join(
        ctf_files.event(ms * MS, struct.pack("<iiI", 1, 10, pid_ns))
        for ms, pid_ns in ((2, FIRST), (3, ONE), (4, OTHER))
    )
    return ctf_files.write_trace(text, "ust", stream=ctf_files.packet(body, 2 * MS, 4 * MS))


def kernel():
    return write_lttng([[switch(1, 0, 0, 10), switch(9, 10, ASLEEP, 0)]])


def test_lttngs_inner_numbers_stay_apart_from_the_kernels():
    inputs = thread_10_of_three_namespaces(), kernel()
    inner = None, None, 1, 10
    assert ids("-F", "e0", *inputs) == [(1, 10, None, None), inner, inner]
    with viewing(*inputs) as viewer:
        assert sum(track.get("tid") == 10 for track in viewer.tracks) == 3


def test_read_alone_they_keep_their_tid_and_are_still_three_threads():
    trace = thread_10_of_three_namespaces()
    assert ids(trace) == [(1, 10, None, None), (1, 10, 1, 10), (1, 10, 1, 10)]
    with viewing(trace) as viewer:
        assert sum(track.get("tid") == 10 for track in viewer.tracks) == 3


def test_a_kernels_vtid_context_is_not_its_tid():
    def of(vtid, ms, name, *values):
        return ms, name, vtid, vtid, *values

    items = [of(0, *switch(1, 0, 0, 20)), of(10, 2, "syscall_entry_poll")]
    items += [of(10, *switch(5, 20, ASLEEP, 10)), of(10, 6, "syscall_entry_poll")]
    trace = write_lttng(
        [items + [of(10, *switch(7, 10, ASLEEP, 0))]], context="int vpid; int vtid;"
    )
    assert ids("-F", "syscall_entry_poll", trace) == [(None, 20, 10, 10), (10, 10, None, None)]
    assert shares(why("--tid", 20, "--from", "1ms", "--to", "5ms", trace)[0], MS) == {"running": 4}


def test_a_vpid_is_no_pid_where_the_thread_has_another_number():
    trace = write_lttng(
        [[(1, "syscall_entry_poll", 20, 1, 2), (2, "syscall_entry_poll", 10, 9, 10)]],
        context="int tid; int vpid; int vtid;",
    )
    assert ids(trace) == [(None, 20, 1, 2), (9, 10, None, None)]


def test_a_recorder_in_a_container_gets_the_kernels_numbers_from_the_switches():
    threads = [thread(7, "ran"), thread(8, "unseen")]
    streams = {0: [begin(2 * MS, "a:x"), end(4 * MS, "a:x")], 1: [event(5 * MS, "a:b", 8)]}
    write_recording("trace.weft", streams, threads, has_kernel=True, has_inner_ids=True)
    machine = Kernel({7: "other", 900: "ran"})
    machine.run(1, 0, 900)
    machine.run(3, 0, 7, ASLEEP)
    machine.run(3.5, 0, 900)
    machine.finish("trace.weft/kernel.dat")
    found = [(None, 900, 5, 7), (None, 900, 5, 7), (None, None, 5, 8)]
    assert ids("-F", "a:x", "-F", "a:b") == found
    assert shares(why()[0], MS) == {"running": 1.5, "blocked": 0.5}
    weft("export", "--format", "ctf", "-o", "copy")
    assert ids("-F", "a:x", "-F", "a:b", "copy") == found


def three_threads_7():
    """Their spans overlap, and last 40, 50 and 60 ns. Two are known only in their namespaces."""
    keys = [7, 1 << 24 | 7, 2 << 24 | 7]
    items = [begin(n, "a:x", key) for n, key in enumerate(keys)]
    items += [begin(5, "a:job", key, 1) for key in keys]
    items += [end(40 + 11 * n, "a:x", key) for n, key in enumerate(keys)]
    items += [end(70, "a:job", key, 1) for key in keys]
    threads = [thread(7, "host")] + [thread(key, "box", pid=0) | {"tid": 0} for key in keys[1:]]
    path = write_recording("r", {0: items}, threads)
    metadata = path / "user/metadata"
    split = "integer { size = 24; align = 8; } vtid; u8 pid_ns;"
    metadata.write_text(metadata.read_text().replace("i32 vtid;", split))
    return path


def test_an_export_to_ctf_keeps_them_apart():
    path = three_threads_7()
    weft("export", "--format", "ctf", "-o", "copy", path)
    assert ids("copy") == ids(path) and set(ids(path)) == {(5, 7, None, None), (None, None, 5, 7)}
    spans = stats("copy")["spans"]
    assert spans == stats(path)["spans"]
    assert (spans["a:x"]["count"], spans["a:x"]["max_ns"], spans["a:job"]["count"]) == (3, 60, 3)


@needs_perfetto
def test_perfetto_gets_numbers_that_no_kernel_gives():
    weft("export", "--format", "perfetto", "-o", "out", three_threads_7())
    [host] = load("out")
    found = [(s.duration, s.track.pid, s.track.tid) for s in host.slices if s.name == "a:x"]
    assert found == [(40, 5, 7), (50, 10_000_005, 10_000_007), (60, 20_000_005, 20_000_007)]


REUSING = """#include <linux/sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
  const int pid = fork();
  if (pid == 0) {
    { WEFT_SPAN("test:work"); }
    WEFT_SPAN("test:connection");
    _exit(usleep(300000));
  }
  wait(NULL);
  usleep(700000);
  struct clone_args same = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
  WEFT_SPAN("test:connection");
  if (syscall(SYS_clone3, &same, sizeof same) == 0) {
    WEFT_SPAN("test:work");
    return getpid() != pid;
  }
  int status = 1;
  wait(&status);
  return status;
}
"""


@pytest.mark.slow
@needs_root
@not_sanitized
def test_an_id_that_is_used_again_is_another_thread():
    compile_program("gcc", REUSING, *SHARED)
    run("unshare", "-pf", "--mount-proc", WEFT, "record", "./program")
    assert stats()["spans"]["test:connection"]["count"] == 1
    pairs = json.loads(weft("report", "--profile", "--format", "json").stdout)["pairs"]
    assert [pair["count"] for pair in pairs if pair["name"] == "test:work"] == [1, 1]
