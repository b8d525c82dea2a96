"""How inputs are put on one clock, and how times are typed."""

import json
import os

import pytest
from support import SAMPLES, events, needs_samples, weft
from timelines import OTHER_BOOT, WALL, Loss, event, note, write_ctf, write_dat, write_recording


def timeline(*arguments):
    """Each event's name and time, and the warnings."""
    result = weft("report", "--format", "json", *arguments)
    found = map(json.loads, result.stdout.splitlines())
    return [(e["name"], e["ts"]) for e in found], result.stderr


def test_the_origin_is_subtracted_before_scaling():
    first = 2**62 + 1
    write_recording("r", {0: [event(first + 3, "a:b")], 1: [event(first, "a:a")]}, mult=3, shift=1)
    assert timeline("r") == ([("a:a", 0), ("a:b", 4)], "")
    assert timeline("r", "--raw-ts")[0] == [("a:a", first), ("a:b", first + 3)]


def test_the_origin_may_be_a_loss_or_a_kernel_event():
    write_recording("r", {0: [Loss(90, 95, 1), event(100, "a:b")]})
    assert timeline("r")[0] == [("weft:lost", 0), ("a:b", 10)]
    write_dat("r/kernel.dat", [[note(50, 7), note(110, 7)]])
    assert timeline("r") == (
        [("test:note", 0), ("weft:lost", 40), ("a:b", 50), ("test:note", 60)],
        "",
    )
    assert timeline("r", "-F", "a", "--from", "46ns")[0] == [("a:b", 50)]


@pytest.mark.parametrize("write_other", [write_recording, write_ctf])
def test_one_boot_and_clock_outrank_wall_time(write_other):
    write_recording("r", {0: [event(100, "r:e")]})
    write_other("o", {0: [event(130, "o:e")]}, wall=WALL - 10**9)
    assert timeline("o", "r") == ([("r:e", 0), ("o:e", 30)], "")


@pytest.mark.parametrize("write_other", [write_recording, write_ctf])
def test_other_boots_are_merged_by_wall_time_with_a_warning(write_other):
    write_recording("r", {0: [event(100, "r:e")]})
    write_other("o", {0: [event(10, "o:e")]}, boot=OTHER_BOOT, wall=WALL + 500)
    found, warnings = timeline("o", "r")
    assert found == [("r:e", 0), ("o:e", 410)]
    assert "wall time" in warnings
    assert [e["wall"][-10:] for e in events("o", "r", "--wall")] == ["000000100Z", "000000510Z"]


def test_another_tools_events_may_precede_the_origin():
    write_recording("r", {0: [event(2 * 10**9, "r:e")]})
    write_ctf("o", {0: [event(5 * 10**8, "o:e")]})
    assert timeline("r", "o")[0] == [("o:e", -15 * 10**8), ("r:e", 0)]
    assert "[000]    -1.500000: o:e" in weft("report", "r", "o").stdout
    assert timeline("r", "o", "--to=-1s")[0] == [("o:e", -15 * 10**8)]


