"""`why`, `profile`, `stats`, the viewer and the Perfetto export say the same of the same trace."""

import bisect
import itertools
import os
import random
from collections import Counter, defaultdict, namedtuple

import pytest
from export_support import summary_of, tangled_recording
from perfetto_import import load
from perfetto_rpc import needs_perfetto
from profile_support import profile
from scripted_kernel import ASLEEP, EXITED, HARD_IRQ, MS, ON_DISK, PREEMPTED, SOFT_IRQ, Kernel
from support import SAMPLES, needs, needs_samples, run, stats, weft
from viewing import viewing
from why_support import shares, why

pytestmark = needs_perfetto

INTERRUPT = 0
NAMES = {tid: f"t{tid}" for tid in range(7, 12)}
Piece = namedtuple("Piece", "begin end name is_whole")
Seen = namedtuple("Seen", "changes delays")


def exported(*arguments):
    weft("export", "--format", "perfetto", "-o", "out", *arguments)
    return load("out")[0]


def perfetto_threads(machine):
    """Each thread's changes of state, and how long each wake-up took from its time to complete."""
    names = {"Running": "running", "R": "runnable", "R+": "runnable"}
    threads, begun = defaultdict(lambda: Seen([], {})), {}
    for tid, states in machine.states.items():
        threads[tid].changes.extend(
            one._replace(state=names.get(one.state, "blocked")) for one in states
        )
    for event in machine.kernel:
        tid = event.fields.get("pid")
        if event.name == "sched_waking":
            begun[tid] = event.ts
        elif event.name == "sched_wakeup" and tid in begun:
            since = begun.pop(tid)
            threads[tid].delays[since] = event.ts - since
    return threads


def drawn(viewer, lane, begin, end):
    """A lane's items that last, in the trace's times. It zooms into those that are merged."""
    pieces = set()
    window = viewer.window([lane[0]], begin - viewer.origin, end - viewer.origin, patient=1)
    for item in window["items"][lane]:
        start = viewer.origin + item.begin
        stop = start + item.duration
        if item.count == 1 and item.duration:
            name = {"sleeping": "blocked"}.get(item.name, item.name)
            pieces.add(Piece(start, stop, name, not item.b))
        elif item.duration:
            pieces.update(drawn(viewer, lane, max(start, begin), min(stop, end)))
    return sorted(pieces)


def between(begin, end):
    return "--from", f"{begin}ns", "--to", f"{end}ns"


def direct_waker(answer):
    if not answer["causes"]:
        return None
    cause = answer["causes"][0]
    if cause["kind"] in ("blocked", "faults"):
        return INTERRUPT
    return cause.get("through", [cause])[0]["tid"]


def check_thread(path, viewer, track, seen, begin, end):
    """Returns the viewer's states, and the waker that all name for each sleep."""
    tid, changes = track["tid"], seen.changes
    pieces = drawn(viewer, (track["id"], "state", 0), begin, end)
    # From one run to another, so that `profile` has both ends of each wait.
    runs = [place for place, piece in enumerate(pieces) if piece.name == "running"]
    pieces = pieces[runs[0] : runs[-1] + 1] if runs else []
    if not pieces:
        return [], []
    begin, end = pieces[0].begin, pieces[-1].end

    expected = Counter(unknown=end - begin)
    for piece in pieces:
        expected[piece.name] += piece.end - piece.begin
        expected["unknown"] -= piece.end - piece.begin
    found = Counter(shares(why("--tid", tid, *between(begin, end), path)[0]))
    found["running"] += found.pop("interrupted", 0)
    assert +found == +expected, f"why, on thread {tid} from {begin} to {end}"

    waits = [piece for piece in pieces if piece.name != "running" and piece.is_whole]
    off_cpu = sum(
        pair["total_ns"]
        for pair in profile(*between(begin, pieces[-1].begin), path)["pairs"]
        if pair.get("tid") == tid and pair["kind"] in ("blocked", "preempted", "wakeup")
    )
    # To `profile` a sleep lasts until its wake-up is complete, so that goes with a lost sleep.
    times, known_ends = [change.ts for change in changes], {piece.end for piece in pieces}
    after_gaps = {wait.begin for wait in waits} - known_ends
    off_cpu += sum(seen.delays.get(ts, 0) for ts in after_gaps)
    assert off_cpu == sum(wait.end - wait.begin for wait in waits), f"profile, on thread {tid}"

    for piece in pieces:
        last = changes[max(bisect.bisect_left(times, piece.end) - 1, 0)]
        # Perfetto sees a thread run only from a switch on, and weft from any event of its own.
        if piece.name != "running" or piece.begin in times:
            assert last.state == piece.name and last.ts <= piece.begin, f"Perfetto, on {tid}"

    tids = {one["id"]: one.get("tid", INTERRUPT) for one in viewer.tracks}
    asked = {"from_": begin - viewer.origin, "to": end - viewer.origin}
    arrows = {
        viewer.origin + arrow["time"]: tids[arrow["from"]]
        for arrow in viewer.ask("wakeups", track=track["id"], **asked)["wakeups"]
        if arrow["to"] == track["id"]
    }
    wakers = []
    for sleep in (wait for wait in waits if wait.name == "blocked" and wait.end in arrows):
        (answer,) = why("--tid", tid, *between(sleep.begin, sleep.end), path)
        named = {
            "view": arrows[sleep.end],
            "why": direct_waker(answer),
            "Perfetto": changes[times.index(sleep.end)].waker,
        }
        assert len(set(named.values())) == 1, f"who woke {tid} at {sleep.end}: {named}"
        wakers.append(named["why"])
    return pieces, wakers


