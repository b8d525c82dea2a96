"""Colour, the pager and escapes, on a pseudo-terminal."""

import os
import pty
import re
import subprocess
import time

import pytest
from support import WEFT, weft
from timelines import event, note, thread, write_ctf, write_dat, write_recording

EVIL = "\x1b]0;x\x07\x9b"


def read_until(terminal, wanted=None):
    shown = b""
    while wanted is None or wanted not in shown:
        try:
            shown += os.read(terminal, 65536)
        except OSError:
            break
    return shown.decode().replace("\r\n", "\n")


def start(arguments, stdout=None, **settings):
    terminal, other_side = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "PAGER": "", "NO_COLOR": "", **settings}
    process = subprocess.Popen(
        [WEFT, *arguments], stdout=stdout or other_side, stderr=other_side, env=environment
    )
    os.close(other_side)
    return terminal, process


def on_terminal(*arguments, status=0, **settings):
    terminal, process = start(arguments, **settings)
    shown = read_until(terminal)
    os.close(terminal)
    assert process.wait(60) == status, shown
    return shown


@pytest.fixture
def recording():
    return write_recording("trace.weft", {0: [event(1, "a:b", n=1)]}, [thread(7, "io")])


def test_colour_adds_nothing_else(recording):
    plain = weft("report").stdout
    coloured = on_terminal("report")
    assert coloured != plain
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == plain
    assert on_terminal("report", NO_COLOR="1") == plain
    assert on_terminal("report", TERM="dumb") == plain
    assert "\x1b" not in on_terminal("report", "--format", "json")


def test_the_pager_is_for_terminals_only(recording):
    pager = "sed 's/^/paged /'"
    assert on_terminal("report", PAGER=pager).startswith("paged cpus=2\npaged ")
    assert weft("report", env={**os.environ, "PAGER": pager}).stdout.startswith("cpus=2")
    assert on_terminal("report", PAGER="no-such-pager").startswith("cpus=2")


def test_quitting_the_pager_ends_it_quietly():
    write_ctf("t", {0: [event(ts, "a:b") for ts in range(5000)]})
    assert on_terminal("report", "t", PAGER="head -1") == "cpus=1\n"


def test_damage_is_told_after_the_pager():
    path = write_ctf("t", {0: [event(ts, "a:b") for ts in range(120)]}) / "cpu0_0"
    path.write_bytes(path.read_bytes()[:-70])
    shown = on_terminal("report", "t", PAGER="tail -1", status=3)
    assert "cpu0_0" in shown


@pytest.mark.parametrize(
    "words",
    ["report", "report -l", "report -R", "report --format json", "report --format babeltrace"]
    + ["stats", "stats --format json", "dump"],
)
def test_control_characters_never_arrive_raw(words):
    items = [event(1, f"a:{EVIL}", text=EVIL)]
    write_recording("r", {0: items}, [thread(7, EVIL)], host=EVIL, command=[EVIL])
    write_dat(f"{EVIL}.dat", [[note(1, 7, text=EVIL.encode())]], {7: EVIL})
    shown = on_terminal(*words.split(), "r", f"{EVIL}.dat", NO_COLOR="1")
    assert "]0;x" in shown
    assert shown.replace("\n", "").replace("\t", "").isprintable()


def test_a_pipe_gets_a_trace_dats_bytes():
    write_dat("k.dat", [[note(1, 7, text=b"\x1b[2J")]])
    assert "text=\x1b[2J" in weft("report", "k.dat").stdout


def test_a_progress_bar_is_for_terminals_only():
    # Nobody reads the output at first, which makes the work last.
    write_ctf("t", {0: [event(ts, "a:b", text="x" * 400) for ts in range(5000)]})
    pipe = subprocess.PIPE
    with subprocess.Popen([WEFT, "report", "t"], stdout=pipe, stderr=pipe) as piped:
        terminal, process = start(["report", "t"], stdout=pipe)
        assert re.search(r"\r\[[# ]+\] +\d+%", read_until(terminal, b"%"))
        time.sleep(0.1)
        assert piped.communicate() == (process.communicate()[0], b"")
    assert read_until(terminal).endswith("\r\x1b[K")
    os.close(terminal)
