"""A host and its KVM guest on one timeline. One boot serves every test here."""

import json
import re
from pathlib import Path

import pytest
from nested_why import TestStolenTime  # noqa: F401
from support import events, needs, not_sanitized, run, weft
from vm.traces import lead_of, without_time
from vm.windows import NAPS, misses, recording_script

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, pytest.mark.extended, needs("trace-cmd"), not_sanitized]

WEFT_FILES = ["-i", "trace.weft/kernel.dat", "-i", "trace.weft/peers/inner/kernel.dat"]
STOCK_FILES = ["-i", "trace.dat", "-i", "trace-inner.dat"]


def record(nested, recorder, agent, clock, address):
    """Returns how to name the recording to a reader."""
    files = ("trace.weft",) if recorder == "weft" else ("trace.dat", "trace-inner.dat")
    script = recording_script(recorder, agent, clock, address)
    nested.sh(script + "cat /sys/kernel/debug/kvm/*/vcpu?/pid > threads", (*files, "threads"))
    return files


def judged(files):
    lines = events(*files)
    found = misses(lines, "inner")
    assert len(found) >= NAPS and not [line for line in lines if line["kind"] == "lost"]
    return found


def peer_in(files):
    (peer,) = json.loads(weft("dump", "--format", "json", *files).stdout)["peers"]
    return peer


def check_trace_cmd_agrees(inputs):
    """Both print the same lines, at the same times to within a rounding of each clock."""

    def lines(result):
        # Where no file gives the TSC's rate, times are bare counts.
        text = re.sub(r"(\[\d+\]) *(\d+)(\d{9}):", r"\1 \2.\3:", result.stdout)
        # trace-cmd may have two names for a task: see vm.traces.early_names.
        text = re.sub(r".{16}(-\d+ +\[\d+\])", r"\1", text)
        timed = [without_time(line) for line in text.split("\n") if re.search(r"\[\d+\]", line)]
        return sorted((text, time) for time, text in timed)

    theirs = lines(run("trace-cmd", "report", "-t", *inputs))
    ours = lines(weft("report", "-t", *inputs))
    assert [text for text, _ in ours] == [text for text, _ in theirs] and len(ours) > NAPS
    lead = lead_of(inputs[1])
    assert max(abs(a + lead - b) for (_, a), (_, b) in zip(ours, theirs)) <= 2


def check_vcpu_threads(host_file):
    dump = run("trace-cmd", "dump", "--options", "-i", host_file).stdout
    listed = re.findall(r"^ +\d+ (\d+) \[guest cpu, host pid\]", dump, re.M)
    assert listed == Path("threads").read_text().split(), dump


@pytest.mark.parametrize("agent, address", [("weft", "inner"), ("trace-cmd", "$CID:823")])
def test_with_kvm_no_event_is_outside_its_window(nested, agent, address):
    files = record(nested, "weft", agent, "x86-tsc", address)
    found = judged(files)
    assert [(line, miss) for line, miss in found if miss or line["error_ns"]] == []
    peer = peer_in(files)
    assert peer["protocol"] == "kvm" and peer["windows"]["outside"] == 0
    assert peer["windows"]["checked"] >= NAPS
    check_vcpu_threads("trace.weft/kernel.dat")
    check_trace_cmd_agrees(WEFT_FILES)


@pytest.mark.parametrize("agent", ["weft", pytest.param("trace-cmd", marks=pytest.mark.extended)])
def test_with_ptp_no_event_is_further_outside_than_its_bound(nested, agent):
    files = record(nested, "weft", agent, "mono", "inner@$CID")
    found = judged(files)
    assert [(line, miss) for line, miss in found if miss > line["error_ns"]] == []
    if agent == "weft":
        # Without its knocks, the link's asymmetry puts about half of them outside.
        assert sum(miss > 0 for _, miss in found) < len(found) / 4
    peer = peer_in(files)
    assert peer["protocol"] == "ptp" and peer["windows"]["beyond_error"] == 0
    check_trace_cmd_agrees(WEFT_FILES)


def test_trace_cmd_records_wefts_agent_with_kvm(nested):
    files = record(nested, "trace-cmd", "weft", "x86-tsc", "inner@$CID")
    assert [(line, miss) for line, miss in judged(files) if miss] == []
    check_trace_cmd_agrees(STOCK_FILES)


def test_an_agent_serves_neither_its_guests_nor_its_own_users(nested):
    nested.sh(
        """
        weft agent 2> agent.log &
        trap "kill $!" EXIT
        until_true 'grep -q listening agent.log'
        in_guest 'weft record -A 2 -e sched -- true || [ $? = 125 ]'
        until_true "grep -q 'refused a connection from CID $CID' agent.log"
        start_agent weft
        in_guest 'modprobe vsock_loopback; weft record -A 1 -e sched -- true || [ $? = 125 ]
            until_true "grep -q refused.a.connection.from.CID.1 /run/agent.log"'
        """
    )
