"""The scoreboard: plants one cause at a time in a service, and scores what `weft why` says first.

The row `user` records as an ordinary user to whom perf is refused, on this machine unless the cause
needs a setting of the kernel. The row `root` records with --kernel, in a guest.

Where a cause needs a second host, that is a network namespace, which takes root to make. The row
`user` then records with --preload and --via. In the row `root`, the guest's kernel sees both.
"""

import argparse
import collections
import contextlib
import importlib
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from causes_truth import NAMED, PLANTS, VAGUE, WRONG, score
from harness import BIN, PYTHON, ROOT, WEFT, run

ROWS = {"user": "Without root", "root": "Root, `--kernel`"}
MANUAL = ROOT / "docs/reference/performance.md"
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups env HOME=/nonexistent"
# A disk takes 30 ms for each request. The mode lets an ordinary user join a cgroup.
PREPARE_GUEST = """set -e; chmod 777 /scratch
    mount -t debugfs none /sys/kernel/debug; mount -t cgroup2 none /sys/fs/cgroup
    echo +cpu +memory > /sys/fs/cgroup/cgroup.subtree_control; chmod a+w /sys/fs/cgroup/cgroup.procs
    modprobe null_blk memory_backed=1 irqmode=2 completion_nsec=30000000 gb=1 nr_devices=2
    mkswap -q /dev/nullb1; swapon /dev/nullb1; modprobe ext4
    mkfs.ext4 -q -E nodiscard,lazy_journal_init=1 -J size=4 /dev/nullb0 128M
    mkdir disk; mount -o noinit_itable /dev/nullb0 disk; chmod 777 disk"""

# The far host's tiers. The link to them takes $DELAY, on the way there.
FAR_IN_GUEST = f"""ip netns add far; trap 'kill $(ip netns pids far); ip netns del far' EXIT
    ip link add near$$ type veth peer name far netns far
    ip addr add $NET.1/24 dev near$$; ip link set near$$ up
    ip netns exec far sh -c "ip addr add $NET.2/24 dev far; ip link set far up; ip link set lo up"
    tc qdisc add dev near$$ root netem delay $DELAY
    for tier in "back 127.0.0.1 7101" "middle 0.0.0.0 7100 127.0.0.1 7101"; do
        read ready < <(ip netns exec far {BIN}/tiers $tier 2>&1)
    done"""


@dataclass(frozen=True)
class Trial:
    row: str
    cause: str
    number: int

    @property
    def is_in_guest(self) -> bool:
        return self.row == "root" or PLANTS[self.cause].setup != ""

    @property
    def requests(self) -> int:
        return 12 if self.is_in_guest or PLANTS[self.cause].has_hosts else 100

    @property
    def delay_ms(self) -> int:
        return PLANTS[self.cause].guest_delay_ms if self.is_in_guest else 50

    @property
    def recording(self) -> str:
        return f"{self.row}-{self.cause}-{self.number}.weft"

    def work_ms(self) -> list[str]:
        """The third tier's, for each request."""
        slow = self.requests // 2 if self.cause == "third" else 0
        return [str(self.delay_ms if n == slow else 0) for n in range(1, self.requests + 1)]

    def record_on_hosts(self) -> bool:
        hosts = import_from_tests("hosts")
        try:
            with tempfile.TemporaryDirectory() as own, hosts.Hosts(Path(own), BIN, 1000) as pair:
                address = pair.add_long_wire(self.delay_ms / 2000 if self.cause == "link" else 0)
                output, launcher = Path(self.recording).resolve(), [BIN / "bench_without_perf"]
                hosts.Tiers(pair).record(output, address, self.work_ms(), launcher)
        except hosts.Unavailable as reason:
            print(f"{self.cause} is skipped: {reason}", file=sys.stderr)
            return False
        return True

    def script_of_tiers(self) -> str:
        delay_ms = self.delay_ms // 4 if self.cause == "link" else 0
        net = f"198.18.{2 * self.number % 256 + (self.cause == 'link')}"
        front = f"printf '%s\\n' {' '.join(self.work_ms())} | {BIN}/tiers front $NET.2 7100"
        service = f"set -e; NET={net} DELAY={delay_ms}ms\n{FAR_IN_GUEST}\n{front}"
        return f"{WEFT} record --kernel -q -o {self.recording} -- bash -c {shlex.quote(service)}"

    def script(self) -> str:
        if PLANTS[self.cause].has_hosts:
            return self.script_of_tiers()
        gap_ms, disk, dirty_mb = (50, "disk", 8) if self.is_in_guest else (3, ".", 64)
        if self.row == "root":
            record = f"{WEFT} record --kernel"
        else:
            user = NOBODY if self.is_in_guest or os.getuid() == 0 else ""
            record = f"{user} {BIN}/bench_without_perf {WEFT} record"
        program = f"{BIN}/bench_causes"
        if PLANTS[self.cause].is_python:
            program = (
                f"env PYTHONPATH={BIN.parent}/python {PYTHON} -B {ROOT}/bench/causes_python.py"
            )
        service = f"{program} {self.cause} {self.requests} {gap_ms} {self.delay_ms} {disk}"
        return f"""set -e; export DIRTY_MB={dirty_mb}
            {PLANTS[self.cause].setup}
            {record} -q -o {self.recording} -- {service}"""

    def judge(self) -> str:
        victim = self.requests // 2
        if PLANTS[self.cause].hangs:
            subject = ["--span", "front:handle"]
        elif PLANTS[self.cause].has_hosts:
            subject = ["-F", f"front:request: id == {victim}"]
        elif self.cause == "none":
            subject = ["--span", "http:request"]
        else:
            subject = ["-F", f"http:request: id == {victim}"]
        why = run(WEFT, "why", "--format", "json", *subject, self.recording, keep_output=True)
        answer = json.loads(why.output)
        verdict = score(self.cause, answer, victim, self.delay_ms)
        first = json.dumps(answer["causes"][:1])[:300]
        took = f"{answer['duration_ns'] / 1e6:.1f} ms"
        print(f"{self.recording}: {verdict}; {took}; {first}", file=sys.stderr, flush=True)
        return verdict


