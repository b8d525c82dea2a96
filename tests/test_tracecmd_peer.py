"""Recording a stand-in for trace-cmd's agent: its clock, and what each fault costs."""

import os

import pytest
from support import BIN, events, weft
from tracecmd_agent import AHEAD_NS, EVENTS, Agent


def record(agent, *options, status=0):
    command = [BIN / "kernel_workload", "bracket", "1"]
    arguments = ["-C", "mono", "-A", agent.address, *options, "--", *command]
    return weft("record", *arguments, status=status).stderr


def ticks(**options):
    return [line for line in events(**options) if line["name"] == "demo:tick"]


def test_events_are_put_within_their_bound_of_the_true_time():
    with Agent() as agent:
        record(agent, "--name", "far", "-e", "demo", "-f", "n > 1")
    assert agent.arguments == ["-C", "mono", "-e", "demo", "-f", "n > 1"]
    lines = ticks()
    assert [line["fields"]["n"] for line in lines] == list(range(EVENTS))
    assert {(line["host"], line["comm"]) for line in lines} == {("far", "task")}
    own, raw = (
        next(line["ts"] for line in events(*flags) if line["name"] == "seek:before")
        for flags in ([], ["--raw-ts"])
    )
    true_ts = agent.started_ns - AHEAD_NS - (raw - own)
    assert abs(lines[0]["ts"] - true_ts) <= lines[0]["error_ns"]


def test_its_host_name_leads_nowhere_outside_the_recording():
    with Agent() as agent:
        record(agent, "-e", "demo")
    assert os.listdir() == ["trace.weft"]
    assert len(os.listdir("trace.weft/peers")) == 1 and len(ticks()) == EVENTS


def test_rubbish_in_time_sync_costs_only_the_sync():
    with Agent("sync") as agent:
        summary = record(agent, "-e", "demo")
    assert "time sync failed" in summary
    lines = ticks()
    assert len(lines) == EVENTS and all(line["unsynchronised"] for line in lines)


def test_data_that_breaks_off_costs_only_the_rest():
    with Agent("data") as agent:
        summary = record(agent, "-e", "demo", status=None)
    assert "inside a sub-buffer" in summary
    lines = events(status=3)
    assert [line["fields"]["n"] for line in lines if line["name"] == "demo:tick"] == list(
        range(253)
    )
    assert "seek:after" in [line["name"] for line in lines]


@pytest.mark.parametrize(
    "fault, options, reason",
    [
        ("response", ["-e", "demo"], "its message"),
        ("metadata", ["-e", "demo"], "its metadata"),
        (None, [], "only kernel events"),
        (None, ["-B", "other", "-e", "demo"], "cannot do -B"),
    ],
)
def test_an_agent_that_cannot_start_is_an_error_with_its_reason(fault, options, reason):
    with Agent(fault) as agent:
        assert reason in record(agent, *options, status=125)


def test_a_peers_options_reach_it_or_are_remarked_on():
    with Agent() as agent:
        summary = record(agent, "-e", "demo", "-a", "--level", "warning")
    assert "-a" in agent.arguments
    assert "has no program events" in summary
