"""Without root and without perf, `why` names what a slow span was doing, down to the line."""

import json
import platform
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from recordings import SHARED, STATIC, compile_program, record, wait_until
from support import SANITIZERS, WEFT, events, needs, needs_root, not_sanitized, run, stats, weft
from watching import (
    SLOW,
    WITHOUT_PERF,
    assert_is_at,
    first_cause,
    needs_attached_stacks,
    needs_perf,
    needs_stacks,
    watch,
    watch_with_perf,
)
from why_support import said, why

pytestmark = needs_stacks
MS = 1_000_000
# A program with a sanitizer does not sample itself.
samples_itself = not_sanitized


@samples_itself
@pytest.mark.parametrize("what", ["burn", "id"])
def test_the_function_that_burned_the_cpu(what):
    answer = watch(what)
    cause = first_cause(answer)
    assert (cause["kind"], cause["evidence"]) == ("running", "sampled")
    assert_is_at(cause["stack"], "burn")
    assert cause["stack"][0]["function"].endswith("spin"), "it is inlined"
    assert 60 * MS < answer["running_ns"] < 120 * MS
    assert re.search(r"running [\d.]+ ms.* in \S*spin \(slow.cpp:\d+\), inlined in burn", said())
    assert "these times are sampled" in said()


@samples_itself
def test_a_stall_among_fast_spans():
    watch("among-fast", 40)
    answer = why("-F", "test:slow: i == 60000")[0]
    assert_is_at(first_cause(answer)["stack"], "burn")


@samples_itself
def test_a_function_gets_only_its_own_share():
    cause = first_cause(watch("two-functions", 200))
    assert_is_at(cause["stack"], "burn")
    assert cause["stack_ns"] == pytest.approx(cause["ns"] * 2 / 3, rel=0.2)
    assert re.search(r"running [\d.]+ ms, [567]\d% of the time in \S*spin", said())
    assert re.search(r"count_sheep \(slow.cpp:\d+\) running [\d.]+ ms", said())


@samples_itself
def test_a_few_of_the_ticks_place_a_long_span():
    with subprocess.Popen([*WITHOUT_PERF, WEFT, "record", SLOW, "burn", "1500"]) as recorder:
        while recorder.poll() is None:
            for number, seconds in (signal.SIGSTOP, 0.16), (signal.SIGCONT, 0.02):
                recorder.send_signal(number)
                time.sleep(seconds)
    assert_is_at(first_cause(why()[0])["stack"], "burn")


def test_a_thread_without_events_is_a_subject():
    holder = first_cause(watch("sleepy-holder"))["tid"]
    assert_is_at(first_cause(why("--tid", holder)[0])["stack"], "nap")


def test_a_sleep():
    answer = watch("nap")
    cause = first_cause(answer)
    assert (cause["kind"], cause["syscall"]) == ("blocked", "clock_nanosleep")
    assert_is_at(cause["stack"], "nap")
    assert answer["running_ns"] < 20 * MS


def test_a_sleep_is_not_put_in_the_short_spans_around_it():
    watch("between-sleeps", 300)
    answers = why("--span", "test:quick", "--top", 150)
    # One that ends just where a sleep is guessed to begin or end is not wholly inside it.
    assert sum(answer["blocked_ns"] > 0 for answer in answers) < len(answers) / 5


def test_a_pipe_and_a_socket():
    cause = first_cause(watch("pipe"))
    assert cause["syscall"] == "read" and re.fullmatch(r"pipe:\[\d+\]", cause["target"])
    assert_is_at(cause["stack"], "receive")
    port = record("--replace", SLOW, "tcp", 100).stdout.strip()
    assert re.fullmatch(rf"TCP 127.0.0.1:\d+ to 127.0.0.1:{port}", first_cause(why()[0])["target"])


