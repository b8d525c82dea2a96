"""The answers of `weft view`, against `why`, `stats` and `compare`, and traces that change."""

import json
import os
import random
import shutil

import pytest
from scripted_kernel import MS, Kernel
from support import events, stats, weft
from timelines import Loss, begin, end, event, write_recording
from viewing import as_text, viewing
from viewing_traces import write_crowd, write_dead_peer, write_held_lock, write_shop
from why_support import NAMES, why

ENDLESS = 2**60
EXPORTS = {"name": "shop:handle", "from_": 0, "to": ENDLESS, "least": 20 * MS, "most": ENDLESS}


def compared(*arguments):
    (line,) = weft("compare", "--format", "json", *arguments).stdout.splitlines()
    return as_text(json.loads(line, parse_float=str))


def times_by_path(flame, side=0):
    """The milliseconds on and off the CPU of each frame, by its path."""
    path, times = [], {}
    for frame in flame["frames"]:
        path[frame["depth"] :] = [frame["name"]]
        both = (round(frame[key][side] / MS) for key in ("on_cpu", "off_cpu"))
        times[";".join(path[1:])] = tuple(both)
    return {key: both for key, both in times.items() if both != (0, 0)}


def test_the_worst_spans_have_the_whole_answers_of_why():
    with viewing(write_shop()) as viewer:
        worst = viewer.ask("worst")["worst"]
        assert [(one["place"]["name"], one["open"]) for one in worst] == [
            ("shop:vacuum", True),
            ("shop:request", False),
            ("shop:handle", False),
        ]
        for one in worst:
            name = one["place"]["name"]
            answer = viewer.ask("why", **one["place"])
            assert answer["text"] == weft("why", "--span", name).stdout
            assert answer["answer"] in " ".join(answer["text"].split())
            if not one["open"]:
                assert one["median_ns"] == why("--span", name)[0]["median"]["duration_ns"]
        tracks = {(one["kind"], one["text"]): one["track"] for one in answer["mentions"]}
        worker = viewer.track(tid=8)
        assert tracks["thread", "worker-8"] == tracks["function", "render_pdf"] == worker


def test_a_sleep_and_a_loss_are_told_in_the_words_of_why():
    kernel = Kernel(NAMES)
    kernel.run(1, 0, 7)
    kernel.block(11, 0, "clock_nanosleep")
    kernel.tick(48, 48.1, 0, wakes=7)
    kernel.resume(49, 0, 7)
    kernel.enter(90, 0, "read")
    kernel.lose(0)
    kernel.leave(200, 0)
    kernel.with_program(
        begin(10, "a:nap"), end(50, "a:nap"), begin(100, "a:lost"), end(120, "a:lost")
    )
    with viewing() as viewer:
        nap, lost = (viewer.ask("why", **one["place"]) for one in viewer.ask("worst")["worst"])
        assert nap["causes"][0]["words"] == "in clock_nanosleep, woken by local_timer"
        assert (lost["answer"], lost["notes"]) == ("unknown, since events were lost.", "")


def test_a_lock_s_holder_is_named_and_is_not_said_to_have_woken_anyone():
    with viewing(write_held_lock()) as viewer:
        answer = viewer.ask("why", **viewer.ask("worst")["worst"][0]["place"])
        words = answer["causes"][0]["words"]
        assert words.startswith("blocked on a mutex in send (shop.cpp:4), held by worker-8")
        assert "held by worker-8" in answer["answer"]
        assert not any("woken" in one["words"] for one in answer["causes"] + answer["path"])