def check_kernel(path):
    """Checks all the time of every thread."""
    seen = perfetto_threads(exported(path))
    with viewing(path) as viewer:
        whole = viewer.origin, viewer.origin + viewer.status["end"]
        return {
            track["key"]: check_thread(path, viewer, track, seen[track["tid"]], *whole)
            for track in viewer.tracks
            if {"kind": "state", "row": 0} in track["lanes"]
        }


def in_ms(pieces):
    return [(piece.begin / MS, piece.end / MS, piece.name) for piece in pieces]


@pytest.fixture
def kernel():
    """Thread 7 runs on CPU 0 and sleeps at 10 ms. Thread 8 runs on CPU 1."""
    kernel = Kernel(NAMES, cpus=3)
    kernel.run(1, 0, 7)
    kernel.run(1, 1, 8)
    kernel.run(10, 0, 0, ASLEEP)
    return kernel


@pytest.mark.parametrize("flags, waker", [(0, 8), (HARD_IRQ, INTERRUPT), (SOFT_IRQ, INTERRUPT)])
def test_an_interrupt_that_only_the_flags_show(kernel, flags, waker):
    kernel.wake(20, 1, 7, on=0, flags=flags)
    kernel.run(22, 0, 7)
    pieces, wakers = check_kernel(kernel.finish())["0.thread7"]
    assert in_ms(pieces)[1:3] == [(10, 20, "blocked"), (20, 22, "runnable")] and wakers == [waker]


def test_a_wake_up_that_begins_before_the_sleep_does(kernel):
    kernel.run(12, 0, 9)
    kernel.at(13, 1, "sched_waking", b"t9", 9, 0)
    kernel.run(14, 0, 0, ASLEEP)
    kernel.at(15, 0, "sched_wakeup", b"t9", 9, 0, flags=HARD_IRQ)
    kernel.run(16, 0, 9)
    assert check_kernel(kernel.finish())["0.thread9"][1] == [8]


def test_a_gap_begins_at_its_cpu_s_last_event(kernel):
    kernel.tick(14, 15, 2)
    kernel.lose(2)
    kernel.wake(20, 1, 7, on=0)
    kernel.tick(30, 31, 2)
    kernel.run(40, 0, 7)
    pieces, wakers = check_kernel(kernel.finish())["0.thread7"]
    assert in_ms(pieces)[1:] == [(10, 15, "blocked"), (40, 1000, "running")] and wakers == []


def test_a_state_that_a_later_event_contradicts_is_unknown(kernel):
    kernel.current[0] = 7
    kernel.run(30, 0, 9)
    kernel.run(35, 0, 7)
    pieces, _ = check_kernel(kernel.finish())["0.thread7"]
    assert in_ms(pieces)[:2] == [(1, 10, "running"), (30, 35, "runnable")]


def test_a_number_that_is_used_again_is_another_thread(kernel):
    kernel.run(12, 1, 0, EXITED)
    kernel.names[8] = "second"
    kernel.at(20, 2, "sched_wakeup_new", b"second", 8)
    kernel.run(21, 1, 8)
    path = kernel.finish()
    with viewing(path) as viewer:
        lives = {track["name"]: track["id"] for track in viewer.tracks if track.get("tid") == 8}
        assert viewer.lane(lives["t8"], "state") == [(1 * MS, 12 * MS, "running")]
        assert viewer.lane(lives["second"], "state")[0] == (20 * MS, 21 * MS, "runnable")
    assert [pair["comm"] for pair in profile(path)["pairs"] if pair["name"] == "new"] == ["second"]
    (answer,) = why("--tid", 8, path)
    assert (answer["comm"], answer["ts"]) == ("second", 20 * MS)


class LossyKernel(Kernel):
    """A CPU loses as many events as `losing` says."""

    losing = Counter()

    def at(self, ms, cpu, *event, **flags):
        if not self.losing[cpu]:
            return super().at(ms, cpu, *event, **flags)
        self.losing[cpu] -= 1
        if not self.losing[cpu]:
            self.lose(cpu)