@pytest.mark.parametrize(
    "what, place, words",
    [
        pytest.param("mutex", "burn", "on a mutex in Cache::get", marks=samples_itself),
        ("sleepy-holder", "nap", "on a mutex in Cache::get"),
        ("rwlock", "nap", "on a read-write lock in Cache::get"),
        ("join", "nap", "joining holder-"),
    ],
)
def test_the_holder_of_a_lock_that_has_no_span(what, place, words):
    cause = first_cause(watch(what, 150))
    assert (cause["kind"], cause["comm"], cause["evidence"]) == ("woken", "holder", "sampled")
    assert_is_at(cause["stack"], place)
    if what != "join":
        assert_is_at(cause["waited_at"], "get")
    # ThreadSanitizer's wrapper of the lock is then the innermost function outside libc.
    if "thread" not in SANITIZERS:
        assert words in said()


@samples_itself
def test_minor_faults():
    cause = first_cause(watch("faults", 200))
    assert (cause["kind"], cause["major"]) == ("faults", False)
    assert_is_at(cause["stack"], "touch")


def test_who_had_the_cpu():
    answer = watch("crowded", 60)
    assert answer["runnable_ns"] > answer["duration_ns"] / 2
    assert answer["causes"][0]["kind"] == "preempted"
    assert "rival" in [cause["comm"] for cause in answer["causes"]]


@pytest.mark.parametrize(
    "what, evidence", [("hang", "sampled"), ("id-hang", "inferred"), ("handed-over", "inferred")]
)
def test_where_a_hung_span_is_stuck(what, evidence):
    answer = watch(what)
    assert first_cause(answer)["evidence"] == evidence
    assert first_cause(answer)["comm"] == ("worker" if what == "handed-over" else "slow")
    assert answer["open"] and first_cause(answer)["syscall"] == "clock_nanosleep"
    assert_is_at(first_cause(answer)["stack"], "nap")


def test_a_deadlock():
    answer = watch("deadlock", 200)
    assert [waiter["comm"] for waiter in answer["deadlock"]] == ["first", "second"]
    assert_is_at(answer["deadlock"][1]["stack"], "get")
    assert (first_cause(answer)["kind"], first_cause(answer)["comm"]) == ("woken", "second")
    assert "it looks like a deadlock: first-" in said()


@needs_attached_stacks
def test_attaching_to_a_program_with_tracepoints_that_already_hangs():
    with subprocess.Popen([SLOW, "deadlock", "600000"]) as program:
        try:
            tasks = Path(f"/proc/{program.pid}/task")
            futex = "202 " if platform.machine() == "x86_64" else "98 "
            wait_until(
                lambda: sum(it.read_text().startswith(futex) for it in tasks.glob("*/syscall")) == 2
                and {"first\n", "second\n"} < {it.read_text() for it in tasks.glob("*/comm")},
                "the deadlock",
            )
            record("--attach", program.pid, "--duration", "500ms")
        finally:
            program.kill()
    assert {waiter["comm"] for waiter in why()[0]["deadlock"]} == {"first", "second"}


def test_events_only():
    answer = watch("burn", 20, "--events-only")
    assert answer["unknown_ns"] == answer["duration_ns"] and answer["causes"] == []
    assert not Path("trace.weft/samples.bin").exists()


def test_a_thread_that_cannot_sample_itself_is_not_placed():
    cause = watch("sandboxed", 200)["causes"]
    assert all("stack" not in one for one in cause if one["kind"] == "running")
    assert "did not sample itself, and perf was refused" in said()


@needs_perf
def test_perf_covers_it():
    assert_is_at(first_cause(watch_with_perf("sandboxed", 300))["stack"], "burn")


@needs_root
@not_sanitized
def test_an_undumpable_process_gives_its_states():
    nobody = ["setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups"]
    with tempfile.TemporaryDirectory() as shared:
        Path(shared).chmod(0o777)
        run(*nobody, WEFT, "record", SLOW, "undumpable", 100, cwd=shared)
        shutil.copytree(Path(shared, "trace.weft"), "trace.weft")
    cause = first_cause(why()[0])
    assert cause["kind"] == "blocked" and "stack" not in cause and "syscall" not in cause
    assert "not allowed to read the thread" in said()