def import_from_tests(name: str) -> Any:
    sys.path.insert(0, str(ROOT / "tests"))
    return importlib.import_module(name)


def run_in(guest: Any, script: str) -> None:
    result = guest.run(script)
    if result.status != 0:
        raise RuntimeError(f"{script}\nended with {result.status}:\n{result.stderr}")


def record_all(trials: list[Trial], kernel: str) -> Iterator[Trial]:
    """Yields each trial once its recording is in the working directory."""
    for trial in trials:
        if trial.is_in_guest:
            continue
        if not PLANTS[trial.cause].has_hosts:
            run("bash", "-c", trial.script())
            yield trial
        elif trial.record_on_hosts():
            yield trial
    in_guest = [trial for trial in trials if trial.is_in_guest]
    if not in_guest:
        return
    vm = import_from_tests("vm")
    try:
        with vm.Guest(kernel) as guest:
            run_in(guest, PREPARE_GUEST)
            for trial in in_guest:
                run_in(guest, trial.script())
                guest.fetch(trial.recording, Path.cwd())
                yield trial
    except vm.Unavailable as reason:
        print(f"The causes that need a guest are skipped: {reason}", file=sys.stderr)


def table_of(verdicts: dict[Trial, str]) -> str:
    def cell(row: str, cause: str) -> str:
        own = [v for trial, v in verdicts.items() if (trial.row, trial.cause) == (row, cause)]
        counts = collections.Counter(own)
        words = {NAMED: "no culprit" if cause == "none" else NAMED, VAGUE: VAGUE, WRONG: WRONG}
        return ", ".join(f"{counts[v]} {word}" for v, word in words.items() if counts[v]) or "-"

    lines = [["Cause", "What is planted", *ROWS.values()]]
    for cause in dict.fromkeys(trial.cause for trial in sorted(verdicts, key=place_in_table)):
        lines.append([f"`{cause}`", PLANTS[cause].what, *(cell(row, cause) for row in ROWS)])
    heading, *rest = (f"| {' | '.join(line)} |\n" for line in lines)
    return heading + "|---" * len(lines[0]) + "|\n" + "".join(rest)


def place_in_table(trial: Trial) -> int:
    return list(PLANTS).index(trial.cause)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--causes", nargs="+", choices=list(PLANTS), default=list(PLANTS))
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--runs", type=int, default=5, help="of each cause in each row")
    parser.add_argument("--kernel", default="6.12", help="the guest's: 6.1 or 6.12")
    parser.add_argument("--no-guest", action="store_true", help="leave out what needs a guest")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="for the recordings")
    parser.add_argument("--manual", action="store_true", help=f"put the table in {MANUAL.name}")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    trials = [
        trial
        for number in range(1, arguments.runs + 1)
        for cause in arguments.causes
        for row in arguments.rows
        if not ((trial := Trial(row, cause, number)).is_in_guest and arguments.no_guest)
    ]
    # /tmp may be in memory, where there are no major faults and fsync does nothing.
    with tempfile.TemporaryDirectory(prefix="weft-bench-", dir="/var/tmp") as scratch:
        directory = arguments.keep or Path(scratch)
        if arguments.keep:
            directory.mkdir()
        directory.chmod(0o1777)
        with contextlib.chdir(directory):
            verdicts = {trial: trial.judge() for trial in record_all(trials, arguments.kernel)}
    table = table_of(verdicts)
    print(f"\n## Naming the cause\n\n{table}", end="")
    if arguments.manual:
        old = re.compile(r"^\| Cause \| What is planted .*\n(\|.*\n)+", re.M)
        MANUAL.write_text(old.sub(lambda _: table, MANUAL.read_text()))
    return 1 if WRONG in verdicts.values() else 0


if __name__ == "__main__":
    sys.exit(main())