def random_kernel(seed, steps=150):
    pick = random.Random(seed)
    kernel = LossyKernel(NAMES, cpus=3)
    kernel.losing = Counter()
    asleep = set()
    for ms in range(1, steps):
        cpu, action = pick.randrange(3), pick.random()
        ready = sorted(set(NAMES) - asleep - set(kernel.current))
        if action < 0.03 and ms < steps - 40:
            kernel.losing[cpu] += pick.randrange(1, 4)
        elif action < 0.6 and (ready or kernel.current[cpu]):
            leaving = pick.choice([ASLEEP, ON_DISK] + [PREEMPTED] * bool(ready))
            asleep |= {kernel.current[cpu]} - {0} if leaving != PREEMPTED else set()
            kernel.run(ms, cpu, pick.choice(ready or [0]), leaving)
        elif asleep:
            woken = pick.choice(sorted(asleep))
            asleep.remove(woken)
            if action < 0.7:
                kernel.tick(ms, ms + 0.5, cpu, wakes=woken)
            else:
                flags = pick.choice([0, 0, HARD_IRQ, SOFT_IRQ])
                kernel.wake(ms, cpu, woken, pick.randrange(3), flags)
    return kernel.finish(ms=steps)


@pytest.mark.parametrize("seed", range(6))
def test_random_schedules_with_losses(seed):
    wakers = [waker for _, own in check_kernel(random_kernel(seed)).values() for waker in own]
    assert INTERRUPT in wakers and set(wakers) & set(NAMES)


def check_busiest(path):
    """Takes stretches of the threads that change state most, and that interrupts wake most."""
    seen, pieces, wakers = perfetto_threads(exported(path)), [], []
    with viewing(path) as viewer:
        tracks = [track for track in viewer.tracks if {"kind": "state", "row": 0} in track["lanes"]]
        busiest = sorted(tracks, key=lambda one: -len(seen[one["tid"]].changes))
        by_interrupts = sorted(
            busiest[2:],
            key=lambda one: -sum(c.waker == INTERRUPT for c in seen[one["tid"]].changes),
        )
        for track in busiest[:2] + by_interrupts[:2]:
            own = seen[track["tid"]]
            stretch = own.changes[: len(own.changes) * 2 // 3 + 20][-20:]
            checked = check_thread(path, viewer, track, own, stretch[0].ts, stretch[-1].ts)
            pieces, wakers = pieces + checked[0], wakers + checked[1]
    assert len(pieces) >= 8
    return wakers


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "recorded/sched-v7-zstd.dat",
        "recorded/all-events.dat",
        "recorded/instances.dat",
        "recorded/lost.dat",
        "dat/lisa-sched_load.dat",
        "dat/langraph-v7-zstd.dat",
        "dat/gpuvis-amdgpu.dat",
        "ctf1/tc-scp_src",
        "ctf1/bt-lttng-tracefile-rotation",
    ],
)
def test_real_traces(name):
    check_busiest(SAMPLES / name)


@needs_samples
@needs("zstd")
def test_a_part_of_the_big_trace():
    run("zstd", "-d", "--long=27", SAMPLES / "recorded/big.dat.zst", "-o", "big.dat")
    weft("export", "--format", "dat", "--to", 22.7, "-o", "part.dat", "big.dat")
    os.remove("big.dat")
    assert INTERRUPT in check_busiest("part.dat")


@pytest.mark.parametrize("seed", range(4))
def test_spans(seed):
    path = tangled_recording("trace.weft", seed, count=300)
    answers = why("--top", 300, path)
    slowest = [(one["name"], one["ts"], one["duration_ns"]) for one in answers if not one["open"]]
    assert len(slowest) > 30

    slices = [one for one in exported(path).slices if one.name.startswith("a:")]
    whole = [one for one in slices if one.duration is not None and "weft_unmatched" not in one.args]
    assert sorted(slowest) == sorted((one.name, one.ts, one.duration) for one in whole)

    counted, pairs = stats(path)["spans"], profile(path)["pairs"]
    with viewing(path) as viewer:
        table = {row["name"]: row for row in viewer.ask("spans")["spans"]}
        lasting = [
            (piece.name, piece.begin, piece.end - piece.begin)
            for lane in viewer.window([track["id"] for track in viewer.tracks])["items"]
            if lane[1] == "spans"
            for piece in drawn(viewer, lane, viewer.origin, viewer.origin + viewer.status["end"])
            if piece.is_whole
        ]
    assert sorted(lasting) == sorted(span for span in slowest if span[2])
    for name, spans in itertools.groupby(sorted(slowest), lambda span: span[0]):
        durations = [span[2] for span in spans]
        assert summary_of(durations).items() <= counted[name].items()
        ages = [one["duration_ns"] for one in answers if one["open"] and one["name"] == name]
        assert counted[name].pop("open") == len(ages)
        assert counted[name].pop("oldest_open_ns", None) == max(ages, default=None)
        assert counted[name].items() <= table[name].items()
        own = [pair for pair in pairs if pair["name"] == name]
        assert sum(pair["count"] for pair in own) == len(durations)
        assert sum(pair["total_ns"] for pair in own) == sum(durations)
        broken = sum(one.name == name for one in slices) - len(durations)
        assert counted[name]["unmatched"] == broken