def test_the_slowest_are_those_that_compare_takes():
    durations = random.Random(1).sample(range(1000, 2000), 450)
    spans = [
        (begin(n * MS, "a:b", slow=int(ns > 1990)), end(n * MS + ns, "a:b"))
        for n, ns in enumerate(durations)
    ]
    with viewing(write_recording("trace.weft", {0: sum(spans, ())})) as viewer:
        least = viewer.ask("tail", name="a:b")["least"]
        assert least == sorted(durations)[-5]
        region = viewer.ask("region", **EXPORTS | {"name": "a:b", "least": least})
        expected = compared("--slowest", "1%")
        assert region["exact"] and region["found"]["fields"] == expected["fields"]
        for side in ("before", "after"):
            for key in ("count", "total_ns"):
                assert region["found"][side][key] == expected[side][key]


def test_stacks_are_on_their_threads_tracks_and_in_flame_graphs():
    with viewing(write_shop()) as viewer:
        worker, export = viewer.track(tid=8), {"begin": 500 * MS, "end": 550 * MS}
        own = [(502 * MS, 532 * MS, "render_pdf"), (532 * MS, 542 * MS + 5000, "send_all")]
        assert viewer.lane(worker, "stack", **export) == own
        for row, expected in enumerate(
            [["main"] * 2, ["handle"] * 2, ["render_pdf", "send_all"]], 1
        ):
            drawn = viewer.lane(worker, "stack", row, stacks="whole", **export)
            assert [name for _, _, name in drawn] == expected
        wait = viewer.click(worker, "stack", 540 * MS)
        assert wait["state"] == "blocked in write"
        assert [frame["function"] for frame in wait["stack"]] == ["send_all", "handle", "main"]

        assert times_by_path(viewer.ask("flame", scopes=f"{worker}:{500 * MS}:{540 * MS}")) == {
            "": (30, 8),
            "main": (30, 8),
            "main;handle": (30, 8),
            "main;handle;render_pdf": (30, 0),
            "main;handle;send_all": (0, 8),
            "main;handle;send_all;[blocked in write]": (0, 8),
        }
        everything = viewer.ask("flame", scopes=f"{viewer.track(kind='machine')}:0:{ENDLESS}")
        folded = weft("export", "--format", "folded", "-o", "-").stdout.splitlines()
        assert len(folded) == 4
        for path, us in (line.rsplit(" ", 1) for line in folded):
            assert sum(times_by_path(everything)[path]) == round(int(us) / 1000)

        both = viewer.ask("region_flame", **EXPORTS)
        assert [side["count"] for side in both["sides"]] == [6, 54]
        assert times_by_path(both, 0)["main;handle;render_pdf"] == (30, 0)
        assert list(times_by_path(both, 1).items())[-1] == ("main;handle;look_up", (2, 0))


