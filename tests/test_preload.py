"""Programs that nobody instrumented: --preload, and --attach without libweft."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from recordings import STATIC, compile_program, record, segment_of, status_of, wait_until
from support import BIN, BUILD, ROOT, WEFT, events, needs, not_sanitized, run, stats
from watching import SLOW, WITHOUT_PERF, first_cause, needs_attached_stacks, needs_stacks
from why_support import said, why

sys.path.append(str(ROOT / "bench"))
from servers import SERVERS, public_copy_of, running  # noqa: E402

UNMODIFIED = BIN / "unmodified"
MS = 1_000_000
pytestmark = needs_stacks


def slowest(*command):
    run(*WITHOUT_PERF, WEFT, "record", "--replace", "--strict", "--preload", "--", *command)
    return why()[0]


def functions_of(stack):
    return [frame["function"].split("::")[-1] for frame in stack]


def starts():
    """The programs that got the library."""
    return [line["comm"] for line in events("-F", "weft:start") if line["kind"] == "begin"]


WAYS = "read epoll poll fgets scanf accept condition semaphore leader sleepy-main jump cancel"
WAYS += " periodic asking handing-on fork"


@pytest.mark.parametrize("way", WAYS.split())
def test_the_stall_is_the_slowest_turn_and_never_the_idle_wait(way):
    answer = slowest(UNMODIFIED, way)
    assert answer["name"] == "weft:turn" and not answer["open"]
    cause = first_cause(answer)
    assert (cause["syscall"], cause["evidence"]) == ("clock_nanosleep", "traced")
    assert cause["ns"] > 50 * MS and "nap" in functions_of(cause["stack"])
    assert "libweft" not in str(cause["stack"])


def test_a_running_thread_is_sampled():
    assert "burn" in functions_of(first_cause(slowest(UNMODIFIED, "burn"))["stack"])


def test_a_wait_for_a_reply_is_part_of_the_turn():
    answer = slowest(UNMODIFIED, "reply")
    assert answer["blocked_ns"] > 50 * MS and first_cause(answer)["syscall"] == "recvfrom"


@pytest.mark.parametrize("way", ["await_future", "await_condition"])
def test_a_wait_between_a_request_and_its_answer_is_part_of_the_turn(way):
    answer = slowest(UNMODIFIED, way)
    cause = first_cause(answer)
    assert answer["duration_ns"] >= 60 * MS and cause["syscall"] == "futex"
    assert way in functions_of(cause["stack"])


def test_a_lock_has_the_waiters_and_the_holders_stacks():
    answer = slowest(UNMODIFIED, "lock")
    cause = next(cause for cause in answer["causes"] if cause["kind"] == "woken")
    assert cause["comm"] == "holder" and "rebuild_table" in functions_of(cause["stack"])
    assert "look_up" in functions_of(cause["waited_at"])
    (wait,) = events("-F", 'weft:wait: call == "mutex" && duration_ns > 30000000')
    assert wait["fields"]["holder"] == cause["tid"]
    assert [line["tid"] for line in events("-F", "weft:unlock")] == [cause["tid"]]


def test_a_deadlock_behind_a_join():
    record("--preload", "--duration", "1s", UNMODIFIED, "deadlock", status=None)
    assert len(why()[0]["deadlock"]) == 2


def test_waits_too_short_to_sample_are_all_timed():
    answer = slowest(UNMODIFIED, "doze")
    waits = [line["fields"] for line in events("-F", "weft:wait") if line["tid"] == answer["tid"]]
    assert len(waits) == 100 and min(wait["duration_ns"] for wait in waits) >= 400_000
    assert answer["blocked_ns"] <= sum(wait["duration_ns"] for wait in waits) + 5 * MS
    assert first_cause(answer)["syscall"] == "clock_nanosleep"


def test_a_program_that_never_waits_is_explained_from_its_start():
    answer = slowest(UNMODIFIED, "batch")
    assert answer["name"] == "weft:start" and "burn" in functions_of(first_cause(answer)["stack"])


@not_sanitized
def test_a_programs_own_spans_come_first_and_get_exact_waits():
    answer = slowest(SLOW, "pipe", 60)
    assert answer["name"] == "test:slow" and first_cause(answer)["evidence"] != "sampled"
    assert {line["name"] for line in events()} == {"test:slow"} == set(stats()["by_name"])


def test_an_empty_recording_tells_of_the_flag():
    assert "--preload" in record("true").stderr
    assert "needs a command" in record("--preload", "--attach", os.getpid(), status=125).stderr


def test_children_are_followed_however_they_are_started():
    command = [UNMODIFIED, "children", 'echo "$0 ${LD_PRELOAD-unset} it\'s"; exec /bin/true']
    assert record("--preload", *command).stdout == run(*command).stdout
    assert starts().count("true") == 11


@pytest.mark.parametrize("others", [None, "", "libm.so.6"])
def test_the_environment_is_as_without_weft(others):
    environment = {"PATH": os.environ["PATH"]} | ({} if others is None else {"LD_PRELOAD": others})
    command = ["env", "-u", "WEFT_SEGMENT", "env"]
    output = record("--preload", *command, env=environment).stdout
    assert output == run(*command, env=environment).stdout and starts() == ["env", "env"]


def test_a_child_whose_environment_is_too_large_is_named():
    result = record("--preload", "env", *(f"V{n}=" for n in range(1100)), "true")
    assert "left true alone: it has over 1,000 environment variables" in result.stderr


def build_awkward(kind):
    Path("hello.c").write_text('int puts(const char*); int main(void) { return !puts("hello"); }')
    if kind == "32-bit":
        Path("exit.s").write_text(".globl _start\n_start: mov $1, %eax; mov $0, %ebx; int $0x80\n")
        run("gcc", "-m32", "-nostdlib", "-pie", "exit.s", "-o", "hello")
        return
    flags = {"static": ["-static"], "sanitizer": ["-fsanitize=address"]}.get(kind, [])
    run("musl-gcc" if kind == "libc" else "gcc", "hello.c", *flags, "-o", "hello")
    if kind == "set-uid":
        os.chown("hello", 65534, -1)
        os.chmod("hello", 0o4755)


@pytest.mark.parametrize(
    "kind",
    [
        "static",
        "sanitizer",
        pytest.param("libc", marks=needs("musl-gcc")),
        pytest.param("32-bit", marks=needs("x86_64-linux-gnu-gcc")),
        pytest.param("set-uid", marks=pytest.mark.skipif(os.geteuid() != 0, reason="needs root")),
    ],
)
def test_a_program_that_cannot_be_served_is_left_alone(kind):
    build_awkward(kind)
    Path("script").write_text("#!./hello\n")
    os.chmod("script", 0o755)
    # An old sanitizer can fail under a new kernel's wider ASLR.
    shell = ["setarch", "-R", "sh", "-c", "{ ./hello; ./script; echo $?; } 2>&1"]
    result = record("--preload", "--strict", *shell)
    assert result.stdout == run(*shell).stdout
    (line,) = [line for line in result.stderr.splitlines() if "left hello alone" in line]
    assert kind in line and "1 more" in line
    assert "left hello alone" in record("--preload", "./hello", status=None).stderr


def test_bad_pointers_small_stacks_and_file_locks():
    assert record("--preload", UNMODIFIED, "edges").stdout == run(UNMODIFIED, "edges").stdout


@pytest.mark.parametrize("way", ["filter", "filter-in-clone"])
def test_a_seccomp_filter_ends_the_librarys_own_calls(way):
    result = record("--preload", UNMODIFIED, way)
    assert "seccomp filter" in result.stderr and not why()[0]["open"]


@not_sanitized
def test_a_program_with_its_own_copy_of_libweft():
    source = """#include <unistd.h>
    int main(void) { WEFT_SPAN("t:own"); usleep(30000); }
    """
    compile_program("gcc", source, *STATIC)
    answer = slowest("./program")
    assert answer["name"] == "t:own" and first_cause(answer)["evidence"] == "traced"


@not_sanitized
@pytest.mark.parametrize("case", ["surroundings", "orphan", "limit"])
def test_a_program_observes_nothing_of_it(case):
    command = [BIN / "observer", case]
    # As in any program with spans, the sampler catches the signal that glibc reserves.
    plain, preloaded = (
        re.sub("SigCgt:.*", "", result.stdout)
        for result in (run(*command), record("--preload", *command))
    )
    assert preloaded == plain


def ask(server, line):
    server.stdin.write(line + "\n")
    server.stdin.flush()
    assert server.stdout.readline() == "done\n"


@needs_attached_stacks
def test_attaching_to_a_process_without_libweft():
    pipe = subprocess.PIPE
    with subprocess.Popen([UNMODIFIED, "lines"], stdin=pipe, stdout=pipe, text=True) as server:
        ask(server, "fast")
        refusal = record("--events-only", "--attach", server.pid, status=125).stderr
        assert "has no weft in it" in refusal
        with subprocess.Popen([WEFT, "record", "--attach", str(server.pid)], stderr=pipe) as tool:
            segment_of()
            for line in 3 * ["fast", "slow"]:
                time.sleep(0.25)
                ask(server, line)
            wait_until(lambda: status_of(server.pid, "State") == "S", "the last turn's end")
            tool.send_signal(signal.SIGINT)
            assert b"Next: weft stats, or weft why" in tool.communicate()[1]
        server.stdin.close()
    answer = why()[0]
    assert (answer["name"], answer["tid"]) == ("weft:turn", server.pid)
    assert "nap" in functions_of(first_cause(answer)["stack"])
    assert "weft:turn took" in said()


@needs_attached_stacks
def test_attaching_to_a_process_that_only_waits_shows_where():
    pipe = subprocess.PIPE
    with subprocess.Popen([UNMODIFIED, "lines"], stdin=pipe, stdout=pipe, text=True) as server:
        ask(server, "fast")
        wait_until(lambda: status_of(server.pid, "State") == "S", "its wait for the next line")
        record("--attach", server.pid, "--duration", "300ms")
        server.stdin.close()
    assert "weft report -F weft:sample" in run(WEFT, "why", status=1).stderr
    (wait,) = [line["fields"] for line in events("-F", "weft:sample")]
    assert (wait["syscall"], wait["target"][:5]) == ("read", "pipe:") and "main" in wait["stack"]


@needs_attached_stacks
@needs("x86_64-linux-gnu-gcc")
def test_a_32_bit_programs_calls_have_their_own_names():
    # Its read has the number of a 64-bit program's close.
    Path("read.s").write_text(
        ".globl _start\n_start: mov $3, %eax; mov $0, %ebx; mov %esp, %ecx; mov $1, %edx\n"
        "int $0x80; mov $1, %eax; int $0x80\n"
    )
    run("gcc", "-m32", "-nostdlib", "-static", "read.s", "-o", "reader")
    try:
        reader = subprocess.Popen(["./reader"], stdin=subprocess.PIPE)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    with reader:
        wait_until(lambda: status_of(reader.pid, "State") == "S", "its read")
        record("--attach", reader.pid, "--duration", "300ms")
    (wait,) = [line["fields"] for line in events("-F", "weft:sample")]
    assert (wait["syscall"], wait["target"][:5]) == ("read", "pipe:")


@needs_attached_stacks
def test_attaching_finds_a_new_threads_one_sleep_and_not_a_periodic_ones():
    script = """import sys, threading, time
