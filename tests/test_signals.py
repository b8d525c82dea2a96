"""A command gets its signals, and keeps its terminal, as it does without weft."""

import contextlib
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from recordings import EMIT, SCRIPTED, is_running, record, status_of, total, wait_until
from support import BIN, SANITIZED, SANITIZERS, WEFT, needs, run, weft

COUNTER = BIN / "signal_counter"
RECORD = [WEFT, "record", "-q"]
TYPED = f"{WEFT} record -q"
LAST = signal.SIGRTMAX
FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
UNPASSED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, LAST, *FAULTS}
if SANITIZED:
    UNPASSED.add(signal.SIGABRT)
CATCHABLE = sorted(signal.valid_signals() - UNPASSED)

each_command = pytest.mark.parametrize("command", ["record", "stream", "profile"])


class Counter:
    """signal_counter behind the given words, in a session of its own."""

    def __init__(self, *words, **options):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*words, COUNTER], stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True, **options
        )
        self.pid = int(self.line())
        self.weft = int(status_of(self.pid, "PPid"))

    def line(self):
        assert select.select([self.process.stdout], [], [], 120)[0], "no signal came"
        return self.process.stdout.readline()

    def next(self):
        return int(self.line().split()[0])

    def rest(self):
        """All the signals that are still on their way, since weft keeps their order."""
        os.kill(self.weft, LAST)
        return list(iter(self.next, LAST))

    def finish(self):
        self.process.communicate(b"xx", timeout=120)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.__exit__(None, None, None)


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def is_stopped(pid):
    return status_of(pid, "State") == "T"


@each_command
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once_and_the_recording_goes_on(command, send):
    with Counter(WEFT, command, "-q") as counter:
        for number in CATCHABLE:
            send(counter.weft, number)
            assert counter.next() == number
        assert counter.rest() == [] and counter.finish() == 7
    assert command != "record" or total() == 2


@pytest.mark.skipif("thread" in SANITIZERS, reason="ThreadSanitizer merges equal signals")
def test_real_time_signals_keep_their_count_and_value():
    with Counter(*RECORD) as counter:
        for send in (os.kill, os.killpg, os.kill, os.killpg, os.killpg):
            send(counter.weft, signal.SIGRTMIN)
        assert counter.rest() == [signal.SIGRTMIN] * 5
        run("kill", "--queue", 42, "-s", "USR2", counter.weft)
        assert counter.line() == b"%d 42\n" % signal.SIGUSR2


def test_timeout_signals_weft_and_then_the_group():
    with Counter("timeout", "1000", *RECORD) as counter:
        counter.process.send_signal(signal.SIGALRM)
        first = counter.next()
        wait_until(lambda: status_of(counter.process.pid, "State") == "S", "timeout to rest")
        assert sorted([first, *counter.rest()]) == [signal.SIGTERM, signal.SIGCONT]


@pytest.mark.parametrize("wrapper", [[], ["setsid"]])
def test_a_service_manager_signals_each_process_in_turn(wrapper):
    with Counter(*RECORD, *wrapper) as counter:
        assert counter.rest() == []
        for pid in [counter.weft, *children_of(counter.weft)]:
            os.kill(pid, signal.SIGTERM)
        assert counter.rest() == [signal.SIGTERM]


@needs("pkill")
@pytest.mark.parametrize("pattern", [["weft"], ["-f", "weft record"], ["-f", "signal_counter"]])
def test_pkill(pattern):
    with Counter(*RECORD) as counter:
        run("pkill", "-HUP", "--session", counter.weft, *pattern)
        assert counter.rest() == [signal.SIGHUP]


def test_a_command_that_leaves_the_group_still_gets_its_signals():
    with Counter(*RECORD, "setsid") as counter:
        os.killpg(counter.weft, signal.SIGINT)
        assert counter.rest() == [signal.SIGINT]


def test_a_command_under_nohup_may_still_catch_sighup():
    with Counter("env", "--ignore-signal=HUP", *RECORD) as counter:
        os.kill(counter.weft, signal.SIGHUP)
        assert counter.rest() == [signal.SIGHUP]


def test_sigusr1_is_a_flight_recorders_own():
    with Counter(*RECORD, "--when-full", "overwrite") as counter:
        os.kill(counter.weft, signal.SIGUSR1)
        wait_until(lambda: list(Path("trace.weft").glob("saves/[0-9]*")), "the save")
        assert counter.rest() == []


