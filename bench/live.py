#!/usr/bin/env python3
"""How soon `weft stream` prints an event, how many it sustains, and what it costs when idle."""

import argparse
import math
import random
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from harness import BIN, ROOT, WEFT, Table, cpu_seconds_of

sys.path.append(str(ROOT / "tests"))
from vm import Guest, Unavailable  # noqa: E402

WORKLOAD = BIN / "live_workload"
QUIET_EVENTS = 12
QUIET_WHENCE = 7


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(share * len(samples)))]


def program_delays_ms(rate: int, count: int) -> list[float]:
    """From a quiet CPU's event to its line at the far end of a pipe."""
    command = f"{WEFT} stream -q {WORKLOAD} quiet user {rate} | {WORKLOAD} stamp live:quiet"
    with subprocess.Popen(
        command, shell=True, text=True, bufsize=1, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdin
        time.sleep(0.5)
        for _ in range(count):
            process.stdin.write("1\n")
            time.sleep(random.uniform(0.005, 0.035))
        output = process.communicate()[0]
    pairs = re.findall(r"^(\d+) .*sent=(\d+)", output, re.MULTILINE)
    assert len(pairs) == count
    return [(int(came) - int(sent)) / 1e6 for came, sent in pairs]


def latency(table: Table) -> None:
    for name, rate in [("quiet", 0), ("beside 1 M events/s", 1_000_000)]:
        delays = program_delays_ms(rate, 500)
        p50, p99 = percentile(delays, 0.5), percentile(delays, 0.99)
        result = f"p50 {p50:.1f} ms, p99 {p99:.1f} ms"
        table.row(f"Program event to line, {name}", result, "p99 of 3 ms", p99 <= 3)


def sustained(table: Table, name: str, target: int, *options: str) -> None:
    """Offers a little more than the target, for far longer than the rings could hide a backlog."""
    rate = target * 11 // 10
    count = 10 * rate
    # The shell stays, so that weft's own CPU time can be read when the flood has ended.
    script = f"{WORKLOAD} flood 1 {count} {rate}; cat /proc/$PPID/schedstat >&2"
    command = [str(WEFT), "stream", *options, "sh", "-c", script]
    start = time.perf_counter()
    report = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True
    ).stderr
    achieved = count / (time.perf_counter() - start)
    lost = re.findall(r"([\d,]+) lost", report)[0]
    cost = int(report.split()[0]) / count
    table.row(
        name,
        f"{achieved / 1e6:.1f} M events/s, {lost} lost, {cost:.0f} ns of CPU an event",
        f"{target // 10**6} M/s, none lost",
        achieved >= target and lost == "0",
    )


def throughput(table: Table) -> None:
    sustained(table, "`stream` to /dev/null", 3_000_000)
    sustained(table, "`stream --format json` to /dev/null", 3_000_000, "--format", "json")
    # A filter that asks for the author is applied after the merge.
    sustained(table, "Merged and named, not printed", 10_000_000, "--filter", "*: COMM == 'x'")


def idle(table: Table) -> None:
    seconds = 5
    command = [str(word) for word in (WEFT, "stream", "-q", WORKLOAD, "quiet", "user", 0)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        time.sleep(0.5)
        before = cpu_seconds_of(process.pid)
        time.sleep(seconds)
        share = (cpu_seconds_of(process.pid) - before) / seconds
    table.row("Idle", f"{share:.2%} of a core", "under 1%", share < 0.01)


def ending(table: Table) -> None:
    """The worst case: full rings and a stalled consumer."""
    script = f"{WORKLOAD} flood 2 5000000 -1; echo >&2; exec cat"
    pipe = subprocess.PIPE
    command = [str(WEFT), "stream", "sh", "-c", script]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        assert process.stderr
        process.stderr.readline()
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.wait()
        seconds = time.perf_counter() - start
    table.row("Ctrl-C to exit, stalled with full rings", f"{seconds:.2f} s", "1 s", seconds < 1)


@dataclass
class KernelRun:
    delays_ms: list[float]  # of the quiet CPU's events that were printed at all
    disordered: int
    lines: int

    def median_ms(self) -> float:
        missing = [math.inf] * (QUIET_EVENTS - len(self.delays_ms))
        return percentile(self.delays_ms + missing, 0.5)

    def __str__(self) -> str:
        delay = f"{self.median_ms():.0f} ms" if self.median_ms() < math.inf else "never"
        return (
            f"{delay} ({len(self.delays_ms)} of {QUIET_EVENTS} printed; "
            f"{self.disordered} of {self.lines} lines out of order)"
        )


def kernel_run(guest: Guest, tool: str, rate: int) -> KernelRun:
    result = guest.run(
        f"""
        PATH={BIN}:$PATH
        is_tracing() {{
            for at in /sys/kernel/tracing{{,/instances/*}}; do
                grep -qs lseek $at/set_event && grep -q 1 $at/tracing_on && return
            done
            return 1
        }}
        rm -f lines; mkfifo lines
        live_workload stamp lseek < lines &
        set -m
        {tool} -e sys_enter_lseek > lines &
        until is_tracing; do sleep 0.5; done
        (sleep 2; for _ in $(seq {QUIET_EVENTS}); do echo 1; sleep 0.7; done; sleep 1) |
            live_workload quiet kernel {rate}
        kill -INT -- -$!; sleep 3; kill -KILL -- -$!
        wait; trace-cmd reset; true""",
        timeout=120,
    )
    assert result.status == 0, result
    pattern = r"^(\d+) .*? (\d+\.\d+): .*offset: (0x\w+), whence: (0x\w+)"
    lines = re.findall(pattern, result.stdout, re.MULTILINE)
    run = KernelRun([], 0, len(lines))
    latest = 0.0
    for came, stamp, sent, whence in lines:
        if int(whence, 16) == QUIET_WHENCE:
            run.delays_ms.append((int(came) - int(sent, 16)) / 1e6)
        run.disordered += float(stamp) < latest
        latest = max(latest, float(stamp))
    return run


def kernel(table: Table) -> None:
    with Guest("6.12") as guest:
        # weft's runs come first, since a trace-cmd that hangs and is killed leaves tracing on.
        for rate, ours in [
            (rate, kernel_run(guest, "weft stream", rate)) for rate in (0, 50, 1000)
        ]:
            # Into a pipe, trace-cmd would otherwise hold its lines in a buffer.
            theirs = kernel_run(guest, "stdbuf -oL trace-cmd stream", rate)
            whole = len(ours.delays_ms) == QUIET_EVENTS and ours.disordered == 0
            table.row(
                f"Quiet kernel event to line, beside {rate} events/s, in an emulated guest",
                f"{ours}; trace-cmd {theirs}",
                "half its delay, none out of order",
                # A trace-cmd that printed nothing at all did not work, and is no yardstick.
                None
                if whole and theirs.lines == 0
                else whole and ours.median_ms() <= theirs.median_ms() / 2,
            )


def main() -> None:
    parts = {part.__name__: part for part in (latency, throughput, idle, ending, kernel)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    wanted = parser.parse_args().only or parts
    table = Table("Streaming")
    for name in wanted:
        try:
            parts[name](table)
        except Unavailable as reason:
            table.row(name, f"not measured: {reason}")


if __name__ == "__main__":
    main()
