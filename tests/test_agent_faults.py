"""A recorder and an agent, each against another side that does not keep to the protocol."""

import json
import os
import platform
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from agents import Recorder, listed_peers, of_host
from mock_agent import ALIVE, REQUEST, frame
from recordings import SCRIPTED, Session, numbers, record, wait_until
from support import BIN, ROOT, WEFT, events, not_sanitized, run, weft

GREETING = b"weft\0\xff\r\n" + struct.pack("<HH", 1, 1)
# The mock answers no probes.
UNSYNCHRONISED = ["--tsync-interval", "-1"]
RUBBISH = {
    "noise": "something that is not weft's protocol",
    "unknown-kind": "a message of kind 99",
    "short-message": "its message",
    "undescribed-event": "program events that are damaged",
    "wrong-count": "program events that are damaged",
    "time-goes-back": "program events that are damaged",
    "no-such-ring": "fit none of its rings",
    "second-ring-of-a-cpu": "fit none of its rings",
    "unasked-history": "a message of kind 55",
    "metadata-in-name": "described an event wrongly",
    "metadata-in-field": "described an event wrongly",
    "kernel-without-setup": "fit none of its buffers",
    "no-such-cpu": "fit none of its buffers",
    "too-many-cpus": "described its kernel's buffers wrongly",
    "damaged-subbuffer": "kernel events that are damaged",
}


def mock(host, *steps):
    return ["--via", f"{sys.executable} -S {ROOT}/tests/mock_agent.py '{host}' {' '.join(steps)}"]


def test_rubbish_costs_only_the_rest_of_that_peers_events():
    peers = [word for step in RUBBISH for word in mock(step, step)]
    command = ["--name", "here", *UNSYNCHRONISED, *peers, *mock("good", "finish"), "--", SCRIPTED]
    with Session(WEFT, "record", *command) as local:
        local.do("tick 5")
        summary = local.finish().split("\n")
    lines = events(status=3)
    assert numbers(of_host(lines, "here")) == list(range(5))
    for name, reason in RUBBISH.items():
        assert any(f"{name} ended early" in line and reason in line for line in summary), name
        assert numbers(of_host(lines, name)) == [0, 1, 2]
    assert not any("good ended" in line for line in summary)
    assert os.listdir() == ["trace.weft"]


@pytest.mark.parametrize(
    "command", [["record"], ["stream", "--format", "json"]], ids=lambda it: it[0]
)
def test_a_peer_that_breaks_down_as_it_starts_costs_only_its_own_events(command):
    broken = ["early-death", "early-noise", "early-finish"]
    peers = [word for step in broken for word in mock(step, step, "kernel")]
    options = ["--name", "here", *UNSYNCHRONISED, *peers, *mock("good", "finish")]
    result = weft(*command, *options, "--", "sh", "-c", f"{BIN}/emit 1 5 >/dev/null")
    assert all(f"{name} ended early" in result.stderr for name in broken)
    if command == ["record"]:
        lines = events(status=3)
        assert "kernel.dat" not in weft("report", status=3).stderr
    else:
        lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert sorted(numbers(of_host(lines, "here"))) == list(range(5))
    assert numbers(of_host(lines, "good")) == [0, 1, 2]
    assert sorted(line["host"] for line in lines if line["kind"] == "lost") == sorted(broken)


@pytest.mark.parametrize("command", ["record", "stream"])
def test_nothing_runs_if_a_peer_refuses_or_no_machine_is_left(command):
    peers = [*mock("good", "finish"), *mock("db", "refusal")]
    errors = weft(command, *UNSYNCHRONISED, *peers, "--", "touch", "ran", status=125).stderr
    assert "no such filter" in errors
    errors = weft(command, *UNSYNCHRONISED, *mock("db", "early-death"), status=125).stderr
    assert "the connection closed" in errors and os.listdir() == []


def test_a_peer_that_ends_during_a_save_is_not_taken_for_whole():
    peer = mock("db", "await-save", "finish")
    with Recorder("--when-full", "overwrite", *UNSYNCHRONISED, *peer) as recorder:
        weft("save")
        assert "db ended early: its last events are in the save" in recorder.finish()
    assert [line["host"] for line in events(status=3) if line["kind"] == "lost"] == ["db"]


@pytest.mark.slow
def test_a_peer_that_is_alive_but_never_finishes_is_given_up():
    rest = [*UNSYNCHRONISED, *mock("db"), "--", "true"]
    with ThreadPoolExecutor() as pool:
        for result in pool.map(lambda it: weft(it, *rest, timeout=300), ["record", "stream"]):
            assert "db ended early: it took more than" in result.stderr


