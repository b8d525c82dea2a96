"""`weft profile` on real processes. Nothing here asks for kernel events."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest
from profile_support import only, profile
from support import BIN, WEFT, weft

WORKLOAD = BIN / "profile_workload"
HAND_OFF = "work:queued,job/work:taken,job,g"
MS = 10**6
ENTER, LEAVE, HOME = "\x1b[?1049h", "\x1b[?1049l", "\x1b[H"


def check_sleeps(result, stderr):
    """A span holds its sleep, and lies within what the program measured around it."""
    measured = json.loads(stderr.split("\n")[0])
    sleep, job = only(result, name="work:sleep"), only(result, name="work:job")
    assert (sleep["count"], job["count"], sleep["comm"], job["comm"]) == (8, 8, *["sleeper"] * 2)
    assert sleep["p50_ns"] >= 20 * MS and sleep["total_ns"] <= measured["slept"]
    assert job["p50_ns"] >= 5 * MS and job["total_ns"] <= measured["waited"]
    hand_off = only(result, name=HAND_OFF)
    assert hand_off["count"] == 8
    assert 0 < hand_off["total_ns"] <= job["total_ns"] - 8 * 5 * MS
    assert (result["events"], result["gaps"], result["dropped"]) == (48, 0, 0)


def test_known_sleeps_and_hand_offs_live():
    ran = weft("profile", "-C", "mono", "--format", "json", "-H", HAND_OFF, WORKLOAD, "sleeps", 8)
    check_sleeps(json.loads(ran.stdout), ran.stderr)
    assert os.listdir() == []


def test_known_sleeps_and_hand_offs_from_a_recording():
    ran = weft("record", "-C", "mono", WORKLOAD, "sleeps", 8)
    check_sleeps(profile("-H", HAND_OFF), ran.stderr)


def test_text_comes_once_at_the_end_and_says_what_it_covers():
    ran = weft("profile", "--filter", "work:sleep: job < 2", WORKLOAD, "sleeps", 3)
    assert ran.stdout.startswith("2 pairs from 18 events, none lost\n")
    assert re.search(r"^span +work:sleep +2 ", ran.stdout, re.MULTILINE)
    assert "\x1b" not in ran.stdout
    assert "no kernel events" in ran.stderr and "--kernel" in ran.stderr


def test_quiet_and_the_commands_status():
    ran = weft("profile", "-q", BIN / "scripted", input="tick 1\nexit 7\n", status=7)
    assert ran.stdout.endswith("0 pairs from 1 event, none lost\n") and ran.stderr == ""


def test_mistaken_hooks():
    assert "is not a hook" in weft("profile", "-H", "x", "true", status=125).stderr
    ran = weft("profile", "-H", "work:queued,jb/work:taken,job", WORKLOAD, "sleeps", 1)
    assert "Did you mean job?" in ran.stderr


def test_a_loss_drops_the_span_around_it():
    script = f"kill -STOP $PPID; {WORKLOAD} spans 300000 1e9; kill -CONT $PPID"
    words = ["--format", "json", "--memory", "1M", "--strict", "sh", "-c", script]
    result = json.loads(weft("profile", *words, status=4).stdout)
    assert result["lost"] > 0 and result["events"] + result["lost"] == 600_000
    assert 0 < only(result)["count"] <= result["events"] // 2 - result["dropped"] // 2


class Terminal:
    """`weft profile` of a program that does as it is told."""

    def __init__(self, *options, term="xterm"):
        self.descriptor, other_side = pty.openpty()
        self.resize(10, 100)
        self.modes = termios.tcgetattr(self.descriptor)
        self.process = subprocess.Popen(
            [WEFT, "profile", *options, "sh", "-c", f"exec {BIN}/scripted > /dev/null"],
            stdin=subprocess.PIPE,
            stdout=other_side,
            stderr=other_side,
            env={**os.environ, "TERM": term},
            bufsize=0,
        )
        os.close(other_side)
        self.received = b""
        self.shown = ""

    def resize(self, rows, columns):
        fcntl.ioctl(self.descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def say(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    def read(self):
        assert select.select([self.descriptor], [], [], 60)[0], self.shown
        try:
            self.received += os.read(self.descriptor, 65536)
        except OSError:
            return False
        # A read may end inside a character.
        self.shown = self.received.decode(errors="replace")
        return True

    def wait_for_frame(self, holds):
        while not any(map(holds, re.findall(r"\x1b\[H(.*?)\x1b\[J", self.shown, re.DOTALL))):
            assert self.read() and self.shown.count(HOME) < 60, self.shown

    def finish(self):
        while self.read():
            pass
        assert termios.tcgetattr(self.descriptor) == self.modes
        os.close(self.descriptor)
        return self.process.wait(60)


def test_a_terminal_is_refreshed_and_restored():
    terminal = Terminal()
    terminal.say("span 1")
    terminal.wait_for_frame(lambda frame: re.search(r"scripted-\d+ +span +test:work +1 ", frame))
    terminal.say("span 1")
    terminal.resize(10, 20)
    narrow = "\x1b[K2 pairs from 4 event\r"
    terminal.wait_for_frame(lambda frame: frame.startswith(narrow))
    terminal.say("exit 0")
    assert terminal.finish() == 0
    during, after = terminal.shown.split(LEAVE)
    assert during.startswith(ENTER)
    assert re.search(r"span +test:work +2 ", after) and "\x1b" not in after


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_terminal(number):
    terminal = Terminal()
    terminal.say("span 1")
    terminal.wait_for_frame(lambda frame: "test:work" in frame)
    terminal.process.send_signal(number)
    terminal.finish()
    assert "1 pair from 2 events" in terminal.shown.split(LEAVE)[1]


@pytest.mark.parametrize("options, term", [([], "dumb"), (["--format", "json"], "xterm")])
def test_what_cannot_be_redrawn_is_printed_at_the_end(options, term):
    terminal = Terminal(*options, term=term)
    terminal.say("span 1\nexit 0")
    assert terminal.finish() == 0
    assert "test:work" in terminal.shown and "\x1b" not in terminal.shown
