"""A hog on the host, as `why` sees it from a thread in the guest."""

import json
import shutil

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


class TestStolenTime:
    def test_the_first_cause_is_the_hog_on_the_host(self, nested):
        # The emulator may be held up just before or after what the hog measures.
        for _ in range(6):
            spinner, report = nested.sh(SCRIPT, fetch=("trace.weft",)).stdout.splitlines()
            planted = json.loads(report)
            begin, end = events("-F", "culprit:spin")
            margin = MILLISECONDS * 10**6 // 4
            question = ["--tid", f"inner:{spinner}"]
            question += ["--from", f"{begin['ts'] - margin}ns", "--to", f"{end['ts'] + margin}ns"]
            (answer,) = why(*question)
            cause = answer["causes"][0]
            if cause["ns"] == pytest.approx(planted["ns"], rel=0.1):
                break
            shutil.rmtree("trace.weft")
        else:
            pytest.fail(f"{cause} is not within 10% of {planted}")
        text = said(*question)
        assert (cause["kind"], cause["comm"], cause["tid"]) == (
            "stolen",
            "hog",
            planted["tid"],
        ), text
        assert (answer["host"], cause["host"]) == ("inner", begin["host"])
        assert cause["span"] == "culprit:spin" and answer["stolen_ns"] >= cause["ns"]