@needs_root
@samples_itself
def test_in_another_pid_namespace():
    cause = first_cause(watch("mutex", 200, command=["unshare", "-pf", "--mount-proc"]))
    assert cause["comm"] == "holder" and cause["tid"] > 100
    assert_is_at(cause["stack"], "burn")


@samples_itself
@needs_attached_stacks
def test_attaching_leaves_no_timer_behind():
    pipe = subprocess.PIPE
    with subprocess.Popen([SLOW, "serve", "80"], stdin=pipe, stdout=pipe, text=True) as server:

        def request():
            server.stdin.write("\n")
            server.stdin.flush()
            assert server.stdout.readline() == "done\n"

        def timers():
            return Path(f"/proc/{server.pid}/timers").read_text().count("ClockID:")

        assert server.stdout.readline() == "ready\n"
        for _ in range(2):
            command = [WEFT, "record", "--replace", "--attach", str(server.pid)]
            with subprocess.Popen(command) as recorder:
                wait_until(lambda: request() or timers() == 1, "the thread to sample itself")
                request()
                recorder.terminate()
            assert_is_at(first_cause(why()[0])["stack"], "burn")
            request()
            assert timers() == 0
        server.stdin.close()


@samples_itself
@pytest.mark.parametrize("what", ["burn", "id"])
def test_a_save_has_the_stacks(what):
    record("--save-on", "test:slow>10ms", SLOW, what, 60)
    assert_is_at(first_cause(why("trace.weft/saves/1")[0])["stack"], "burn")
    together = why("trace.weft/saves/1", "trace.weft")[0]
    assert together["running_ns"] == pytest.approx(why("trace.weft")[0]["running_ns"], rel=0.3)


@samples_itself
@needs_attached_stacks
def test_a_peer_has_the_stacks():
    pipe = subprocess.PIPE
    with subprocess.Popen([SLOW, "serve", "80"], stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdout.readline() == "ready\n"
        ask = f"for i in 1 2; do echo > /proc/{server.pid}/fd/0; done; "
        wait = f"head -n 2 /proc/{server.pid}/fd/1 > /dev/null"
        peer = ["--via", f"env PATH={WEFT.parent}", "--name", "far", "--attach", server.pid]
        record(*peer, "--", "sh", "-c", ask + wait)
        server.stdin.close()
    (answer,) = why()
    assert answer["host"] == "far" and answer["running_ns"] > 0
    assert_is_at(first_cause(answer)["stack"], "burn")


@samples_itself
def test_a_recording_needs_no_binary_and_holds_no_stack_bytes():
    shutil.copy(SLOW, "copy")
    secret = "a-secret-that-is-on-the-stack"
    record("env", f"SECRET={secret}", "./copy", "burn", 50)
    Path("copy").unlink()
    assert_is_at(first_cause(why()[0])["stack"], "burn")
    content = Path("trace.weft/samples.bin").read_bytes()[24:]
    plain = subprocess.run(["zstd", "-dc"], input=content, capture_output=True).stdout
    assert b"slow.cpp" in plain and secret.encode() not in plain


PLUGIN = """#include <unistd.h>
__attribute__((noinline)) void NAME(long ms) { usleep(ms * 1000); __asm__ volatile(""); }
void enter(long ms) { NAME(ms); __asm__ volatile(""); }
"""


def test_plugins_that_take_turns_at_one_address():
    for output, name in ("plugin", "first_one"), ("plugin2", "other_one"):
        compile_program("gcc", PLUGIN, f"-DNAME={name}", "-shared", "-fPIC", output=output)
    watch("plugins", 100, argument=["./plugin"])
    stacks = [line["fields"]["stack"] for line in events("-F", "weft:sample")]
    seen = [name for stack in stacks for name in re.findall(r"(\w+_one) \((\w+)\)", stack)]
    assert list(dict.fromkeys(seen)) == [("first_one", "plugin"), ("other_one", "plugin2")]
    assert seen == sorted(seen)


@pytest.mark.slow
@samples_itself
@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", ["-static", *STATIC]), ("clang++", ["-fno-omit-frame-pointer", *SHARED])],
)
def test_other_builds(compiler, flags):
    flags = ["-std=c++20", "-O2", "-g", "-Wno-missing-field-initializers", *flags]
    compile_program(compiler, "slow.cpp", *flags)
    for what in "burn", "nap":
        run(*WITHOUT_PERF, WEFT, "record", "--replace", "./program", what, 100)
        assert what in [frame["function"] for frame in first_cause(why()[0])["stack"]]