@each_command
def test_the_third_sigterm_makes_weft_leave(command):
    with Counter(WEFT, command, stderr=subprocess.PIPE) as counter:
        for _ in range(3):
            assert counter.rest() == []
            time.sleep(0.25)  # Sooner, it would be an echo of the last.
            os.kill(counter.weft, signal.SIGTERM)
            # The profile is printed there too.
            assert b"15 0\n" in iter(counter.line, b"")
        assert counter.process.wait(120) == 143 and is_running(counter.pid)
        assert b"runs on" in counter.process.communicate(timeout=120)[1]


@pytest.mark.slow
@each_command
def test_a_slow_shutdown_is_recorded_to_its_end(command):
    script = f"trap 'sleep 5.5; {EMIT} 1 3; exit 9' TERM; kill $PPID; while :; do sleep 0.01; done"
    assert "3 events" in weft(command, "sh", "-c", script, status=9).stderr


@each_command
def test_weft_dies_of_sigint_and_of_no_other_signal(command):
    weft(command, "sh", "-c", "kill -INT $$", status=-signal.SIGINT)
    weft(command, "sh", "-c", "exit 130", status=130)
    weft(command, "sh", "-c", "ulimit -c 0; kill -QUIT $$", status=131)


def test_a_loss_under_strict_does_not_hide_sigint():
    losing = f"kill -STOP $PPID; {EMIT} 1 200000; kill -CONT $PPID;"
    strict = ["--strict", "--memory", "1M", "sh", "-c"]
    record(*strict, losing, status=4)
    record(*strict, losing + "kill -INT $$", status=-signal.SIGINT)


def test_the_command_keeps_its_group_session_mask_and_dispositions():
    show = ["grep", "-E", "^(Sig(Blk|Ign|Cgt)|NSpgid|NSsid)", "/proc/self/status"]
    odd = ["env", "--ignore-signal=CHLD,TSTP,INT,PIPE", "--block-signal=USR2,RTMIN"]
    for before in ([], odd):
        for command in ("record", "stream"):
            assert run(*before, WEFT, command, *show).stdout == run(*before, *show).stdout


def test_the_recorder_never_blocks_a_fault():
    with Counter("env", "--block-signal=BUS,SEGV", *RECORD) as counter:
        assert counter.rest() == []
        blocked = int(status_of(counter.weft, "SigBlk"), 16)
        assert not [number for number in FAULTS if blocked >> (number - 1) & 1]


def test_nothing_of_weft_outlives_it():
    with Counter(*RECORD) as counter:
        (witness,) = set(children_of(counter.weft)) - {counter.pid}
        assert "/dev/shm" not in Path(f"/proc/{witness}/maps").read_text()
        counter.process.kill()
        wait_until(lambda: not is_running(witness), "the witness to end")


def test_a_command_that_someone_stops_does_not_stop_the_recording():
    script = f"({EMIT} 1 1; until grep -q '^State:.T' /proc/$$/status; do sleep 0.01; done;"
    script += f" {EMIT} 1 200000; kill -CONT $$) & kill -STOP $$; wait"
    record("--when-full", "block", "--memory", "1M", "sh", "-c", script)
    assert total() == 200_001


class Terminal:
    """A program that leads a session on a terminal; by default, an interactive bash."""

    def __init__(self, *words):
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            words = [str(word) for word in words or ("bash", "--norc", "-i")]
            os.execvpe(
                words[0], words, os.environ | {"PS1": "ready$ ", "TERM": "dumb", "HOME": "."}
            )
        self.unread = ""

    def type(self, keys, expected=""):
        """Returns the match of `expected` in what is shown from the last match on."""
        os.write(self.descriptor, keys.encode())
        while not (match := re.search(expected, self.unread, re.S)):
            assert select.select([self.descriptor], [], [], 120)[0], self.unread
            self.unread += os.read(self.descriptor, 65536).decode(errors="replace")
        self.unread = self.unread[match.end() :]
        return match

    def status(self):
        return int(self.type("echo status=$?\n", r"status=(\d+)")[1])

    def hang_up(self):
        os.close(self.descriptor)
        self.descriptor = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.descriptor is not None:
            self.hang_up()
        os.waitpid(self.pid, 0)


@pytest.fixture
def bash():
    with Terminal() as terminal:
        terminal.type("", r"ready\$ ")
        yield terminal


def start_scripted(bash, *wrapper):
    """Returns the pids of the program and of weft."""
    line = " ".join([TYPED, *wrapper, str(SCRIPTED)])
    pid = int(bash.type(f"{line}\ntick 1\n", r"done (\d+)\s")[1])
    return pid, int(status_of(pid, "PPid"))


