"""A recorder and an agent, each against another side that does not keep to the protocol."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from agents import listed_peers, of_host
from mock_agent import REQUEST, frame
from recordings import SCRIPTED, Session, numbers, record
from support import ROOT, WEFT, events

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
