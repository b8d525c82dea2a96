"""What a cut takes from a trace is unknown, and never another state."""

import random
import struct
from pathlib import Path

import pytest
from ctf_files import MAGIC
from peer_builder import add_peer, measured
from scripted_kernel import ASLEEP, MS, Kernel
from scripted_lttng import NAMES, switch, write_lttng
from support import weft
from timelines import event, write_recording
from viewing import viewing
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


def scripted(steps):
    kernel = Kernel(NAMES, cpus=3)
    for ms, cpu, target, _, state, tid in steps:
        if target is None:
            kernel.run(ms, cpu, tid, state)
        else:
            kernel.wake(ms, cpu, tid, target)
    return kernel


def as_dat(steps, version, compression):
    kernel = scripted(steps)
    kernel.version, kernel.compression, kernel.pages_in_chunk = version, compression, 1
    path = Path(kernel.finish(ms=LAST_MS))
    return path, [path]


def as_ctf(steps, packet_events=None):
    cpus = [[switch(0, 0, 0, 0)] for _ in range(3)]
    for ms, cpu, target, previous, state, tid in steps:
        waking = ms, "sched_waking", NAMES[tid], tid, target
        cpus[cpu].append(switch(ms, previous, state, tid) if target is None else waking)
    size = packet_events or 50
    packets = ([events[at : at + size] for at in range(0, len(events), size)] for events in cpus)
    path = write_lttng(*packets, with_index=packet_events is not None)
    return path, sorted(path.glob("channel*"))


def ask_about(chance):
    """Questions about single milliseconds, in which no state changes, and about nearly all."""
    times = [
        (chance.choice(THREADS), ms, ms + 1) for ms in chance.sample(range(20, LAST_MS - 20), 8)
    ]
    return [
        ("--tid", tid, "--from", f"{a}ms", "--to", f"{b}ms")
        for tid, a, b in times + [(tid, 20, 380) for tid in THREADS]
    ]


def whole_answers(questions, path):
    whole = [shares(why(*question, path)[0]) for question in questions]
    assert not any("unknown" in answer for answer in whole)
    return whole


def states_after_cut(questions, whole, path, status):
    """Checks that each is as in the whole trace, or unknown."""
    seen = set()
    for question, truth in zip(questions, whole):
        (answer,) = why(*question, path, status=status)
        for state, ns in shares(answer).items():
            assert state == "unknown" or ns <= truth.get(state, 0), question
            seen.add(state)
    return seen


@pytest.mark.parametrize("form", [(6, "none"), (7, "none"), (7, "zlib"), None], ids=str)
def test_cut_anywhere_each_instant_is_as_in_the_whole_trace_or_unknown(form):
    chance = random.Random(str(form))
    steps = list(schedule(chance))
    path, files = as_dat(steps, *form) if form else as_ctf(steps)
    questions = ask_about(chance)
    whole = whole_answers(questions, path)
    seen = set()
    for _ in range(8):
        file = chance.choice(files)
        intact = file.read_bytes()
        size = chance.randrange(len(intact) // 3, len(intact))
        file.write_bytes(intact[:size])
        seen |= states_after_cut(questions, whole, path, status=3)
        file.write_bytes(intact)
    assert {"unknown", "running"} <= seen


@pytest.mark.parametrize("packets_kept", [None, 0, 1, 4])
def test_so_it_is_after_a_cut_between_packets_or_without_the_file(packets_kept):
    chance = random.Random(str(packets_kept))
    path, files = as_ctf(list(schedule(chance)), packet_events=16)
    questions = ask_about(chance)
    whole = whole_answers(questions, path)
    file = chance.choice(files)
    if packets_kept is None:
        file.unlink()
    else:
        magic = struct.pack("<I", MAGIC)
        file.write_bytes(magic.join(file.read_bytes().split(magic)[: packets_kept + 1]))
    status = 0 if packets_kept is None else 3
    assert "unknown" in states_after_cut(questions, whole, path, status)
    weft("export", "--format", "ctf", "-o", "copy", path, status=status)
    assert "unknown" in states_after_cut(questions, whole, "copy", 0)


def dead_peer(steps, last_ms):
    """CPU 1 has sent its events up to `last_ms`, and the others for 100 ms more."""
    kernel = scripted(step for step in steps if step[0] <= last_ms + (0 if step[1] == 1 else 100))
    recording = write_recording("dead", {0: [event(0, "a:b"), event(LAST_MS * MS, "a:b")]})
    add_peer(recording, "vm", kernel=kernel, sync=measured([(0, 0)]), ended_early="it died")
    return recording


@pytest.mark.parametrize("last_ms", [90, 250])
def test_so_it_is_for_a_peer_that_died_and_in_its_exports(last_ms):
    chance = random.Random(last_ms)
    steps = list(schedule(chance))
    questions = ask_about(chance)
    whole = whole_answers(questions, as_dat(steps, 7, "none")[0])
    recording = dead_peer(steps, last_ms)
    assert {"unknown", "running"} <= states_after_cut(questions, whole, recording, 3)
    weft("export", "--format", "ctf", "-o", "copy", recording, status=3)
    assert {"unknown", "running"} <= states_after_cut(questions, whole, "copy", 0)
    with viewing(recording, status=3) as viewer:
        cpus = [viewer.track(cpu=cpu, kind="cpu") for cpu in range(3)]
        gaps = viewer.window(cpus)["gaps"]
        assert all(
            max(gap.begin + gap.duration for gap in gaps[cpu]) == LAST_MS * MS for cpu in range(3)
        )
        for tid in THREADS:
            states = viewer.lane(viewer.track(tid=tid), "state")
            assert all(name == "running" for _, end, name in states if end > last_ms * MS)


@pytest.mark.parametrize("form", ["dat", "ctf"])
def test_an_export_of_a_cut_file_knows_no_more_than_the_file(form):
    chance = random.Random(form)
    path, _ = as_dat(list(schedule(chance)), 6, "none")
    questions = ask_about(chance)
    whole = whole_answers(questions, path)
    path.write_bytes(path.read_bytes()[:-6000])
    weft("export", "--format", form, "-o", "copy", path, status=3)
    assert "unknown" in states_after_cut(questions, whole, "copy", 0)


def test_a_thread_does_not_wait_for_a_cpu_that_the_trace_lacks():
    wakes = [(ms, "sched_waking", "server", 10, 1) for ms in (12, 32)]
    events = [switch(1, 0, 0, 10), switch(2, 10, ASLEEP, 20), *wakes, switch(52, 20, ASLEEP, 0)]
    trace = write_lttng([events])
    (answer,) = why("--tid", 10, "--from", "2ms", "--to", "52ms", trace)
    assert shares(answer, MS) == {"blocked": 10, "unknown": 40}
    assert "idle" not in weft("why", "--tid", 10, trace).stdout