def test_peers_are_not_held_to_the_soft_limit_on_descriptors():
    peers = [word for number in range(5) for word in mock(f"db{number}", "finish")]
    run("prlimit", "--nofile=24:", WEFT, "record", *UNSYNCHRONISED, *peers)
    assert len(numbers(events())) == 15


def test_commands_ask_for_passwords_one_at_a_time():
    ask = "mkdir asking && read word </dev/tty && echo $word >{} && rmdir asking && {}"
    peers = [word for name in "ab" for word in ("--via", ask.format(name, mock(name, "finish")[1]))]
    pid, terminal = os.forkpty()
    if pid == 0:
        os.execv(WEFT, [str(WEFT), "record", *UNSYNCHRONISED, *peers])
    wait_until(Path("asking").exists, "the first question")
    os.write(terminal, b"one\ntwo\n")
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    assert sorted(Path(name).read_text() for name in "ab") == ["one\n", "two\n"]


def test_what_a_command_printed_in_place_of_a_greeting_is_shown():
    via = r"printf 'Welcome\nweft: not found\033[2J\r\n'; exit 126 #"
    errors = record("--via", via, status=125).stderr
    assert "ended with status 126" in errors and "Its last output: weft: not found" in errors
    assert "\x1b" not in errors


def test_a_line_end_does_not_part_a_command_from_the_agent():
    errors = record("--via", "echo\n", status=125).stderr
    assert "Its last output: weft agent --stdio" in errors


def test_an_agent_that_waits_to_start_obeys_a_signal():
    pipe = subprocess.PIPE
    with subprocess.Popen([WEFT, "agent", "--stdio"], stdin=pipe, stdout=pipe) as agent:
        assert agent.stdout.read(len(GREETING)) == GREETING
        agent.send_signal(signal.SIGTERM)
        while (header := struct.unpack("<IBB", agent.stdout.read(6)))[1] == ALIVE:
            pass
        assert agent.stdout.read(header[0]) == b"its agent was told to end"


def test_a_peers_name_and_words_are_only_text():
    hosts = ["../../escaped", "/tmp", "..", "", "same", "same", "here", "a\x1b[2J" + "x" * 200]
    peers = [word for host in hosts for word in mock(host, "escape", "finish")]
    summary = record("--name", "here", *UNSYNCHRONISED, *peers).stderr
    assert "\x1b" not in summary and "not synchronised" in summary
    assert os.listdir() == ["trace.weft"]
    names = {path.parent.name for path in Path("trace.weft/peers").glob("*/weft.json")}
    assert names == set(listed_peers()) == {line["host"] for line in events()}
    assert len(names) == len(hosts) and {"same", "same-2", "here-2"} <= names


def test_versions_that_do_not_overlap_are_explained():
    via = r"printf 'weft\0\377\r\n\2\0\3\0'; cat > /dev/null #"
    assert "Update the older weft" in record("--via", via, status=125).stderr


@pytest.mark.slow
def test_a_command_that_never_answers_is_given_up():
    errors = record("--via", "sleep 600 #", status=125, start_new_session=True).stderr
    assert "did not answer for 20 s" in errors


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\n\r\n" * 5000,
        GREETING + frame(99),
        GREETING + frame(REQUEST, b"\xff" * 9),
    ],
    ids=["nothing", "another-protocol", "unknown-kind", "bad-request"],
)
def test_an_agent_ends_at_rubbish(sent):
    agent = subprocess.run([WEFT, "agent", "--stdio"], input=sent, capture_output=True, timeout=60)
    assert agent.returncode == 1 and agent.stdout.startswith(GREETING)


@pytest.mark.parametrize("option", [["--level", "warning"], ["-u", "test:tick: n > 1"]])
def test_an_agent_of_the_first_release_is_not_asked_what_it_would_ignore(option):
    errors = record(*mock("old", "finish"), *option, "--", "true", status=125).stderr
    assert "earlier release" in errors and option[0] in errors


def test_strict_fails_at_a_peers_loss_of_unknown_size():
    for steps, status in ([], 0), (["uncounted-loss"], 4):
        record("--strict", *UNSYNCHRONISED, *mock("far", *steps, "finish"), status=status)
    lost = [line["fields"] for line in events(status=None) if line["kind"] == "lost"]
    assert [fields["count"] for fields in lost] == [None]


@not_sanitized
@pytest.mark.parametrize("option", [["--preload"], ["--span-of", "nanosleep"]])
def test_options_of_the_command_hold_after_a_peers(option):
    if "--span-of" in option and platform.machine() != "x86_64":
        pytest.skip("--span-of is for x86-64")
    record(*UNSYNCHRONISED, *mock("far", "finish"), *option, "--", "sleep", "0.01")
    wanted = "weft:start" if option == ["--preload"] else "fn:nanosleep"
    assert wanted in [line["name"] for line in events("-F", wanted, status=None)]