def test_a_region_and_groups_are_as_compare_and_stats_have_them():
    with viewing(write_shop()) as viewer:
        histogram = viewer.ask("histogram", name="shop:handle")
        slow = histogram["buckets"][-1]["columns"]
        begins = [(number * 100 + 2) * MS // histogram["column_ns"] for number in range(5, 60, 10)]
        assert [column for column, count in enumerate(slow) for _ in range(count)] == begins

        found = viewer.ask("region", **EXPORTS)["found"]
        expected = compared("--slowest", 6, "--span", "shop:handle")
        assert found["fields"][0]["values"] == {"path": "/export"}
        for key in ("fields", "parts", "causes", "verdict"):
            assert found[key] == expected[key]
        early = viewer.ask("region", **EXPORTS | {"to": 3000 * MS})["found"]
        assert (early["after"]["count"], early["before"]["count"]) == ("3", "57")

        grouped = viewer.ask("groups", by="path")["grouped"]
        rows = {(one["name"], row.pop("label")): row for one in grouped for row in one["groups"]}
        for row in stats("--by", "path")["groups"]:
            own = rows.pop((row.pop("span"), f"path={row.pop('by')['path']}"))
            assert own == row
        assert not rows
        group = {"name": "shop:handle", "by": "path", "label": "path=/item"}
        slowest = viewer.ask("group_slowest", **group, duration=2 * MS + 59_000)
        assert slowest["begin"] == 5902 * MS


def test_two_recordings_are_compared_as_compare_does():
    write_shop("old.weft", hangs=False)
    with viewing("--before", "old.weft", write_shop(lookup_ms=8, hangs=False)) as viewer:
        changes = {one["found"]["name"]: one for one in viewer.ask("changes")["changes"]}
        expected = compared("--span", "shop:handle", "old.weft", "trace.weft")
        assert expected.pop("example") and expected["verdict"] == "slower"
        for key in ("before", "after", "verdict", "changes", "fields"):
            assert changes["shop:handle"]["found"][key] == expected[key]
        assert viewer.ask("span", **changes["shop:handle"]["example"])["item"]
    assert "none.weft" in weft("view", "--before", "none.weft", status=1).stderr


def test_a_loss_that_cost_a_hook_s_pair_puts_a_change_in_doubt():
    for path, ms in ("old.dat", 1), ("trace.dat", 3):
        kernel = Kernel(NAMES)
        kernel.run(1, 0, 7)
        for number in range(1, 41):
            kernel.enter(10 * number, 0, "read")
            if number % 4 == 0:
                kernel.lose(0)
            kernel.leave(10 * number + ms, 0)
        kernel.write(path)
    hook = "-H", "sys_enter/sys_exit"
    expected = compared(*hook, "old.dat", "trace.dat")
    assert expected["reason"] == "losses"
    with viewing(*hook, "--before", "old.dat", "trace.dat") as viewer:
        (change,) = viewer.ask("changes")["changes"]
        assert change["found"]["reason"] == "losses"
        name = {"name": expected["name"], "least": 0}
        assert (
            viewer.ask("region", **EXPORTS | name | {"to": 150 * MS})["found"]["reason"] == "losses"
        )


def test_a_span_without_a_row_has_its_duration_its_thread_and_its_answer():
    with viewing(write_crowd()) as viewer:
        client, calls = viewer.track(tid=10), viewer.track(kind="async")
        place = viewer.ask("worst")["worst"][0]["place"]
        item = viewer.ask("span", **place)["item"]
        assert (item["duration"], item["span"], item["thread"]) == (
            50 * MS - 90_000,
            "whole",
            client,
        )
        for time in (90_000, 50 * MS):
            assert viewer.click(client, "marks", time) == item
        assert viewer.ask("why", **place)["text"] == weft("why").stdout
        assert viewer.lane(calls, "spans", 64) == [(64_000, 50 * MS, "more spans, with no row")]
        placed = viewer.click(client, "marks", 3000)
        assert (placed["track"], placed["row"], placed["thread"]) == (calls, 3, client)


def test_a_search_counts_each_span_once_and_takes_durations():
    with viewing(write_shop()) as viewer:
        for text, count in ("shop:request", 60), ("shop:handle: DURATION > 20ms", 6):
            hits = list(viewer.hits(text))
            answers = [viewer.ask("matches", filter=text, cursor=hit["cursor"]) for hit in hits]
            assert answers == [{"count": count, "ordinal": n + 1} for n in range(count)]


@pytest.mark.parametrize("seed", [1, 2])
def test_every_loss_and_every_item_is_reached_by_steps(seed):
    chance = random.Random(seed)
    losses = {1: [], 2: []}
    for stream in losses.values():
        for ts in sorted(chance.sample(range(0, 10**6, 100), 20)):
            stream.append(Loss(ts, ts + chance.choice([1, 100]), chance.randrange(1, 9)))
    times = sorted(chance.sample(range(10**6), 30))
    marks = [event(ts, "a:b") for ts in [0, *times, 10**9]]
    write_recording("trace.weft", {0: marks, **losses})
    lost = as_text([line for line in events() if line["kind"] == "lost"])
    with viewing() as viewer:
        assert [viewer.ask("loss", gap=gap)["item"]["events"][0] for gap in range(40)] == lost
        assert [viewer.ask("loss", gap=gap)["item"]["gap"] for gap in (-1, 40)] == [39, 0]
        assert viewer.ask("loss", time=10**7, direction="previous")["item"]["gap"] == 39
        track = viewer.track(tid=7)
        bands = sum(viewer.window([track], pixels=3)["gaps"].values(), [])
        assert sum(band.count for band in bands) == 40
        assert sum(band.a for band in bands) == stats()["lost"]

        def step(time, direction):
            lane = {"track": track, "lane": "marks", "row": 0}
            return viewer.ask("neighbour", **lane, time=time, direction=direction)["item"]

        for earlier, later in zip(marks, marks[1:]):
            assert step(earlier.ts, "next")["begin"] == later.ts
            assert step(later.ts, "previous")["begin"] == earlier.ts
        assert step(0, "previous") is step(10**9, "next") is None


def test_the_time_after_a_peer_died_is_a_gap():
    with viewing(write_dead_peer(), status=3) as viewer:
        (gap,) = viewer.window([viewer.track(tid=40)])["gaps"][None]
        assert (gap.begin, gap.begin + gap.duration) == (20 * MS, 100 * MS)
        assert viewer.window([viewer.track(tid=7)])["gaps"] == {}


def test_a_deleted_recording_stays_and_its_successor_is_offered():
    with viewing(write_shop(hangs=False)) as viewer:
        worker = viewer.track(tid=8)
        shutil.rmtree("trace.weft")
        assert viewer.ask("status")["files"] == "same"
        write_shop(lookup_ms=8, hangs=False)
        assert viewer.ask("status")["files"] == "replaced"
        assert viewer.click(worker, "spans", 3 * MS)["duration"] == 2 * MS

        assert viewer.ask("reopen")["files"] == "same"
        viewer.ask("tracks", 409, edition=viewer.status["edition"])
        viewer.wait()
        assert viewer.click(viewer.track(tid=8), "spans", 3 * MS)["duration"] == 8 * MS
        assert {one["found"]["verdict"] for one in viewer.ask("changes")["changes"]} == {"slower"}


def test_a_file_that_is_overwritten_in_place_is_not_read_again():
    kernel = Kernel(NAMES)
    kernel.run(1, 0, 7)
    with viewing(kernel.finish()) as viewer:
        with open("trace.dat", "wb"):
            pass
        assert viewer.ask("status")["files"] == "overwritten"
        assert "overwritten" in viewer.ask("tracks", 409)["error"]
        assert "trace.dat" in viewer.ask("reopen", 500)["error"]
        kernel.write("trace.dat")
        viewer.ask("reopen")
        viewer.wait()
        assert viewer.lane(viewer.track(tid=7), "state") == [(MS, 1000 * MS, "running")]


def test_a_recording_that_is_copied_over_is_not_read_again():
    write_shop("new.weft", lookup_ms=8, hangs=False)
    with viewing(write_shop()) as viewer:
        shutil.copytree("new.weft", "trace.weft", dirs_exist_ok=True)
        assert viewer.ask("status")["files"] == "overwritten"
        assert "overwritten" in viewer.ask("tracks", 409)["error"]
        viewer.ask("reopen")
        viewer.wait()
        assert viewer.click(viewer.track(tid=8), "spans", 3 * MS)["duration"] == 8 * MS


def test_the_temporary_directory_may_lie_within_the_trace(monkeypatch):
    monkeypatch.setenv("TMPDIR", os.path.abspath(write_shop()))
    with viewing() as viewer:
        assert viewer.status["events"] == stats()["events"]


def test_turns_are_those_of_stats():
    kernel = Kernel(NAMES)
    kernel.run(1, 0, 7)
    for ms in range(10, 100, 20):
        kernel.block(ms, 0, "poll")
        kernel.wake(ms + 10, 1, 7, 0)
        kernel.resume(ms + 11, 0, 7)
    with viewing(kernel.finish()) as viewer:
        (row,) = viewer.ask("spans")["spans"]
        assert row["count"] == stats()["spans"]["weft:turn"]["count"] > 0