def periodic():
    while True:
        time.sleep(0.7)
print(flush=True)
input()
threading.Thread(target=periodic, daemon=True).start()
for _ in range(3):
    handler = threading.Thread(target=time.sleep, args=[0.4])
    handler.start()
    print(handler.native_id, flush=True)
    handler.join()
"""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as server:
        server.stdout.readline()
        with subprocess.Popen([WEFT, "record", "-q", "--attach", str(server.pid)]):
            segment_of()
            time.sleep(0.25)
            handlers = server.communicate(b"\n")[0].split()
    assert why()[0]["tid"] in map(int, handlers)


@needs_stacks
def test_a_process_is_watched_again_after_an_exec():
    record("--preload", "sh", "-c", f"sleep 0.05; exec {UNMODIFIED} epoll")
    assert "nap" in functions_of(first_cause(why("--span", "weft:turn")[0])["stack"])


@pytest.fixture(scope="module", name="public")
def public_fixture():
    with public_copy_of(BUILD) as directory:
        shutil.copy(*WITHOUT_PERF, directory / "bin")
        yield directory


@pytest.mark.slow
@pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)
def test_a_real_server_replies_the_same_and_its_stall_is_named(server, public):
    if not server.is_installed:
        pytest.skip(f"{server.program} is not installed")
    with running(server, public) as (port, _):
        expected = server.ask(port)
    recorder = "bin/bench_without_perf bin/weft record --replace --preload --".split()
    with running(server, public, *recorder) as (port, _):
        assert server.ask(port) == expected and len(expected) > 100
        time.sleep(0.5)
    assert "left" not in (public / "log").read_text()
    # On a busy machine, another turn may have waited longer for a CPU.
    answers = why("--top", 5, public / "trace.weft")
    answer = max(answers, key=lambda one: one["duration_ns"] - one["runnable_ns"])
    assert answer["name"] == "weft:turn" and server.is_named_by(first_cause(answer)), answer
