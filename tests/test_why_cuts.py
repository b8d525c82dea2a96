"""What a cut takes from a trace is unknown, and never another state."""

import random
from pathlib import Path

import pytest
from scripted_kernel import ASLEEP, MS, Kernel
from scripted_lttng import NAMES, switch, write_lttng
from support import weft
from why_support import shares, why

THREADS = (10, 20)
LAST_MS = 400


def schedule(chance):
    """Two threads on three CPUs: (ms, cpu, the CPU woken to or None, previous, state, next)."""
    states, current = dict.fromkeys(THREADS, "blocked"), [0, 0, 0]
    for ms in range(1, LAST_MS):
        tid = chance.choice(THREADS)
        idle = [cpu for cpu in range(3) if current[cpu] == 0]
        if states[tid] == "blocked":
            states[tid] = "runnable"
            yield ms, chance.randrange(3), chance.randrange(3), 0, 0, tid
        elif states[tid] == "runnable":
            cpu = chance.choice(idle)
            states[tid], current[cpu] = "running", tid
            yield ms, cpu, None, 0, 0, tid
        else:
            cpu = current.index(tid)
            states[tid], current[cpu] = "blocked", 0
            yield ms, cpu, None, tid, ASLEEP, 0


def as_dat(steps, version, compression):
    kernel = Kernel(NAMES, cpus=3)
    kernel.version, kernel.compression, kernel.pages_in_chunk = version, compression, 1
    for ms, cpu, target, _, state, tid in steps:
        if target is None:
            kernel.run(ms, cpu, tid, state)
        else:
            kernel.wake(ms, cpu, tid, target)
    path = Path(kernel.finish(ms=LAST_MS))
    return path, [path]


def as_ctf(steps):
    cpus = [[switch(0, 0, 0, 0)] for _ in range(3)]
    for ms, cpu, target, previous, state, tid in steps:
        waking = ms, "sched_waking", NAMES[tid], tid, target
        cpus[cpu].append(switch(ms, previous, state, tid) if target is None else waking)
    path = write_lttng(*([events[:50], events[50:]] for events in cpus))
    return path, sorted(path.glob("channel*"))


@pytest.mark.parametrize("form", [(6, "none"), (7, "none"), (7, "zlib"), None], ids=str)
def test_cut_anywhere_each_instant_is_as_in_the_whole_trace_or_unknown(form):
    chance = random.Random(str(form))
    steps = list(schedule(chance))
    path, files = as_dat(steps, *form) if form else as_ctf(steps)
    # No state changes within a millisecond.
    questions = [
        ("--tid", chance.choice(THREADS), "--from", f"{ms}ms", "--to", f"{ms + 1}ms", path)
        for ms in chance.sample(range(20, LAST_MS - 20), 8)
    ] + [("--tid", tid, "--from", "20ms", "--to", "380ms", path) for tid in THREADS]
    whole = [shares(why(*question)[0]) for question in questions]
    assert not any("unknown" in answer for answer in whole)
    seen = set()
    for _ in range(8):
        file = chance.choice(files)
        intact = file.read_bytes()
        size = chance.randrange(len(intact) // 3, len(intact))
        file.write_bytes(intact[:size])
        for question, truth in zip(questions, whole):
            (answer,) = why(*question, status=3)
            for state, ns in shares(answer).items():
                assert state == "unknown" or ns <= truth.get(state, 0), (size, question)
                seen.add(state)
        file.write_bytes(intact)
    assert {"unknown", "running"} <= seen


def test_a_thread_does_not_wait_for_a_cpu_that_the_trace_lacks():
    wakes = [(ms, "sched_waking", "server", 10, 1) for ms in (12, 32)]
    events = [switch(1, 0, 0, 10), switch(2, 10, ASLEEP, 20), *wakes, switch(52, 20, ASLEEP, 0)]
    trace = write_lttng([events])
    (answer,) = why("--tid", 10, "--from", "2ms", "--to", "52ms", trace)
    assert shares(answer, MS) == {"blocked": 10, "unknown": 40}
    assert "idle" not in weft("why", "--tid", 10, trace).stdout