def test_a_trace_dat_beside_a_recording():
    write_recording("r", {0: [event(100, "r:e")]})
    write_dat("mono.dat", [[note(150, 7)]])
    write_dat("dated.dat", [[note(150, 7)]], clock="local", date_us=WALL // 1000 + 1)
    write_dat("local.dat", [[note(150, 7)]], clock="local")
    for name, ts, warning in [
        ("mono.dat", 50, "different boots"),
        ("dated.dat", 1050, "wall time"),
        ("local.dat", 50, "nothing relates"),
    ]:
        found, warnings = timeline("r", name)
        assert found == [("r:e", 0), ("test:note", ts)]
        assert warning in warnings


def test_other_tools_files_alone_keep_their_times():
    write_ctf("a", {0: [event(100, "a:e")]})
    write_ctf("b", {0: [event(10, "b:e")]}, boot=OTHER_BOOT, wall=WALL + 500)
    found, warnings = timeline("a", "b")
    assert found == [("a:e", WALL + 100), ("b:e", WALL + 510)]
    assert "wall time" in warnings
    assert timeline("a", "b", "--align-ts")[0] == [("a:e", 0), ("b:e", 410)]
    assert timeline("-i", "a", "--ts-offset", "1us", "b")[0][1] == ("a:e", WALL + 1100)


def test_a_trace_dat_joins_a_ctf_trace_of_the_same_clock():
    write_ctf("a", {0: [event(100, "a:e")]})
    write_dat("k.dat", [[note(150, 7)]])
    assert timeline("a", "k.dat")[0] == [("a:e", WALL + 100), ("test:note", WALL + 150)]
    assert timeline("k.dat", "a")[0] == [("a:e", 100), ("test:note", 150)]


@needs_samples
@pytest.mark.parametrize("pair", ["pair-kvm", "pair-ptp"])
def test_a_shift_table_needs_no_warning(pair):
    place = SAMPLES / "recorded" / pair
    assert weft("stats", place / "guest.dat", place / "host.dat").stderr == ""


@pytest.mark.parametrize(
    "typed",
    ["1.5", "1.5s", " 1.5 s ", "1500ms", "1500 MS", "1500000us", "1500000µs", "1500000000ns"]
    + ["1.500000", "1.500000000:", "+1.5", "22:13:21.5", "[22:13:21.500000000]"],
)
def test_times_as_people_type_them(typed):
    times = [0, 1_499_999_999, 1_500_000_000, 1_500_000_001]
    write_recording("r", {0: [event(ts, "a:b") for ts in times]})
    found = events("r", "--from", typed, "--to", typed, env={**os.environ, "TZ": "UTC"})
    assert [e["ts"] for e in found] == [1_500_000_000]


def test_a_rounded_time_selects_the_lines_that_show_it():
    write_recording("r", {0: [event(ts, "a:b", n=ts) for ts in (0, 1499, 1500, 2499, 2500)]})
    text = weft("report", "r", "--from", "0.000002", "--to", "0.000002").stdout
    assert [line.split()[-1] for line in text.splitlines()[1:]] == ["n=1500", "n=2499"]


def test_a_counter_clock_is_cut_by_counts():
    write_dat("k.dat", [[note(ts, 7) for ts in (10, 20, 30)]], clock="x86-tsc")
    found, warnings = timeline("k.dat", "--from", "20", "--to", "29")
    assert found == [("test:note", 20)]
    assert "bare count" in warnings
    assert "whole number" in weft("report", "k.dat", "--from", "1.5s", status=2).stderr


@pytest.mark.parametrize(
    "words, message",
    [
        (["--from", "1.5x"], "1.5x\n     ^"),
        (["--to", "soon"], "no number"),
        (["--to", "25:00:00"], "not a time of day"),
        (["--from", "2", "--to", "1"], "later than --to"),
        (["--from", "1700000000000000000"], "write 1700000000000000000ns"),
    ],
)
def test_bad_times_are_refused(words, message):
    write_recording("r", {0: [event(1, "a:b")]})
    assert message in weft("report", "r", *words, status=2).stderr


def test_a_cut_keeps_the_losses_that_reach_into_it():
    items = [event(0, "a:b"), Loss(10, 20, 1), Loss(30, 60, 2)]
    items += [event(ts, "a:b") for ts in range(100, 1000)]
    write_recording("r", {0: items})
    found = timeline("r", "--from", "50ns", "--to", "101ns")[0]
    assert found == [("weft:lost", 30), ("a:b", 100), ("a:b", 101)]
    assert [ts for _, ts in timeline("r", "--from", "777ns")[0]] == list(range(777, 1000))


def test_a_cut_near_losses_has_what_the_whole_recording_has_there():
    # The first loss follows packets whose count of losses is 0, and later ones come in a row.
    items = [event(ts, "a:b") for ts in range(200)] + [Loss(200, 210, 3)]
    items += [event(ts, "a:b") for ts in range(210, 330)] + [Loss(330, 340, 1), Loss(340, 350, 7)]
    items += [Loss(350, 350, 2, "too_big")] + [event(ts, "a:b") for ts in range(350, 500)]
    whole = events(write_recording("r", {0: items}))
    assert len(whole) == len(items)
    last_times = [item.until if isinstance(item, Loss) else item.ts for item in items]
    for start in (150, 199, 200, 205, 210, 211, 260, 311, 330, 335, 340, 341, 350, 351, 400, 451):
        expected = [line for line, last in zip(whole, last_times) if last >= start]
        assert events("r", "--from", f"{start}ns") == expected, start


def test_wall_times_and_times_of_day_follow_steps_of_the_clock():
    """From 22:13:20, the clock is set an hour on at 10 s, and two hours back at 20 s."""
    second, hour = 10**9, 3600 * 10**9
    steps = [[10 * second, WALL + 10 * second + hour], [20 * second, WALL + 20 * second - hour]]
    clock = {"name": "mono", "mult": 1, "shift": 0, "anchor": 0, "anchor_wall_ns": WALL}
    stream = [event(seconds * second, "a:b") for seconds in (1, 9, 11, 19, 21, 29)]
    write_recording("r", {0: stream}, clock=clock | {"wall_steps": steps})
    walls = ["22:13:21", "22:13:29", "23:13:31", "23:13:39", "21:13:41", "21:13:49"]
    weft("export", "--format", "ctf", "-o", "ctf", "r")
    for trace in ["r", "ctf"]:
        assert [line["wall"][11:19] for line in events("--wall", trace)] == walls
    cases = {"22:13:25": 1, "22:40:00": 2, "23:13:35": 3, "21:13:45": 5, "20:00:00": 0}
    for typed, first in cases.items():
        later = events("--wall", "--from", typed, "r", env={"TZ": "UTC"})
        assert [line["wall"][11:19] for line in later] == walls[first:], typed
