"""Files from the real perf with the kernel's tracepoints and samples, against `perf script`."""

import json
import re
from pathlib import Path

import pytest
from perf_support import FIELDS, build, frames_of, parse_script
from support import events, needs, run, stats, weft
from why_support import shares, why

pytest_plugins = ["vm.fixtures"]
# An emulated perf takes long to start.
pytestmark = [pytest.mark.vm, pytest.mark.extended, needs("perf")]


@pytest.fixture(name="record")
def record_fixture(vm, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    vm.guest.put(build(Path("program"), "-fno-omit-frame-pointer"))

    def record(command, script):
        """Leaves perf.data and perf's cache here. Returns what `perf script` printed."""
        home = "export HOME=/scratch/home; mkdir -p ~/.debug"
        printed = vm.sh(f"{home}; {command} > /dev/null; perf script -f {script}").stdout
        vm.guest.fetch("perf.data", Path.cwd())
        vm.sh("cp -rL home/.debug cache")
        vm.guest.fetch("cache", Path.cwd()).rename(".debug")
        return printed

    return record


def test_perf_sched_record(record):
    command = "unshare -pf --mount-proc perf sched record ./program serve 200"
    printed = record(command, "--ns -F cpu,time,event,trace")
    theirs = re.findall(r"\[(\d+)\] +(\d+)\.(\d{9}): +(\S+): (.*)", printed)
    lines = events()
    assert [(line["cpu"], line["ts"], line["name"]) for line in lines] == [
        (int(cpu), int(seconds + fraction), name) for cpu, seconds, fraction, name, _ in theirs
    ]
    text = weft("report", "-N").stdout.splitlines()[1:]
    for ours, (*_, name, body) in zip(text, theirs):
        assert name.endswith("switch") or ours.endswith(body.strip()), (ours, body)

    # perf's own numbers are those of its namespace.
    (answer,) = why("--tid", "server")
    assert (answer["causes"][0]["kind"], answer["causes"][0]["comm"]) == ("woken", "program")
    assert "unknown" not in shares(answer)
    weft("export", "--format", "dat", "-o", "trace.dat")
    assert why("trace.dat", "--tid", "server") == [answer]
    assert run("trace-cmd", "report").stdout.count("\n") == len(lines) + 1
    for form in ("perfetto", "ctf"):
        weft("export", "--format", form, "-o", form, "perf.data")
    assert stats("ctf")["events"] == len(lines)


def test_turns_with_the_stacks_of_waits_and_of_the_kernel(record):
    chosen = "-e sched:sched_switch,sched:sched_waking,cpu-clock/freq=250/"
    calls = "-e raw_syscalls:sys_enter,raw_syscalls:sys_exit --exclude-perf"
    command = f"perf record --no-bpf-event -a -g {chosen} {calls} ./program serve 400"
    theirs = parse_script(record(command, " ".join(FIELDS)))
    lines = events()
    by_time = {(line["ts"], line["name"]): line for line in lines}
    assert len(lines) == len(theirs)
    (kallsyms,) = Path(".debug").rglob("*kallsyms]/*/kallsyms")
    # A function may have several names.
    address = {words[2]: words[0] for words in map(str.split, kallsyms.read_text().splitlines())}
    same = []
    for time, _, _, name, frames in theirs:
        ours = [one for one, place in frames_of(by_time[time, name]) if "[kernel" in place]
        assert len(frames) >= len(ours) >= sum(file == "[kernel.kallsyms]" for _, file in frames)
        same += [address.get(a, a) == address.get(b) for a, (b, _) in zip(ours, frames)]
    # After a call that never returns, perf names the next function.
    assert sum(same) > 0.95 * len(same) > len(lines)

    (answer,) = why("--tid", "server", "--top", 1)
    cause = answer["causes"][0]
    assert (answer["name"], cause["kind"], cause["comm"]) == ("weft:turn", "woken", "program")
    # An emulator that is held up takes too few samples to say.
    assert not cause.get("stack") or "heavy" in [frame["function"] for frame in cause["stack"]]
    assert any("futex" in frame["function"] for frame in cause["waited_at"])
    folded = weft("export", "--format", "folded", "-o", "-").stdout
    assert re.search(r"^server;.*futex.*;\[blocked\] ", folded, re.M)
    assert re.search(r"^program;.*;serve;heavy ", folded, re.M)
    compared = weft("compare", "--format", "json", "perf.data", "perf.data").stdout
    assert json.loads(compared)["name"] == "weft:turn"


def test_lost_records_from_a_pipe(record):
    work = "dd if=/dev/zero of=/dev/null bs=1 count=2000"
    options = "--no-bpf-event -m 1 -e raw_syscalls:sys_enter -o -"
    command = f"taskset 1 perf record {options} chrt -f 1 {work} > perf.data; true"
    printed = record(command, "--show-lost-events")
    theirs = [int(count) for count in re.findall(r"PERF_RECORD_LOST lost (\d+)", printed)]
    lines = events()
    ours = [line["fields"]["count"] for line in lines if line["kind"] == "lost"]
    assert sum(line["kind"] != "lost" for line in lines) == printed.count("sys_enter") > 0
    assert sum(ours) > 3000 and set(theirs) <= set(ours)