@each_command
def test_ctrl_c_ends_a_shell_loop(bash, command):
    loop = f"for i in 1 2; do {WEFT} {command} sh -c 'touch up; exec cat'; touch again; done\n"
    bash.type(loop)
    wait_until(Path("up").exists, "the command")
    bash.type("\x03", r"ready\$ ")
    assert bash.status() == 130 and not Path("again").exists()


def test_ctrl_c_ends_a_script(bash):
    script = f"{TYPED} sh -c 'touch up; exec cat'; touch again"
    bash.type(f"bash -c {shlex.quote(script)}\n")
    wait_until(Path("up").exists, "the command")
    bash.type("\x03", r"ready\$ ")
    assert not Path("again").exists()


def test_pythons_prompt_survives_ctrl_c_and_ctrl_z(bash):
    def press(key, expected):
        wait_until(lambda: status_of(pid, "State") == "S", "Python to wait for a key")
        bash.type(key, expected)

    bash.type(f"{TYPED} {sys.executable} -q\n", ">>> ")
    pid = int(bash.type("import os; os.getpid()\n", r"(\d+)\s+>>> ")[1])
    for _ in range(5):
        press("\x03", "KeyboardInterrupt.*>>> ")
        time.sleep(0.1)
    press("\x1a", r"Stopped.*ready\$ ")
    bash.type("fg\n", "-q")
    bash.type(f"os.system('{EMIT} 1 4'); exit(6)\n", r"ready\$ ")
    assert bash.status() == 6 and total() == 4


@needs("gdb")
@pytest.mark.skipif(SANITIZED, reason="LeakSanitizer cannot run under a debugger")
def test_gdb_interrupts_and_continues_its_program(bash):
    bash.type(f"{TYPED} gdb -q -nx -iex 'set debuginfod enabled off' {SCRIPTED}\n", r"\(gdb\) ")
    bash.type("\x03", r"Quit.*\(gdb\) ")
    bash.type("run\n", "Starting")
    bash.type("tick 2\n", r"done \d+")
    bash.type("\x03", r"SIGINT.*\(gdb\) ")
    bash.type("continue\n", "Continuing")
    bash.type("tick 3 exit 0\n", r"exited normally.*\(gdb\) ")
    bash.type("quit 5\n", r"ready\$ ")
    assert bash.status() == 5 and total() == 5


@pytest.mark.parametrize("how", ["\x1a", f"raise {signal.SIGTSTP.value}\n"])
def test_the_job_stops_and_continues(bash, how):
    pid, recorder = start_scripted(bash)
    for _ in range(2):
        bash.type(how, r"Stopped.*ready\$ ")
        assert is_stopped(pid) and is_stopped(recorder)
        bash.type("bg; wait %1\n", r"Stopped.*ready\$ ")  # It reads from the terminal.
        bash.type("fg\n", "scripted")
        bash.type("tick 1\n", r"done \d+")
    bash.type("exit 3\n", r"ready\$ ")
    assert bash.status() == 3 and total() == 3


def test_ctrl_z_stops_nothing_if_the_command_ignores_it(bash):
    _, recorder = start_scripted(bash, "env --ignore-signal=TSTP")
    bash.type("\x1a", r"\^Z")
    assert "Stopped" not in bash.type("tick 1 exit 3\n", r".*ready\$ ")[0]
    assert bash.status() == 3 and not is_running(recorder)


def test_weft_wakes_when_only_the_command_is_continued_or_killed(bash):
    pid, recorder = start_scripted(bash)
    bash.type("\x1a", r"Stopped.*ready\$ ")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(recorder), "weft to finish")
    assert total() == 1


def test_ctrl_backslash_in_a_row_makes_weft_leave(bash):
    pid = int(bash.type(f"stty noflsh; {TYPED} {COUNTER}\n", r"\s(\d+)\r\n")[1])
    recorder = int(status_of(pid, "PPid"))
    for _ in range(2):
        bash.type("\x1c", "3 0")
    assert is_running(recorder)
    wait_until(lambda: bash.type("\x1c") and time.sleep(0.05) or not is_running(recorder), "weft")
    bash.type("", r"runs on.*ready\$ ")
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_running(pid), "the command to stop reading keys")
    assert bash.status() == 131


def test_a_hangup_reaches_the_command_when_weft_leads_the_session():
    script = "trap 'touch hung; exit' HUP; echo up; while :; do sleep 0.01; done"
    with Terminal(*RECORD, "sh", "-c", script) as terminal:
        terminal.type("", "up")
        terminal.hang_up()
        wait_until(Path("hung").exists, "SIGHUP")
