"""How `weft view` shows what is missing from a trace."""

import os
import random
import tarfile

from dat_builder import CPUSTAT
from scripted_kernel import MS, Kernel
from support import events, stats, weft
from timelines import NO_SUSPECT, Loss, begin, end, event, write_recording
from viewing import as_text, viewing


def test_a_loss_is_a_gap_and_no_span_is_drawn_across_it():
    spans = [begin(0, "a:span"), end(50, "a:span"), begin(60, "a:span"), end(70, "a:span")]
    write_recording("trace.weft", {0: spans, 1: [event(1, "a:b", tid=8), Loss(20, 40, 9)]})
    (lost,) = (line for line in events() if line["kind"] == "lost")
    with viewing("--strict", status=4) as viewer:
        track = viewer.track(tid=7)
        assert (viewer.status["lost"], viewer.status["gaps"]) == (9, 1)
        window = viewer.window([track], 0, 70)
        assert window["gaps"] == {1: [(20, 20, 1, "full", 9, 0)]}
        drawn = window["items"][track, "spans", 0]
        assert [(item.begin, item.duration, item.b) for item in drawn] == [(0, 20, 1), (60, 10, 0)]
        assert viewer.click(viewer.track(kind="machine"), "losses", 30)["events"] == [as_text(lost)]
        (row,) = viewer.ask("spans")["spans"]
        assert stats()["spans"]["a:span"].items() <= row.items()
        assert row["unmatched"] == 2


def test_a_kernel_loss_reaches_back_to_the_last_event_and_hides_what_ran():
    kernel = Kernel({7: "web", 8: "disk"})
    kernel.run(1, 0, 7)
    kernel.run(2, 1, 8)
    kernel.enter(5, 0, "read")
    kernel.lose(0)
    kernel.leave(50, 0)
    with viewing(kernel.finish()) as viewer:
        cpu = viewer.track(cpu=0)
        assert viewer.window([cpu])["gaps"] == {0: [(5 * MS, 45 * MS, 1, "overwritten", 5, 0)]}
        assert viewer.lane(cpu, "running") == [(1 * MS, 5 * MS, 7), (50 * MS, 1000 * MS, 7)]
        assert viewer.lane(viewer.track(tid=8), "state") == [(2 * MS, 1000 * MS, "running")]
        assert viewer.click(cpu, "losses", 9 * MS)["events"][0]["fields"]["count"] == "5"


def test_damage_is_told_and_the_rest_is_shown():
    write_recording("trace.weft", {0: [event(ts, "a:b", n=ts) for ts in range(120)]})
    stream = "trace.weft/user/cpu0_0"
    os.truncate(stream, os.path.getsize(stream) - 200)
    with viewing(status=3) as viewer:
        assert viewer.status["damaged"] and stream in viewer.status["problems"][0]["text"]
        assert 100 <= viewer.status["events"] == stats(status=3)["events"] < 120


def test_damage_in_an_archive_is_told_though_what_it_held_is_whole():
    write_recording("trace.weft", {0: [event(ts, "a:b") for ts in range(9)]})
    with tarfile.open("trace.tar", "w") as archive:
        archive.add("trace.weft")
        with open("trace.weft/filler", "wb") as filler:
            filler.write(bytes(100_000))
        archive.add("trace.weft/filler")
    os.truncate("trace.tar", os.path.getsize("trace.tar") - 50_000)
    told = weft("stats", "trace.tar", status=3).stderr
    with viewing("trace.tar", status=3) as viewer:
        shown = [one["text"].splitlines()[0] for one in viewer.status["problems"]]
        assert viewer.status["damaged"] and shown and all(line in told for line in shown)
        assert viewer.status["events"] == 9


def test_damage_in_the_earlier_trace_is_none_in_the_one_shown():
    write_recording("old.weft", {0: [event(0, "a:b")]}, finished=False)
    kernel = Kernel({7: "web"})
    kernel.run(1, 0, 7)
    with viewing("--before", "old.weft", kernel.finish(), status=3) as viewer:
        assert not viewer.status["damaged"]
        assert "old.weft" in viewer.status["problems"][0]["text"]


