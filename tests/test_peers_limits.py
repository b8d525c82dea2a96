"""Peers and saves at their limits: a small disk, a signal in a save, an overwritten trigger."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from agents import Recorder, agent_pid, of_host, peer
from recordings import CPUS, SCRIPTED, Session, numbers, recorded_session, wait_until
from support import WEFT, events, needs_root, stats, weft
from tracecmd_agent import EVENTS, Agent

FLIGHT = ["--when-full", "overwrite", "--memory", "256K"]
LATE = "1 of the saves may lack the events that triggered them"


@needs_root
def test_a_flooding_peer_leaves_room_on_the_disk_for_this_machine():
    Path("disk").mkdir()
    script = f"mount -t tmpfs -o size=2M disk disk; exec {SCRIPTED}"
    with Session("unshare", "--mount", "sh", "-ec", script) as holder, Session(SCRIPTED) as far:
        output = Path(f"/proc/{holder.pid}/cwd/disk/t")
        options = ["-o", output, "--name", "here", *peer("far", far), "--memory", "1M"]
        with Session(WEFT, "record", *options, "--when-full", "block", "--", SCRIPTED) as local:
            far.do(f"cpu {CPUS[0]}", "tick 200000")
            wait_until(lambda: "nearly full" in (output / "peers.json").read_text(), "its end")
            local.do("tick 5000")
            summary = local.finish()
        assert "far ended early: the recorder's disk is nearly full" in summary
        kept = events("--filter", "test:tick: n < 5000", output, status=3)
    assert sorted(numbers(of_host(kept, "here"))) == list(range(5000))
    assert numbers(of_host(kept, "far")) == list(range(5000))


def wait_for_status(name, text):
    """Until /proc says `text` of a peer's agent, or that is gone."""

    def has_it():
        try:
            return text in Path(f"/proc/{agent_pid(name)}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(has_it, f"{text!r} of {name}")


def test_an_agent_that_is_told_to_end_during_a_save_is_whole_in_both():
    with Session(SCRIPTED) as program, Session(SCRIPTED) as other:
        peers = [*peer("db", program), *peer("slow", other)]
        with Recorder("--when-full", "overwrite", *peers) as recorder:
            program.do("tick 3")
            os.kill(agent_pid("slow"), signal.SIGSTOP)
            wait_for_status("slow", "State:\tT")
            with subprocess.Popen([WEFT, "save"], stdout=subprocess.DEVNULL) as save:
                try:
                    wait_until(Path("trace.weft/.save/peers/db/user").exists, "its history")
                    os.kill(agent_pid("db"), signal.SIGTERM)
                    wait_for_status("db", "ShdPnd:\t0000000000000000")
                finally:
                    os.kill(agent_pid("slow"), signal.SIGCONT)
            assert save.returncode == 0
            wait_for_status("db", "State:\tZ")
            summary = recorder.stop()
    assert "db: its agent was told to end" in summary and "ended early" not in summary
    for recording in ("trace.weft/saves/1", "trace.weft"):
        lines = events(recording)
        assert sorted(numbers(lines)) == [0, 1, 2] and len(lines) == 3


@pytest.mark.parametrize("before, after", [(100_000, 0), (0, 100_000)])
def test_a_save_says_if_its_trigger_may_have_been_overwritten(before, after):
    with recorded_session(*FLIGHT) as session:
        session.do(f"cpu {CPUS[0]}", f"tick {before}")
        weft("save")
        session.pause()
        session.do("save 1", f"tick {after}")
        session.resume()
        summary = session.finish()
    assert (LATE in summary) == (after != 0)
    manifest = json.loads(Path("trace.weft/saves/2/weft.json").read_text())
    assert ("overwritten since" in json.dumps(manifest)) == (after != 0)


def test_a_peer_says_if_its_trigger_may_have_been_overwritten():
    with Session(SCRIPTED) as program:
        with Recorder(*peer("db", program), *FLIGHT) as recorder:
            program.do(f"cpu {CPUS[0]}", "tick 1")
            agent = agent_pid("db")
            os.kill(agent, signal.SIGSTOP)
            try:
                wait_for_status("db", "State:\tT")
                program.do("save 1", "tick 100000")
            finally:
                os.kill(agent, signal.SIGCONT)
            wait_until(Path("trace.weft/saves/1").exists, "the save")
            assert f"db: {LATE}" in recorder.stop()


def stock(agent):
    return ["-C", "mono", "-A", agent.address, "--name", "far", "-e", "demo"]


def test_stream_takes_trace_cmds_agent():
    with Agent() as agent:
        output = weft("stream", "--format", "json", *stock(agent), "--", "true").stdout
    lines = [json.loads(line) for line in output.splitlines()]
    assert [(it["host"], it["fields"]["n"]) for it in lines] == [("far", n) for n in range(EVENTS)]


def test_profile_takes_trace_cmds_agent():
    with Agent() as agent:
        summary = weft("profile", *stock(agent), "--", "true").stderr
    assert f"{EVENTS:,} events, 0 lost" in summary


def test_a_save_has_the_full_subbuffers_of_trace_cmds_agent():
    with Agent() as agent, Recorder("--when-full", "overwrite", *stock(agent)) as recorder:
        weft("save")
        recorder.stop()
    saved = [line["fields"]["n"] for line in events("trace.weft/saves/1")]
    assert saved == list(range(len(saved))) and 0 < len(saved) < EVENTS
    assert stats("--strict")["events"] == EVENTS