def test_samples_are_no_events_until_a_filter_names_them():
    watch("nap", 50)
    assert [line["name"] for line in events()] == 2 * ["test:slow"]
    assert stats()["events"] == 2 and events("-F", "weft:.*") == []
    asleep = events("-F", 'weft:sample: syscall == "clock_nanosleep"')
    assert {(line["comm"], line["fields"]["state"]) for line in asleep} == {("slow", "blocked")}
    assert sum(line["fields"]["duration_ns"] for line in asleep) >= why()[0]["causes"][0]["ns"]
    assert stats("-F", "weft:sample")["by_name"]["weft:sample"] >= len(asleep)
    assert "nap (slow.cpp:" in weft("report", "-F", "weft:sample").stdout


@needs("babeltrace2")
def test_babeltrace_sees_only_the_events():
    watch("nap", 20)
    assert len(run("babeltrace2", "trace.weft").stdout.splitlines()) == 2


def functions_in(output):
    return {one["function"]: one for one in json.loads(output)["functions"]}


@samples_itself
def test_profiles():
    live = weft("profile", "--format", "json", SLOW, "mutex", 100).stdout
    watch("mutex")
    for output in live, weft("report", "--profile", "--format", "json").stdout:
        functions = functions_in(output)
        assert 40 * MS < functions["burn"]["total_on_cpu_ns"] < 250 * MS
        assert functions["burn"]["total_off_cpu_ns"] == functions["Cache::get"]["on_cpu_ns"] == 0
        assert functions["Cache::get"]["off_cpu_ns"] > 40 * MS
    assert "Functions, sampled" in weft("report", "--profile").stdout


@samples_itself
def test_folded_stacks():
    watch("mutex")
    weft("export", "--format", "folded", "-o", "out")
    text = Path("out").read_text()
    assert text == weft("export", "--format", "folded", "-o", "-").stdout
    lines = [line.rsplit(" ", 1) for line in text.splitlines()]

    def total(pattern):
        return sum(int(count) for stack, count in lines if re.fullmatch(pattern, stack))

    assert 40_000 < total(r"holder;.*;burn(;.*)?") < 250_000
    assert total(r"slow;_start;.*;main;.*Cache::get;.*\[blocked on a mutex\]") > 40_000
    Path("out").write_text(text + "mine 1\n")
    assert "left alone" in weft("export", "--format", "folded", "-o", "out", status=1).stderr


@needs_perfetto
@samples_itself
def test_perfetto_has_the_states_and_a_flame_chart():
    answer = watch("mutex")
    weft("export", "--format", "perfetto", "-o", "out")
    (host,) = load("out")
    waits = host.named("blocked on a mutex")
    assert {(one.track.name, one.track.tid) for one in waits} == {
        ("State (sampled)", answer["tid"])
    }
    assert sum(one.duration for one in waits) == pytest.approx(answer["blocked_ns"], rel=0.1)
    assert waits[0].args["other_comm"] == "holder"
    assert {one.track for one in host.named("Cache::get")} == {waits[0].track}
    burns = host.named("burn")
    assert {one.track.name for one in burns} == {"On the CPU (sampled)"}
    assert sum(one.duration for one in burns) > 40 * MS and burns[0].depth > 0


def test_damaged_samples_cost_no_event():
    watch("nap", 30)
    path = Path("trace.weft/samples.bin")
    whole = path.read_bytes()
    for content in whole[:-3], whole[:40] + bytes(8) + whole[48:]:
        path.write_bytes(content)
        result = weft("why", "--format", "json", status=3)
        assert "samples.bin" in result.stderr and "samples are missing" in result.stderr
        assert json.loads(result.stdout)["causes"] == []
    path.unlink()
    assert "samples.bin is missing" in weft("stats", status=3).stderr
