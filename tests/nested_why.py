"""A hog on the host, as `why` sees it from a thread in the guest."""

import json

import pytest
from support import events
from why_support import said, why

MILLISECONDS = 800

SCRIPT = f"""
vcpu=$(cat /sys/kernel/debug/kvm/*/vcpu0/pid)
trap 'taskset -p 3 $vcpu > /dev/null; in_guest "kill $spinner; stop_agent"' EXIT
start_agent weft
spinner=$(in_guest 'taskset 1 nice sh -c "while :; do :; done" &> /dev/null & echo $!')
echo $spinner
taskset -p 1 $vcpu > /dev/null
weft record -b 16384 --kernel -A $CID --name inner -b 8192 --kernel -- \
    taskset 1 why_workload lone-hog {MILLISECONDS}
"""


def time_on_cpu(host, tid, start, stop):
    """By the kernel's own switches. The hog's stopwatch misses what it does around its loop, and
    counts what others take in between. An emulator that is held up can stretch either at will."""
    total, since = 0, None
    for line in events("-F", "sched:sched_switch"):
        if line["kind"] == "lost" or line["host"] != host:
            continue
        if line["fields"]["next_pid"] == tid:
            since = line["ts"]
        elif line["fields"]["prev_pid"] == tid and since is not None:
            total += max(0, min(line["ts"], stop) - max(since, start))
            since = None
    return total


class TestStolenTime:
    def test_the_first_cause_is_the_hog_on_the_host(self, nested):
        spinner, report = nested.sh(SCRIPT, fetch=("trace.weft",)).stdout.splitlines()
        planted = json.loads(report)
        begin, end = events("-F", "culprit:spin")
        margin = MILLISECONDS * 10**6 // 4
        start, stop = begin["ts"] - margin, end["ts"] + margin
        question = ["--tid", f"inner:{spinner}", "--from", f"{start}ns", "--to", f"{stop}ns"]
        (answer,) = why(*question)
        cause = answer["causes"][0]
        text = said(*question)
        assert (cause["kind"], cause["comm"], cause["tid"]) == (
            "stolen",
            "hog",
            planted["tid"],
        ), text
        assert (answer["host"], cause["host"]) == ("inner", begin["host"])
        held = time_on_cpu(begin["host"], planted["tid"], start, stop)
        assert cause["ns"] == pytest.approx(held, rel=0.05), text
        assert cause["span"] == "culprit:spin" and answer["stolen_ns"] >= cause["ns"]
