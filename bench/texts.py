"""Times reading large traces in text, from the page cache."""

import argparse
from collections.abc import Callable
from pathlib import Path

from harness import WEFT, Table, run, scratch_directory
from read import MB, private_bytes

STEPS = 2000  # in a block, which is repeated for each second
SECOND = "@SECOND@"


def chrome_step(step: int) -> str:
    """As VizTracer and clang write: a call's inner spans come before it."""
    thread, start = 100 + step % 4, step * 500

    def span(name: str, begin: int, length: int, more: str = "") -> str:
        return (
            f'{{"pid":100,"tid":{thread},"ts":{SECOND}{start + begin:06}.{step % 1000:03},"ph":"X",'
            f'"cat":"fee","dur":{length}.125,"name":"{name}"{more}}},\n'
        )

    inner = (span(f"step{(step + at) % 300} (app.py:{at})", 5 + 90 * at, 80) for at in range(4))
    return "".join(inner) + span(
        "request", 0, 400, f',"args":{{"id":{step},"path":"/a/{step % 9}"}}'
    )


def ftrace_step(step: int) -> str:
    """A thread is woken, and marks a span with a system call in it."""
    cpu, tid = step % 4, 100 + step % 40
    worker, idle = f"{'worker':>16}-{tid:<7}", f"{'<idle>':>16}-{0:<7}"
    woken = f"comm=worker pid={tid} prio=120 target_cpu={cpu:03}"
    switch = (
        "sched_switch: prev_comm={} prev_pid={} prev_prio=120 prev_state={}"
        " ==> next_comm={} next_pid={} next_prio=120"
    )
    lines = [
        (idle, f"sched_waking: {woken}"),
        (idle, f"sched_wakeup: {woken}"),
        (idle, switch.format(f"swapper/{cpu}", 0, "R", "worker", tid)),
        (worker, "tracing_mark_write: B|100|request"),
        (worker, "sys_enter: NR 0 (3, 7ffc0d5d8740, 2000, 0, 7, 5575d6f44280)"),
        (worker, f"sys_exit: NR 0 = {step}"),
        (worker, "tracing_mark_write: E|100"),
        (worker, f"sched_stat_runtime: comm=worker pid={tid} runtime={step} [ns]"),
        (worker, switch.format("worker", tid, "S", f"swapper/{cpu}", 0)),
    ]
    return "".join(
        f"{task} [{cpu:03}] d..2. {SECOND}.{step * 500 + 50 * at:06}: {text}\n"
        for at, (task, text) in enumerate(lines)
    )


def write(path: Path, start: str, step: Callable[[int], str], size: int) -> None:
    block = "".join(map(step, range(STEPS)))
    with path.open("w") as file:
        second, written = 10_000, file.write(start)
        while written < size:
            written += file.write(block.replace(SECOND, str(second)))
            second += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    limit = megabytes / 100
    table = Table("Reading text")
    for name, start, step in (("Chrome JSON", "[", chrome_step), ("ftrace text", "", ftrace_step)):
        with scratch_directory():
            path = Path("trace")
            write(path, start, step, megabytes * MB)
            for command in ("stats", "why"):
                took = run(WEFT, command, path)
                result = f"{took.seconds:.1f} s, with {took.cpu_seconds:.1f} s of CPU"
                measure = f"{megabytes:,} MB of {name}: `{command}`"
                table.row(measure, result, f"under {limit:g} s", took.seconds < limit)
            held = private_bytes("stats", path) / MB
            table.row("Its private memory", f"{held:.0f} MB", "under 100 MB", held < 100)


if __name__ == "__main__":
    main()