def test_a_file_that_is_cut_short_does_not_look_idle_afterwards():
    write_recording(
        "trace.weft", {0: [event(ts, "a:b", n=ts) for ts in range(120)], 1: [event(9000, "a:b")]}
    )
    stream = "trace.weft/user/cpu0_0"
    os.truncate(stream, os.path.getsize(stream) - 200)
    (lost,) = (line for line in events(status=3) if line["kind"] == "lost")
    with viewing(status=3) as viewer:
        (gap,) = viewer.window([viewer.track(tid=7)], 5000, 5010)["gaps"][0]
        assert (gap.begin, gap.begin + gap.duration, gap.name) == (lost["ts"], 9000, "damaged")
        assert viewer.click(viewer.track(cpu=0), "losses", 5000)["events"] == [as_text(lost)]
        assert viewer.status["gaps"] == 1


def test_a_kernel_buffer_that_stayed_full_does_not_look_idle_afterwards():
    kernel = Kernel({7: "web", 8: "disk"})
    kernel.option(CPUSTAT, "CPU: 0\ndropped events: 12\n")
    kernel.run(1, 0, 7)
    kernel.run(50, 1, 8)
    with viewing(kernel.write("trace.dat")) as viewer:
        gaps = viewer.window([viewer.track(cpu=0)])["gaps"][0]
        assert (gaps[0].begin, gaps[-1].begin + gaps[-1].duration) == (1 * MS, 50 * MS)
        assert sum(gap.a for gap in gaps) == viewer.status["lost"] == 12
        (gap,) = viewer.window([viewer.track(cpu=0)], 10 * MS, 20 * MS)["gaps"][0]
        assert (gap.count, gap.a, gap.b) == (1, 12, 0)


def test_a_loss_within_another_cpu_s_can_be_found():
    streams = {0: [Loss(0, 5, 1), Loss(40, 50, 2)], 1: [Loss(10, 90, 3)]}
    with viewing(write_recording("trace.weft", streams)) as viewer:
        machine = viewer.track(kind="machine")
        for time in (0, 10, 40):
            assert viewer.click(machine, "losses", time, tolerance=1)["begin"] == time


def test_the_losses_that_are_visited_are_those_that_are_counted():
    streams = {0: [Loss(0, 5, 1), Loss(40, 50, 2)], 1: [Loss(10, 90, 3)]}
    with viewing("--cpu", 0, write_recording("trace.weft", streams)) as viewer:
        visited = [viewer.ask("loss", gap=gap)["item"] for gap in range(3)]
        assert [item["begin"] for item in visited] == [0, 40, 0]
        assert visited[0]["gaps"] == viewer.status["gaps"] == 2


def test_a_trace_of_nothing_but_a_loss_on_no_cpu_shows_it():
    write_recording("trace.weft", {-1: [Loss(0, 40, 9, "no_ring")]})
    with viewing() as viewer:
        gaps = viewer.window([viewer.track(kind="machine")])["gaps"]
        assert gaps == {None: [(0, 40, 1, "no_ring", 9, 0)]}


def test_around_losses_the_spans_drawn_whole_are_those_that_stats_counts():
    chance = random.Random(1)
    spans, losses = [], {1: [], 2: []}
    for ts in range(0, 30_000, 10):
        tid, span_id = chance.choice([7, 8]), chance.choice([None, 1, 2])
        name = "a:async" if span_id else "a:scoped"
        spans.append(chance.choice([begin, end])(ts, name, tid, span_id))
        if ts % 100 == 0 and chance.random() < 0.5:
            suspect = chance.choice([0, 7, 8, NO_SUSPECT])
            until = ts + 1 + chance.randrange(90)
            loss = Loss(ts + 1, until, chance.choice([1, 1, 1, 2]), "too_big", suspect)
            for cpu in chance.choice([[1], [2], [1, 2]]):
                losses[cpu].append(loss)
    write_recording("trace.weft", {0: spans, **losses})
    expected = {name: (row["count"], row["max_ns"]) for name, row in stats()["spans"].items()}
    with viewing() as viewer:
        lanes = viewer.window([track["id"] for track in viewer.tracks])["items"]
        whole = [item for key in lanes if key[1] == "spans" for item in lanes[key] if not item.b]
        for name in ("a:async", "a:scoped"):
            durations = [item.duration for item in whole if item.name == name]
            assert (len(durations), max(durations)) == expected[name]
