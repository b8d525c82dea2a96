"""USDT probes: listing them, and recording them in a real kernel."""

import json
import shutil
from pathlib import Path

import pytest
from support import not_sanitized, run, weft
from why_support import why

pytest_plugins = ["vm.fixtures"]

PYTHON = Path("/usr/bin/python3")
pytestmark = pytest.mark.skipif(
    not shutil.which("readelf") or "function__entry" not in run("readelf", "-n", PYTHON).stdout,
    reason="this Python has no USDT probes",
)

# Its hits must stay out of another process's recording.
OTHER = """
import gc, os, sys, time
gc.disable()
open("ready", "w").close()
while not os.path.exists("stop"):
    gc.collect(1)
    sys.audit("other")
    time.sleep(0.2)
"""


def test_listing():
    lines = [" ".join(line.split()) for line in weft("list", PYTHON).stdout.splitlines()]
    assert "python:function__entry usdt (arg0 string, arg1 string, arg2)" in lines


@pytest.mark.vm
@pytest.mark.extended
@not_sanitized
def test_recording_pythons_probes(vm):
    said = vm.sh(
        f"""
        echo 'import time; time.sleep(0.3)' > slow.py
        echo '{OTHER}' > other.py
        {PYTHON} -S other.py &
        other=$!
        until_true '[ -e ready ]'
        weft record -e sched_switch -e sched_waking --usdt 'python:import__*' --usdt python:audit \
            -- sh -c '$0 -S -c "import slow"; true' {PYTHON}
        weft stream --format json --usdt python:gc__start --attach $other --duration 5s
        touch stop; wait
        weft record -o no.weft --usdt python:audi -- {PYTHON} -c 'print("ran")' || true
        cp "$(type -p weft)" /tmp/weft
        setpriv --reuid 65534 /tmp/weft record --usdt python -- {PYTHON} -c 'print("ran")' || true
        rm /tmp/weft
        """
    )
    assert "Did you mean python:audit?" in said.stderr and "needs root" in said.stderr
    hits = [line for line in vm.read() if line["name"].startswith("python:")]
    assert len({line["tid"] for line in hits}) == 1
    hook = "import__find__load__start,arg0/import__find__load__done,arg0"
    (answer,) = why("-H", hook, "-F", 'import__find__load__start: arg0 == "slow"')
    assert answer["fields"]["arg0"] == "slow" and answer["blocked_ns"] >= 250_000_000
    collections = [json.loads(line)["fields"]["arg0"] for line in said.stdout.splitlines()]
    assert collections and set(collections) == {1}
